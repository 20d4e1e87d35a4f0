"""Jobs on a local head, an MLflow server and an S3 server. Run by `make test-cluster`."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import boto3
import mlflow
import psutil
import pytest
from moto.server import ThreadedMotoServer
from processes import CHECKPOINTS, TRAINING, stamps
from support import ROOT, free_port, paprika_json, wait_for

import ray_paprika
from ray_paprika.simulation.corpus import demo_articles, simulate
from ray_paprika.store import storage

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def local_servers(folder, ports):
    environment = os.environ | {f"PAPRIKA_{name}_PORT": str(port) for name, port in ports.items()}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    script = psutil.Popen([ROOT / "cluster/start-local.sh", folder], env=environment, stdout=subprocess.PIPE)
    try:
        assert script.stdout.readline().startswith(b"Ready")
        yield script, environment
    finally:
        servers = script.children(recursive=True)
        script.terminate()
        assert not psutil.wait_procs([script, *servers], timeout=60)[1]


def test_the_manuals_job_beside_another_ray(tmp_path, ray_session):
    simulate(tmp_path / "paprika-demo/data", demo_articles(), videos=60)
    ports = {name: free_port() for name in ("RAY", "JOBS", "MLFLOW")}
    line = re.search(r"^ray job submit .*?[^\\]$", (ROOT / "docs/clusters.md").read_text(), re.M | re.S)[0]
    line = line.replace("8265", str(ports["JOBS"]))
    with local_servers(tmp_path / "server", ports) as (script, environment):

        def submit(line):
            options = {"cwd": tmp_path, "env": environment | {"PWD": str(tmp_path)}, "capture_output": True}
            return subprocess.run(["bash", "-c", line], text=True, **options)

        done = submit(line)
        assert done.returncode == 0, done.stdout + done.stderr
        [run] = mlflow.MlflowClient(f"http://127.0.0.1:{ports['MLFLOW']}").search_runs(["1"])
        assert run.info.status == "FINISHED"
        assert {"accuracy/test", "accuracy/test_raw", "loss/vnm"} <= run.data.metrics.keys()

        failed = submit(f"{line} pretrain.workers=999 seed=1")
        assert failed.returncode != 0
        assert "needs 999" in failed.stdout
        doomed = submit(
            line.replace("job submit", "job submit --working-dir paprika-demo/data") + " output=out"
        )
        assert doomed.returncode != 0
        assert "uploaded working directory" in doomed.stdout

        sockets = [s for child in script.children(recursive=True) for s in child.net_connections("tcp")]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} <= {
            "127.0.0.1",
            "::1",
            "::ffff:127.0.0.1",
        }


def test_an_mlflow_server_that_goes_away_loses_no_training(tmp_path):
    config, port = simulate(tmp_path, demo_articles(), videos=60, annotate=False), free_port()
    uri = f"http://127.0.0.1:{port}"
    command = "pretrain", config, f"output={tmp_path}/out", f"tracking.uri={uri}", *TRAINING

    @contextlib.contextmanager
    def server():
        options = (
            f"--host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///server.db".split()
        )
        private = [sys.executable, "-m", "ray_paprika.runtime.private"]
        process = psutil.Popen([*private, sys.executable, "-m", "mlflow", "server", *options], cwd=tmp_path)
        try:
            wait_for(
                lambda: any(c.laddr.port == port and c.status == "LISTEN" for c in psutil.net_connections())
            )
            yield
        finally:
            for member in [*process.children(recursive=True), process]:
                member.kill()

    with server():
        driver = subprocess.Popen(
            [sys.executable, "-m", "ray_paprika", *map(str, command)], stderr=subprocess.PIPE
        )
        wait_for(lambda: stamps(tmp_path / "out", CHECKPOINTS))
    assert b"Run the same command again" in driver.communicate()[1]
    assert driver.returncode == 0
    [manifest] = tmp_path.glob("out/pretrain/*/manifest.json")
    trained = manifest.stat().st_mtime_ns
    with server():
        run_id, client = paprika_json(*command)["mlflow_run"], mlflow.MlflowClient(uri)
        assert [run.info.status for run in client.search_runs(["1"])] == ["FINISHED"]
        updates = [
            entry["update"] for entry in json.loads(manifest.read_text())["history"] if "loss/vnm" in entry
        ]
        assert sorted(m.step for m in client.get_metric_history(run_id, "loss/vnm")) == updates
    assert manifest.stat().st_mtime_ns == trained


@pytest.fixture
def s3(monkeypatch):
    """A client of a local S3 server, which has the bucket `videos`."""
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "DEFAULT_REGION": "us-east-1"}
    for name, value in (settings | {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    client = boto3.client("s3")
    client.create_bucket(Bucket="videos")
    yield client
    server.stop()


def upload(s3, folder):
    for file in filter(Path.is_file, folder.rglob("*")):
        s3.upload_file(str(file), "videos", str(file.relative_to(folder.parent)))


def test_a_run_reads_from_and_writes_to_s3(tmp_path, s3):
    upload(s3, simulate(tmp_path / "data", demo_articles(), videos=30, clips=3).parent)
    command = "run", "s3://videos/data/config.yaml", "output=s3://videos/out", "evaluate.heads=mlp", *TRAINING
    result = paprika_json(*command, f"tracking.uri=sqlite:///{tmp_path}/mlflow.db")
    assert len(result["accuracy"]) == 9
    assert storage.exists(f"{result['model']}/adapter.json")
    assert paprika_json(*command, f"tracking.uri=sqlite:///{tmp_path}/mlflow.db") == result


def test_on_s3_old_features_are_adopted_damage_heals_and_clean_deletes(tmp_path, s3, in_place):
    upload(s3, shutil.copytree(ROOT / "tests/format1", tmp_path / "50% a=b"))
    config = "s3://videos/50% a=b/config.yaml"
    features = ray_paprika.extract(config)["features"]
    assert [entry.name for entry in storage.list_files(features)] == ["all.npz", "late.npz", "short.npz"]
    assert storage.exists("s3://videos/50% a=b/stored/extract/34a00369cae5ad71/adopted.json")
    other, result = ray_paprika.label(config, "labels.nodes=1"), ray_paprika.label(config)
    edges = storage.read_bytes(result["edges"])
    storage.write_bytes(result["edges"], edges[:9])
    assert ray_paprika.label(config) == result
    assert storage.read_bytes(result["edges"]) == edges
    assert ray_paprika.clean(config, yes=True)["bytes"]
    assert not storage.exists(other["edges"])
    assert not ray_paprika.clean(config)["unused"]
