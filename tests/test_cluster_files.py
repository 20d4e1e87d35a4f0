import ast
import re
import shlex

import yaml
from ray.autoscaler._private.util import validate_config
from ray.runtime_env import RuntimeEnv
from support import ROOT

from ray_paprika.settings.load import load_config


def read(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


def pinned(package):
    return re.search(rf"^{package}==(.*)$", (ROOT / "constraints.txt").read_text(), re.M)[1]


def test_the_autoscaler_file_fits_rays_schema():
    config = read("autoscaler.yaml")
    validate_config(config)
    assert set(config["available_node_types"]) == {"head", "labelling", "training"}


def test_the_runtime_environment_has_every_dependency():
    environment = RuntimeEnv(**read("runtime-env.yaml"))
    required = ast.literal_eval(
        re.search(r"install_requires=(\[.*?\n    \])", (ROOT / "setup.py").read_text(), re.S)[1]
    )

    def names(requirements):
        return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}

    assert names(environment["pip"]["packages"]) == names(required)
    assert f"torch=={pinned('torch')}" in environment["pip"]["packages"]


def test_the_rayjob_runs_valid_settings_on_the_pinned_ray():
    job = read("rayjob.yaml")["spec"]
    assert load_config(None, shlex.split(job["entrypoint"])[3:]).resources.autoscaling
    assert job["rayClusterSpec"]["rayVersion"] == pinned("ray")


def test_the_dockerfile_copies_files_that_exist():
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.M)
    assert copies
    assert all((ROOT / name).exists() for line in copies for name in line.split())
