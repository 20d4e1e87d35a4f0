"""Jobs on a local head, an MLflow server and an S3 server. Run by `make test-cluster`."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import mlflow
import psutil
import pytest
from processes import CHECKPOINTS, on_loopback_alone, stamps
from servers import mlflow_server
from support import ROOT, free_port, paprika, paprika_json, wait_for

import ray_paprika
from ray_paprika.simulation.corpus import demo_articles, simulate
from ray_paprika.store import storage

pytestmark = pytest.mark.slow
SHORT_RUN = (
    "pretrain={epochs: 3, hidden: 32, batch_size: 64}",
    "evaluate={heads: mlp, tasks: step_recognition, epochs: 2}",
    "resources.checkpoint_seconds=0",
    "corpus.shard_segments=150",
)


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
    command = "pretrain", config, f"output={tmp_path}/out", f"tracking.uri={uri}", *SHORT_RUN

    def server():
        return mlflow_server(tmp_path, port, "--backend-store-uri", "sqlite:///server.db")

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


def test_a_run_on_s3_outlasts_throttling_in_each_kind_of_process(tmp_path, s3):
    s3.upload(simulate(tmp_path / "data", demo_articles(), videos=30, clips=3).parent)
    command = "run", "s3://videos/data/config.yaml", "output=s3://videos/out", *SHORT_RUN
    of_driver, of_reader = ("GET", "config.yaml"), ("GET", "pool/features")
    of_actor, of_ray_train = ("POST", "pool/match"), ("POST", "checkpoint.safetensors")
    s3.throttle_at(of_driver, of_reader, of_actor, of_ray_train)
    done = paprika(*command, f"tracking.uri=sqlite:///{tmp_path}/mlflow.db", "--json")
    assert done.returncode == 0, done.stderr
    assert s3.throttled == 4
    assert "interrupted" not in done.stderr
    result = json.loads(done.stdout)
    assert len(result["accuracy"]) == 3
    assert storage.exists(f"{result['model']}/adapter.json")
    assert paprika_json(*command, f"tracking.uri=sqlite:///{tmp_path}/mlflow.db") == result


def test_a_run_reads_from_and_writes_to_google_cloud_storage(tmp_path):
    folder = simulate(tmp_path / "data", demo_articles(), videos=30).parent
    changes = f"tracking.uri=sqlite:///{tmp_path}/mlflow.db", *SHORT_RUN
    command = on_loopback_alone(sys.executable, ROOT / "tests/on_gcs.py", folder, *changes)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["result"]["model"].startswith("gs://videos/out/") and found["result"]["mlflow_run"]
    assert found["again"] == found["result"]
    assert found["adapter"]["kind"] == "beliefs"
    assert found["cleaned"] and not found["adapter_is_left"]


def test_on_s3_old_features_are_adopted_damage_heals_and_clean_deletes(tmp_path, s3, in_place):
    s3.upload(shutil.copytree(ROOT / "tests/format1", tmp_path / "50% a=b"))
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
