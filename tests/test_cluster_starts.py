"""The command lines of the files in cluster/, run on loopback without containers."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys

import fake_aws
import pytest
from cluster_files import dockerfile, mlflow_parts, read
from machine import machine
from support import ROOT, wait_for

from ray_paprika.simulation.corpus import demo_articles, simulate

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]

AWS = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:4566",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The programs of a new environment, in which the Dockerfile's COPY and pip steps ran."""
    folder = tmp_path_factory.mktemp("image")
    (workdir := folder / "workdir").mkdir()
    for line in dockerfile("COPY"):
        *sources, target = line.split()
        for source in sources:
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, workdir / target)
    subprocess.run([sys.executable, "-m", "venv", folder / "python"], check=True)
    [install] = (line for line in dockerfile("RUN") if line.startswith("pip"))
    environment = os.environ | {"PATH": f"{folder}/python/bin:{os.environ['PATH']}", "PYTHONPATH": ""}
    subprocess.run(["bash", "-c", install], cwd=workdir, env=environment, check=True)
    yield folder / "python/bin"
    shutil.rmtree(folder)


@pytest.fixture
def host(image, tmp_path):
    """A machine with the image's programs and variables, and a stand-in for AWS."""
    with machine(tmp_path, image) as host:
        variables = dict(pair.split("=") for line in dockerfile("ENV") for pair in line.split())
        host.environment |= variables | AWS | {"PYTHONPATH": ""}
        host.serve(f"{sys.executable} -m moto.server --host 127.0.0.1 --port 4566", "Running on")
        yield host


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs Debian's apt-get")
def test_debian_has_the_dockerfiles_packages():
    """Only simulated, since a test must not change the system."""
    install = re.search(r"apt-get install [^&]*", dockerfile("RUN")[0])[0]
    assert subprocess.run([*install.split(), "--simulate"]).returncode == 0


def start_mlflow(host):
    [container] = mlflow_parts()["Deployment"]["spec"]["template"]["spec"]["containers"]
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    host.serve(shlex.join(container["command"] + container["args"]), "startup complete", **variables)


def status_of(host, url):
    return re.findall(
        r"HTTP/1.1 (\d+)", host.run(f"wget --server-response --spider {shlex.quote(url)}; true")
    )[0]


def start_pod(host, group, number, **variables):
    """The line that KubeRay makes of a group. Its pods would each have their own ports, and more CPUs."""
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    options = {"num-cpus": 1, "num-gpus": limits.get("nvidia.com/gpu", 0)} | group["rayStartParams"]
    options |= {"node-ip-address": f"127.0.0.{number}", "dashboard-agent-listen-port": 52364 + number}
    role = "--head --dashboard-host=0.0.0.0" if number == 1 else "--address=127.0.0.1:6379"
    flags = " ".join(f"--{name}={value}" for name, value in options.items())
    host.serve(f"ray start {role} --block {flags}", "block forever", **variables)


def test_the_rayjob_runs_from_s3_to_the_mlflow_server(host, tmp_path):
    job = read("rayjob.yaml")["spec"]
    cluster = job["rayClusterSpec"]
    config = simulate(tmp_path / "data", demo_articles(), videos=30, width=32)
    config.write_text(config.read_text().replace("corpus:", "corpus:\n  shard_segments: 150"))
    host.call(fake_aws.upload, str(config.parent), "my-bucket")

    start_mlflow(host)
    assert status_of(host, "http://localhost:5000/") == "200"
    assert status_of(host, "http://unlisted:5000/") == "403"

    if cluster["authOptions"]["mode"] == "token":  # what KubeRay then gives to every container
        host.environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
    for number, group in enumerate([cluster["headGroupSpec"], *cluster["workerGroupSpecs"]], 1):
        start_pod(host, group, number)

    smaller = "resources.actors=2 resources.train_device=cpu pretrain.workers=2 pretrain.batch_size=128"
    shorter = "resources.actor_device=cpu pretrain.epochs=2 evaluate.heads=mlp"
    printed = host.run(
        f"ray job submit --address http://127.0.0.1:8265 -- {job['entrypoint']} {smaller} {shorter}"
    )
    assert "model: s3://my-bucket/paprika/" in printed
    assert sqlite3.connect(tmp_path / "mlflow.db").execute("select status from runs").fetchall() == [
        ("FINISHED",)
    ]
    assert list(tmp_path.glob("artifacts/**/MLmodel"))


def test_the_autoscalers_nodes_launch_and_join(host, tmp_path):
    config = read("autoscaler.yaml")
    launched = host.call(fake_aws.launch_each_node_type)
    assert [node["profile"] for node in launched.values()] == [
        "paprika-head",
        "paprika-worker",
        "paprika-worker",
    ]
    assert [node["resources"].get("GPU") for node in launched.values()] == [None, None, 1]

    # What `ray up` gives to the start commands. `ray stop` is left out, since it ends processes by name.
    host.run("ray get-auth-token --generate >/dev/null")
    host.environment |= {"RAY_AUTH_MODE": config["auth_mode"], "RAY_HEAD_IP": "127.0.0.1"}
    [head], [worker] = (
        set(config[f"{role}_start_ray_commands"]) - {"ray stop"} for role in ("head", "worker")
    )
    host.run(
        head,
        RAY_OVERRIDE_RESOURCES=json.dumps(launched["head"]["resources"]),
        RAY_CLOUD_INSTANCE_ID=launched["head"]["id"],
        RAY_NODE_TYPE_NAME="head",
        RAY_enable_autoscaler_v2="1",
    )
    host.run(worker, RAY_OVERRIDE_RESOURCES=json.dumps({"CPU": 1, "GPU": 1}))
    status = wait_for(lambda: "GPU" in (printed := host.run("ray status")) and printed)
    assert "1 head" in status
    assert "0.0/1.0 CPU" in status
    assert any("monitor.py" in line for line in host.processes())
