"""The examples of docs/extending.md, run as they stand."""

import sys

import mlflow
from support import ROOT, blocks

import ray_paprika


def test_an_objective_an_adapter_and_a_task_of_ones_own(project, in_place, tmp_path, monkeypatch):
    page = ROOT / "docs/extending.md"
    (tmp_path / "mine.py").write_text("\n".join(blocks(page, "py")))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    project.write_text(project.read_text() + blocks(page, "yaml")[0])
    result = ray_paprika.run(project, "evaluate.heads=mlp", "evaluate.epochs=3")
    assert {row["task"] for row in result["accuracy"]} == {"mine:EARLY_STEP"}
    assert type(ray_paprika.Adapter.load(result["model"])).__name__ == "LessTheMean"
    run = mlflow.MlflowClient(result["mlflow_uri"]).get_run(result["mlflow_run"])
    assert "loss/mine.PREVIOUS" in run.data.metrics
