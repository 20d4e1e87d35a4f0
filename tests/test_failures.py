"""Killed processes, lost nodes and shared outputs, through the command line. Run by `make test-cluster`."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import mlflow
import psutil
import pytest
from processes import CHECKPOINTS, MATCHES, TRAINING, on_loopback_alone, stamps, started
from support import ROOT, label_rows, paprika_json, wait_for

from ray_paprika.errors import UserError
from ray_paprika.runtime.capacity import Slots
from ray_paprika.simulation.corpus import numbered_articles, simulate
from ray_paprika.store import drafts

pytestmark = pytest.mark.slow
SHARDS = "**/[0-9a-f][0-9a-f][0-9a-f]*.parquet"
SMALL = "corpus.shard_segments=100", "evaluate={heads: mlp, tasks: step_recognition, epochs: 2}"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("corpus"), numbered_articles(20, 200), videos=400, width=32)


@pytest.fixture(scope="module")
def labelled(config):
    return paprika_json("label", config, f"output={config.parent}/out", *SMALL)


@pytest.fixture(scope="module")
def undisturbed(config):
    return paprika_json("pretrain", config, f"output={config.parent}/out", *SMALL, *TRAINING)


def kill_child(driver, title):
    for child in driver.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if title in " ".join(child.cmdline()):
                child.kill()
                return True
    return False


def statuses(output):
    runs = mlflow.MlflowClient(f"sqlite:///{output}/mlflow.db").search_runs(["1"])
    return sorted(run.info.status for run in runs)


def same_adapter(*results):
    return len({Path(result["model"], "adapter.safetensors").read_bytes() for result in results}) == 1


def test_labelling_outlives_a_killed_actor_and_a_killed_reader(config, labelled, tmp_path):
    with started("label", config, f"output={tmp_path}", *SMALL) as driver:
        wait_for(lambda: stamps(tmp_path, MATCHES))
        assert kill_child(driver, "MapWorker")
        assert kill_child(driver, "ray::IDLE") or kill_child(driver, "ray::Read")
        result = json.loads(driver.communicate()[0])
    assert label_rows(result) == label_rows(labelled)


def test_ctrl_c_ends_in_one_line_and_leaves_no_draft(config, tmp_path):
    with started("label", config, f"output={tmp_path}", *SMALL, stderr=subprocess.PIPE, text=True) as driver:
        wait_for(lambda: stamps(tmp_path, MATCHES))
        workers = driver.children(recursive=True)
        (tmp_path / "pool" / f".draft-{drafts.MACHINE}-{workers[-1].pid}-0").touch()  # a write in flight
        driver.send_signal(signal.SIGINT)
        said = driver.communicate()[1]
    assert driver.returncode == 130
    assert said.endswith("\nStopped. The same command goes on from here.\n")
    assert "Traceback" not in said
    assert not list(tmp_path.rglob(".draft*"))


def test_a_run_outlives_a_killed_training_worker(config, undisturbed, tmp_path):
    command = "pretrain", config, f"output={tmp_path}", *SMALL, *TRAINING
    with started(*command, stderr=subprocess.PIPE, text=True) as driver:
        wait_for(lambda: stamps(tmp_path, CHECKPOINTS))
        assert kill_child(driver, "RayTrainWorker")
        printed, said = driver.communicate()
    assert re.search("goes on from update [1-9]", said)
    assert same_adapter(json.loads(printed), undisturbed)


def test_ctrl_c_during_training_ends_the_workers(ray_session, tmp_path):
    from ray_paprika.runtime.workers import run_workers

    driver = os.getpid()

    def press_ctrl_c(device):
        os.kill(driver, signal.SIGINT)
        time.sleep(600)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run_workers(press_ctrl_c, Slots(1, 1, 0), str(tmp_path))
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    wait_for(lambda: ray_session.available_resources().get("CPU") == 2, 60)


def test_one_workers_refusal_ends_the_others(ray_session, tmp_path):
    from ray_paprika.runtime.workers import run_workers

    def loop(device):
        import torch.distributed as dist

        if dist.get_rank() == 0:
            raise UserError("The disk is full.")
        dist.barrier()

    with pytest.raises(UserError, match=r"^The disk is full"):
        run_workers(loop, Slots(2, 1, 0), str(tmp_path))


def test_a_driver_killed_in_each_stage_resumes(config, undisturbed, tmp_path):
    command = (
        "run",
        config,
        f"output={tmp_path}",
        *SMALL,
        *TRAINING,
        "evaluate.heads=mlp,transformer",
    )
    kept = {}
    for sign in [
        "pool/features/*/*.parquet",
        MATCHES,
        "labels/*/shards/0*",
        CHECKPOINTS,
        "evaluate/*/m*",
    ]:
        with started(*command):
            wait_for(lambda sign=sign: stamps(tmp_path, sign))
        kept = stamps(tmp_path, SHARDS) | kept
    result = paprika_json(*command)
    assert kept.items() <= stamps(tmp_path, SHARDS).items()
    assert label_rows(result) == label_rows(undisturbed)
    assert same_adapter(result, undisturbed)
    assert statuses(tmp_path) == ["FINISHED"]


def test_a_stopped_or_killed_sweep_keeps_its_trials_and_leaves_no_run_open(config, tmp_path):
    (tmp_path / "sweep.yaml").write_text("grid: {pretrain.epochs: [0.1, 0.2, 1, 1.1, 2, 2.1, 3]}")
    command = "sweep", config, tmp_path / "sweep.yaml", f"output={tmp_path}", *SMALL

    def finished():
        return stamps(tmp_path, "pretrain/*/manifest.json")

    with started(*command) as driver:
        wait_for(lambda: len(finished()) >= 2)
        driver.send_signal(signal.SIGINT)
        assert driver.wait() == 130
    assert "RUNNING" not in statuses(tmp_path)
    with started(*command):
        wait_for(lambda: len(finished()) >= 4)
    kept = finished()
    with started(*command) as driver:
        wait_for(lambda: len(finished()) > len(kept))
        assert kill_child(driver, "ImplicitFunc")
        trials = json.loads(driver.communicate()[0])["trials"]
    assert [trial["status"] for trial in trials] == ["finished"] * 7
    assert kept.items() <= finished().items()
    assert statuses(tmp_path) == ["FINISHED"] * 8


def test_trials_of_two_workers(config, undisturbed, tmp_path):
    (tmp_path / "sweep.yaml").write_text("grid: {pretrain.workers: [2], pretrain.epochs: [1, 2]}")
    result = paprika_json("sweep", config, tmp_path / "sweep.yaml", f"output={config.parent}/out", *SMALL)
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2


def test_two_runs_share_an_output_on_one_cpu_each(config, undisturbed, tmp_path):
    command = "pretrain", config, f"output={tmp_path}", *SMALL, "resources.cpus=1", "pretrain.epochs=1"
    with started(*command) as first, started(*command, "labels.hops=2") as second:
        one_hop, two_hops = (json.loads(driver.communicate()[0]) for driver in (first, second))
    assert label_rows(one_hop) == label_rows(undisturbed)
    assert len(label_rows(two_hops)) == undisturbed["segments"]
    assert statuses(tmp_path) == ["FINISHED"] * 2


def test_labelling_and_training_outlive_their_nodes(config, labelled, tmp_path):
    command = on_loopback_alone(sys.executable, ROOT / "tests/two_nodes.py", config, tmp_path, *SMALL)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    assert "cannot see" in found["refusal"]
    assert 0 < found["shards_when_lost"] < len(stamps(tmp_path, MATCHES))
    assert label_rows(found["labelled"]) == label_rows(labelled)

    assert found["stock_process_group"]
    restarts = re.findall(r"goes on from update ([\d,]+) with (\d) CPU worker", done.stderr)
    assert [workers for _, workers in restarts] == ["2", "1"], done.stderr
    assert "0" != restarts[0][0] != restarts[1][0]
    manifest = json.loads(Path(found["trained"]["model"]).with_name("manifest.json").read_text())
    updates = [entry["update"] for entry in manifest["history"]]
    assert updates == sorted(set(updates)) and updates[-1] == manifest["updates"]
