"""Whole runs and sweeps on real Ray and MLflow."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import psutil
import pytest
import torch
from support import free_port

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.usefixtures("ray_session")
SWEEP = """
settings: {evaluate.heads: [mlp], evaluate.tasks: [step_recognition], pretrain.adapter: paper}
grid:
  pretrain.objectives: [[vnm], [nrl_out_2]]
  labels.hops: [1, 2]
seeds: [0, 1]
"""


@pytest.fixture(scope="module")
def result(ray_session, simulated):
    return ray_paprika.run(simulated)


def test_a_run_is_in_mlflow(result):
    client = mlflow.MlflowClient(result["mlflow_uri"])
    run = client.get_run(result["mlflow_run"])
    assert run.info.status == "FINISHED"
    assert len(result["accuracy"]) == 12
    for row in result["accuracy"]:
        assert run.data.metrics["test/{benchmark}/{task}/{head}/{features}".format(**row)] == row["test"]
    assert (run.data.params["labels.hops"], run.data.metrics["graph/nodes"]) == ("1", 37)
    for column in ("vnm", "vtm_wikihow", "vtm_corpus", "tcl_wikihow", "nrl_in_1", "nrl_out_1"):
        assert [point.step for point in client.get_metric_history(run.info.run_id, f"loss/{column}")] == [
            1,
            2,
            3,
        ]
    assert "graph/segment_1.png" in [file.path for file in client.list_artifacts(run.info.run_id, "graph")]


@pytest.mark.parametrize("segments", [1, 90])
def test_the_logged_model_is_the_adapter(result, segments):
    mlflow.set_tracking_uri(result["mlflow_uri"])
    model = mlflow.pytorch.load_model(f"runs:/{result['mlflow_run']}/adapter")
    video = np.random.default_rng(0).standard_normal((segments, 32), np.float32)
    expected = ray_paprika.Adapter.load(result["model"]).encode(video)
    np.testing.assert_allclose(model(torch.from_numpy(video)).detach(), expected, atol=1e-4)


def test_saved_results_name_their_classes(result, simulated):
    fit = Pipeline(load_config(simulated)).fits(pretrained=True)[-1]
    assert "Flip the pancake" in fit.artifact.manifest["classes"]


def test_a_rerun_loads_neither_ray_nor_torch_nor_mlflow(result, simulated):
    code = (
        "import json, sys, ray_paprika; result = ray_paprika.run(sys.argv[1]); "
        "print(json.dumps([result, sorted({'ray', 'torch', 'mlflow'} & set(sys.modules))]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, simulated])) == [result, []]


def test_ray_listens_on_loopback_only(result):
    sockets = [s for child in psutil.Process().children(recursive=True) for s in child.net_connections("tcp")]
    assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    [raylet] = [child for child in psutil.Process().children() if child.name() == "raylet"]
    assert raylet.environ()["http_proxy"] == "http://127.0.0.1:9"  # what keeps the head off the network


def test_two_streaming_workers_follow_the_loss_of_one(result, simulated):
    changes = ["pretrain.workers=2", "resources.cache_gb=0", "pretrain.epochs=2"]
    one, two = (Pipeline(load_config(simulated, c)).train().manifest["history"] for c in ([], changes))
    assert [e["loss/total"] for e in two[1:]] == pytest.approx([e["loss/total"] for e in one[1:3]], rel=1e-5)


@pytest.mark.parametrize("request_", ["pretrain.workers=3", "resources.train_device=cuda"])
def test_asking_for_more_than_the_cluster_has_is_an_error(simulated, tmp_path, request_):
    if "cuda" in request_ and torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    with pytest.raises(UserError, match="but the cluster has"):
        ray_paprika.pretrain(simulated, f"output={tmp_path}", request_)
    assert not (tmp_path / "match").exists()


def test_an_output_in_the_uploaded_directory_is_refused(simulated, tmp_path):
    with pytest.raises(UserError, match="uploaded working directory"):
        ray_paprika.run(simulated, f"output={tmp_path}/runtime_resources/working_dir_files/_ray_pkg_1/out")


def test_a_checkpoint_is_evaluated_with_transfer_even_when_mlflow_is_away(simulated, tmp_path, capfd):
    torch.save({"state_dict": ray_paprika.Adapter("paper", 32, 8).state_dict()}, tmp_path / "theirs.pth")
    changes = [f"pretrain.checkpoint={tmp_path}/theirs.pth", f"tracking.uri=http://127.0.0.1:{free_port()}"]
    found = ray_paprika.evaluate(
        simulated, *changes, "evaluate.transfer=graph", "evaluate.tasks=step_forecasting"
    )
    assert [row["features"] for row in found["accuracy"]] == ["raw", "pretrained"] * 2
    assert found["mlflow_run"] is None
    assert "Run the same command again" in capfd.readouterr().err


def test_sweep(simulated, tmp_path):
    (tmp_path / "small.yaml").write_text(SWEEP)
    matched = Pipeline(load_config(simulated)).matches
    found = ray_paprika.sweep(simulated, tmp_path / "small.yaml")
    assert list(Path(matched.folder).parent.iterdir()) == [Path(matched.folder)]

    # Two hops cannot be trained on one hop's labels: those trials fail and the rest go on.
    assert [trial["status"] for trial in found["trials"]] == ["finished"] * 6 + ["failed"] * 2
    scores = [trial["validation"] for trial in found["trials"][:6]]
    assert scores == sorted(scores, reverse=True)
    client = mlflow.MlflowClient(found["mlflow_uri"], found["mlflow_uri"])
    experiment = [client.get_run(found["mlflow_run"]).info.experiment_id]
    children = client.search_runs(experiment, f"tags.mlflow.parentRunId = '{found['mlflow_run']}'")
    assert sorted(run.info.status for run in children) == ["FAILED"] * 2 + ["FINISHED"] * 6
    assert "objectives=vnm hops=2 seed=1" in [run.info.run_name for run in children]
    assert {"ablation.csv", "ablation.png"} <= {
        file.path for file in client.list_artifacts(found["mlflow_run"])
    }
    rows = list(csv.DictReader(Path(found["table"]).read_text().splitlines()))
    assert (rows[0]["trial"], rows[0]["seeds"], len(rows)) == ("raw features", "2", 5)

    mlflow.set_tracking_uri(found["mlflow_uri"])
    mlflow.set_registry_uri(found["mlflow_uri"])
    best = mlflow.pytorch.load_model("models:/paprika-small/latest")
    expected = ray_paprika.Adapter.load(found["model"]).encode(np.ones((3, 32)))
    np.testing.assert_allclose(best(torch.ones(3, 32)).detach(), expected, atol=1e-5)
    assert ray_paprika.sweep(simulated, tmp_path / "small.yaml") == found
    assert len(client.search_model_versions("name = 'paprika-small'")) == 1


def test_asha_stops_trials_and_a_rerun_leaves_them_stopped(simulated, tmp_path):
    (tmp_path / "asha.yaml").write_text(
        "settings: {evaluate.heads: [mlp], pretrain.adapter: paper, pretrain.epochs: 12}\n"
        "random: {pretrain.learning_rate: {loguniform: [1e-5, 1e-1]}}\nsamples: 8\n"
        "asha: {grace_epochs: 1, reduction_factor: 2}"
    )
    found = ray_paprika.sweep(simulated, tmp_path / "asha.yaml")
    assert {trial["status"] for trial in found["trials"]} == {"finished", "stopped"}
    assert ray_paprika.sweep(simulated, tmp_path / "asha.yaml") == found
    assert not mlflow.MlflowClient(found["mlflow_uri"]).search_runs(["1"], "attributes.status = 'RUNNING'")
