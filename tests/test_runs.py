"""Whole runs on real Ray and MLflow."""

import json
import operator
import re
import subprocess
import sys

import mlflow
import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest
import torch
from support import free_port, logged_model

import ray_paprika
from ray_paprika.cli.display import show_result
from ray_paprika.errors import UserError
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pretraining.adapters.bottleneck import BottleneckAdapter
from ray_paprika.settings.load import load_config

pytestmark = pytest.mark.usefixtures("ray_session")
NAMES = operator.itemgetter("task", "head", "features")


@pytest.fixture(scope="module")
def result(ray_session, simulated):
    return ray_paprika.run(simulated)


def test_a_run_is_in_mlflow(result, simulated):
    client = mlflow.MlflowClient(result["mlflow_uri"])
    run = client.get_run(result["mlflow_run"])
    assert run.info.status == "FINISHED"
    assert len(result["accuracy"]) == 18
    for row in result["accuracy"]:
        assert run.data.metrics["test/{benchmark}/{task}/{head}/{features}".format(**row)] == row["test"]
    assert (run.data.params["labels.hops"], run.data.metrics["graph/nodes"]) == ("1", 37)
    history = Pipeline(load_config(simulated)).model.manifest.history
    logged = client.get_metric_history(run.info.run_id, "loss/vnm")
    assert [(point.step, point.value) for point in logged] == [
        (entry["update"], entry["loss/vnm"]) for entry in history if "loss/vnm" in entry
    ]
    assert len(logged) > 1
    assert "graph/segment_1.png" in [file.path for file in client.list_artifacts(run.info.run_id, "graph")]


@pytest.mark.parametrize("segments", [1, 90])
def test_the_logged_model_is_the_adapter(result, segments):
    model = logged_model(result["mlflow_uri"], f"runs:/{result['mlflow_run']}/adapter")
    video = np.random.default_rng(0).standard_normal((segments, 32), np.float32)
    expected = ray_paprika.Adapter.load(result["model"]).encode(video)
    np.testing.assert_allclose(model(torch.from_numpy(video)).detach(), expected, atol=1e-4)


def test_the_run_and_its_model_say_whether_training_gained(result):
    client = mlflow.MlflowClient(result["mlflow_uri"])
    run = client.get_run(result["mlflow_run"])
    [output] = run.outputs.model_outputs
    model = client.get_logged_model(output.model_id)
    for tags in (run.data.tags, model.tags):
        assert tags["mlflow.note.content"].startswith(result["verdict"])
    assert run.data.tags["gained"] == ("yes" if result["gained"] else "no")
    for control in ("raw", "untrained"):
        gain = np.mean([row["validation"] for row in result["gains"] if row["over"] == control])
        assert run.data.metrics[f"gain/over_{control}"] == pytest.approx(gain)
        assert {m.key: m.value for m in model.metrics}[f"gain/over_{control}"] == pytest.approx(gain)


def test_the_terminal_shows_all_three_and_the_verdict(result, capsys):
    show_result(result)
    printed = capsys.readouterr().out
    assert re.search("Samples +Raw +Untrained +Pretrained +Over raw +Over untrained", printed)
    assert printed.endswith(f"{result['verdict']}\n")


def test_scores_and_errors_follow_from_the_saved_predictions(result):
    for row, head in zip(*(sorted(result[key], key=NAMES) for key in ("accuracy", "heads")), strict=True):
        table = pq.read_table(head["predictions"]).to_pandas()
        table["right"] = 100.0 * (table.target == table.predicted)
        assert (row["samples"], row["test"]) == (len(table), pytest.approx(table.right.mean()))
        residuals = (table.right - table.right.mean()).groupby(table.video_id).sum()
        assert row["error"] == pytest.approx(residuals.std() * len(residuals) ** 0.5 / len(table), abs=1e-9)


def assert_heads_repeat_their_predictions(result, config):
    for saved in result["heads"]:
        row = pq.read_table(saved["predictions"]).to_pylist()[-1]
        video = np.load(f"{load_config(config).corpus.features}/{row['video_id']}.npy")
        found = ray_paprika.DownstreamHead.load(saved["folder"]).predict(video, row["segments"])
        assert found["best"][0] == row["predicted"]
        assert found["scores"] == pytest.approx(row["scores"], abs=1e-4)
        assert (row["start"], row["end"]) == pytest.approx(
            (9.6 * row["segments"][0], 9.6 * (row["segments"][-1] + 1))
        )


def test_a_saved_head_takes_a_video_of_any_length(result, simulated):
    assert_heads_repeat_their_predictions(result, simulated)
    head = ray_paprika.DownstreamHead.load(result["heads"][-1]["folder"])
    assert "Flip the pancake" in head.classes
    assert len(head.predict(np.ones((500, 32)), count=3)["best"]) == 3
    for features, segments in [(np.ones((5, 31)), [0]), (np.ones((5, 32)), [5]), (np.ones((5, 32)), [])]:
        with pytest.raises(UserError):
            head.predict(features, segments)


def test_a_users_task_with_its_own_head_and_metrics(simulated):
    found = ray_paprika.evaluate(simulated, "evaluate.tasks=two_steps_task:NEXT_TWO_STEPS")
    assert [(row["head"], row["metric"]) for row in found["accuracy"][::3]] == [
        ("nearest", "both"),
        ("nearest", "each"),
    ]
    assert 0 < found["accuracy"][0]["test"] <= found["accuracy"][3]["test"]
    assert len(pq.read_table(found["heads"][0]["predictions"])["predicted"][0]) == 2
    with pytest.raises(UserError, match="step_recognition"):
        ray_paprika.evaluate(simulated, "evaluate.tasks=step_recognitio")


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


@pytest.mark.slow
def test_two_workers_train_as_well_as_one(result, simulated):
    one = Pipeline(load_config(simulated)).model.manifest
    changes = ["pretrain.workers=2", "resources.cache_gb=0", "resources.checkpoint_seconds=0", "seed=7"]
    two = Pipeline(load_config(simulated, changes)).model.train().manifest
    assert two.updates == one.updates
    assert two.history[-1]["loss/total"] < 0.9 * two.history[0]["loss/total"]
    assert two.history[-1]["loss/total"] == pytest.approx(one.history[-1]["loss/total"], rel=0.2)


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
    torch.save({"state_dict": BottleneckAdapter("paper", 32, 8).state_dict()}, tmp_path / "theirs.pth")
    changes = [f"pretrain.checkpoint={tmp_path}/theirs.pth", f"tracking.uri=http://127.0.0.1:{free_port()}"]
    found = ray_paprika.evaluate(
        simulated, *changes, "evaluate.transfer=graph", "evaluate.tasks=step_forecasting"
    )
    assert [row["features"] for row in found["accuracy"]] == ["raw", "untrained", "pretrained"] * 2
    assert found["mlflow_run"] is None
    assert_heads_repeat_their_predictions(found, simulated)
    assert "Run the same command again" in capfd.readouterr().err
