"""The files in cluster/ fit their schemas and each other. test_cluster_starts.py runs their commands."""

import os
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
import ray
import yaml
from cluster_files import CLUSTER, dockerfile, lower_bounds, mlflow_parts, package, pinned, read
from packaging.version import Version
from ray.autoscaler._private.util import validate_config
from ray.runtime_env import RuntimeEnv
from support import ROOT

from ray_paprika.settings.load import load_config


@pytest.mark.skipif(Version(ray.__version__) < Version(pinned("ray")), reason="needs the image's Ray")
def test_the_autoscaler_file_fits_rays_schema():
    config = read("autoscaler.yaml")
    validate_config(config)
    assert set(config["available_node_types"]) == {"head", "labelling", "training"}


def test_the_autoscalers_head_may_start_workers_that_see_their_gpu():
    config, resources = read("autoscaler.yaml"), read("aws-roles.yaml")["Resources"]
    node_types = config["available_node_types"]
    profiles = {name: kind["node_config"]["IamInstanceProfile"]["Name"] for name, kind in node_types.items()}
    assert profiles.pop("head") == resources["HeadProfile"]["Properties"]["InstanceProfileName"]
    assert set(profiles.values()) == {resources["WorkerProfile"]["Properties"]["InstanceProfileName"]}

    statements = resources["RunWorkers"]["Properties"]["PolicyDocument"]["Statement"]
    assert {
        "Effect": "Allow",
        "Action": "iam:PassRole",
        "Resource": {"Fn::GetAtt": ["WorkerRole", "Arn"]},
    } in statements
    conditions = [
        statement["Condition"]["StringEquals"] for statement in statements if "Condition" in statement
    ]
    assert {"ec2:ResourceTag/ray-cluster-name": config["cluster_name"]} in conditions

    assert {"openssh-client", "rsync"} <= set(dockerfile("RUN")[0].split())
    assert all("ImageId" in kind["node_config"] for kind in node_types.values())
    assert "--gpus all" in node_types["training"]["docker"]["worker_run_options"]


def test_the_runtime_environment_installs_the_checkout_with_all_extras():
    [requirement] = RuntimeEnv(**read("runtime-env.yaml"))["pip"]["packages"]
    extra = re.fullmatch(r"\$\{RAY_RUNTIME_ENV_CREATE_WORKING_DIR\}\[(\w+)\]", requirement)[1]
    extras = package()["extras_require"]
    assert set(extras[extra]) >= {*extras["video"], *extras["planning"]}


def test_the_rayjob_runs_valid_settings_on_the_pinned_ray():
    job = read("rayjob.yaml")["spec"]
    config = load_config(None, shlex.split(job["entrypoint"])[3:])
    assert config.resources.autoscaling
    assert job["rayClusterSpec"]["rayVersion"] == pinned("ray")
    service = mlflow_parts()["Service"]
    assert (
        config.tracking.uri == f"http://{service['metadata']['name']}:{service['spec']['ports'][0]['port']}"
    )


def refusing_unknown_fields(schema):
    """As kubectl reads a schema."""
    if not isinstance(schema, dict):
        return schema
    strict = {key: refusing_unknown_fields(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        strict.setdefault("additionalProperties", False)
    return strict


@pytest.mark.skipif(
    "KUBERAY_CRD" not in os.environ, reason="needs KUBERAY_CRD, the path of ray.io_rayjobs.yaml"
)
def test_the_kubernetes_files_fit_kuberays_schema():
    versions = yaml.load(Path(os.environ["KUBERAY_CRD"]).read_text(), yaml.CSafeLoader)["spec"]["versions"]
    [schema] = (version["schema"]["openAPIV3Schema"] for version in versions if version["name"] == "v1")
    validator = jsonschema.Draft4Validator(refusing_unknown_fields(schema))
    job = read("rayjob.yaml")
    validator.validate(job)
    job["spec"]["submitterPodTemplate"] = mlflow_parts()["Deployment"]["spec"][
        "template"
    ]  # any pod fits here
    validator.validate(job)
    job["spec"]["rayClusterSpec"]["authOption"] = {}
    assert not validator.is_valid(job)


def test_the_dockerfile_copies_files_that_exist():
    copied = [name for line in dockerfile("COPY") for name in line.split()[:-1]]
    assert copied
    assert all((ROOT / name).exists() for name in copied)


def test_the_image_has_the_projects_python():
    assert dockerfile("FROM") == [f"python:{(ROOT / '.python-version').read_text().strip()}-slim"]


def test_the_package_the_changelog_and_the_images_have_one_version():
    changelog = re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1]
    files = [*CLUSTER.iterdir(), ROOT / "docs/clusters.md"]
    tags = {tag for file in files for tag in re.findall(r"ray-paprika:(\S+)", file.read_text())}
    assert tags == {changelog} == {package()["version"]}


def test_every_library_has_a_lower_bound_that_its_pin_meets():
    for name, bound in lower_bounds().items():
        assert bound, f"Give {name} a lower bound in setup.py, for `make test-versions` to test."
        assert Version(bound) <= Version(pinned(name))
