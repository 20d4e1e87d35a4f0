"""Sweeps on real Ray Tune and MLflow."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import mlflow
import numpy as np
import pytest
import torch
from support import logged_model

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import load_config
from ray_paprika.simulation.corpus import demo_articles, simulate
from ray_paprika.sweeps.runner import SweepRunner
from ray_paprika.sweeps.schedule import Schedule

pytestmark = pytest.mark.usefixtures("ray_session")
QUICK = "evaluate.heads: [mlp], evaluate.tasks: [step_recognition], pretrain.adapter: paper"
GRID = f"""
settings: {{{QUICK}}}
grid:
  pretrain.objectives: [[vnm], [nrl_out_2]]
  labels.hops: [1, 2]
seeds: [0, 1]
"""


def sweep_file(folder, name, text):
    (folder / f"{name}.yaml").write_text(text)
    return folder / f"{name}.yaml"


def client_of(result):
    return mlflow.MlflowClient(result["mlflow_uri"], result["mlflow_uri"])


def children(result):
    client, parent = client_of(result), result["mlflow_run"]
    return client.search_runs(
        [client.get_run(parent).info.experiment_id], f"tags.mlflow.parentRunId = '{parent}'"
    )


def test_a_grid(simulated, tmp_path):
    file, matched = sweep_file(tmp_path, "small", GRID), Pipeline(load_config(simulated)).matches
    heads_before = set(simulated.parent.glob("out/heads/*"))
    found = ray_paprika.sweep(simulated, file)
    assert list(Path(matched.folder).parent.iterdir()) == [Path(matched.folder)]
    assert set(simulated.parent.glob("out/heads/*")) == heads_before | {Path(found["heads"][0]["folder"])}

    # Two hops cannot be trained on one hop's labels: those trials fail and the rest go on.
    assert [trial["status"] for trial in found["trials"]] == ["finished"] * 6 + ["failed"] * 2
    scores = [trial["validation"] for trial in found["trials"][:6]]
    assert scores == sorted(scores, reverse=True)
    runs = children(found)
    assert sorted(run.info.status for run in runs) == ["FAILED"] * 2 + ["FINISHED"] * 6
    [run] = [run for run in runs if run.info.run_name == "objectives=vnm hops=2 seed=1"]
    assert {"gain/over_raw", "gain/over_untrained", "loss/vnm"} <= run.data.metrics.keys()
    assert "labels.hops=2" in run.data.tags["mlflow.note.content"]

    rows = list(csv.DictReader(Path(found["table"]).read_text().splitlines()))
    assert [row["trial"] for row in rows[:3]] == ["raw features", "untrained", found["best"]]
    assert [row["seeds"] for row in rows] == ["2"] * 5 + ["0"]
    assert found["ties"][0] == found["best"]
    assert ("objectives=vnm hops=1" in found["ties"]) == ("objectives=vnm hops=2" in found["ties"])
    parent = client_of(found).get_run(found["mlflow_run"])
    assert parent.data.tags["mlflow.note.content"].startswith(found["verdict"])
    assert parent.data.metrics["gain/over_raw"] == pytest.approx(float(rows[2]["over raw mean"]), abs=1e-3)
    assert ray_paprika.sweep(simulated, file) == found


def test_only_a_model_that_gained_is_registered(simulated, tmp_path):
    file = sweep_file(tmp_path, "idle", f"settings: {{{QUICK}, pretrain.learning_rate: 1e-12}}")
    found = ray_paprika.sweep(simulated, file)
    assert (found["gained"], found["registered_model"]) == (False, None)
    assert "gained nothing" in found["verdict"] and "untrained" in found["ties"]
    assert not client_of(found).search_model_versions("name = 'paprika-idle'")

    code = (
        "import json, sys, ray_paprika; result = ray_paprika.sweep(*sys.argv[1:]); "
        "print(json.dumps([result, sorted({'ray', 'torch', 'mlflow'} & set(sys.modules))]))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, simulated, file])) == [found, []]


@pytest.mark.slow
def test_the_best_adapter_is_registered_once_and_outlives_a_clean(tmp_path):
    simulated = simulate(tmp_path, demo_articles(), videos=180, noise=2.5, unwritten=1)  # much to learn
    simulated.write_text(f"output: out\n{simulated.read_text()}")
    text = "settings: {evaluate.heads: [mlp]}\ngrid: {pretrain.epochs: [0, 40]}"
    file = sweep_file(tmp_path, "kept", text)
    found = ray_paprika.sweep(simulated, file)
    assert (found["best"], found["gained"]) == ("epochs=40", True), found["ablation"]
    assert found["ties"] == ["epochs=40"]
    assert str(Path(found["model"]).parent) not in [
        row["folder"] for row in ray_paprika.clean(simulated)["unused"]
    ]
    best = logged_model(found["mlflow_uri"], "models:/paprika-kept/latest")
    expected = ray_paprika.Adapter.load(found["model"]).encode(np.ones((3, 64)))
    np.testing.assert_allclose(best(torch.ones(3, 64)).detach(), expected, atol=1e-3)
    assert ray_paprika.sweep(simulated, file) == found
    [version] = client_of(found).search_model_versions("name = 'paprika-kept'")
    assert all(part in version.description for part in ("Mean test score", "108 videos", "labels.hops="))


def test_trials_that_share_a_training_never_run_it_together(simulated, tmp_path):
    text = f"settings: {{{QUICK}}}\ngrid: {{pretrain.learning_rate: [0.011, 0.012], evaluate.epochs: [1, 2]}}"
    runner = SweepRunner(str(simulated), str(sweep_file(tmp_path, "shared", text)), [])
    runner._build_shared_stages()
    schedule = Schedule(runner.draws, runner.logbook, lambda _: None)
    first, second, third = (schedule.next_job() for _ in range(3))
    assert [first.name, second.name] == ["learning_rate=0.011 epochs=1", "learning_rate=0.012 epochs=1"]
    assert third is None
    assert [trial["status"] for trial in runner.run()["trials"]] == ["finished"] * 4


@pytest.mark.slow
def test_asha_stops_trials_and_a_rerun_leaves_them_stopped(simulated, tmp_path):
    text = (
        f"settings: {{{QUICK}, pretrain.epochs: 12}}\n"
        "random: {pretrain.learning_rate: {loguniform: [1e-5, 1e-1]}}\nsamples: 6\n"
        "asha: {grace_parts: 1, reduction_factor: 2}"
    )
    file = sweep_file(tmp_path, "asha", text)
    found = ray_paprika.sweep(simulated, file)
    assert {trial["status"] for trial in found["trials"]} == {"finished", "stopped"}
    assert ray_paprika.sweep(simulated, file) == found
    assert {run.info.status for run in children(found)} == {"FINISHED", "KILLED"}


@pytest.mark.slow
def test_optuna_hears_every_score_and_goes_on_after_a_stop(simulated, tmp_path, monkeypatch):
    text = (
        f"settings: {{{QUICK}}}\nsearcher: optuna\nsamples: 5\nrandom:\n"
        "  pretrain.learning_rate: {loguniform: [1e-4, 1e-2]}\n  labels.nodes: {integer: [1, 3]}\n"
        "  pretrain.objectives: {choice: [[vnm], [vnm, nrl]]}"
    )
    file, ended = sweep_file(tmp_path, "optuna", text), Schedule.ended

    def stop_after_two(schedule, *arguments):
        ended(schedule, *arguments)
        if sum(trial.status == "finished" for trial in schedule.draws.trials) == 2:
            schedule.next_job = lambda: None

    with monkeypatch.context() as patch:
        patch.setattr(Schedule, "ended", stop_after_two)
        early = {trial["name"] for trial in ray_paprika.sweep(simulated, file)["trials"]}
    runner = SweepRunner(str(simulated), str(file), [])
    found = runner.run()
    assert [trial["status"] for trial in found["trials"]] == ["finished"] * 5
    assert early < {trial["name"] for trial in found["trials"]}
    heard = [
        trial.value for trial in runner.draws.searcher().inner._ot_study.trials if trial.value is not None
    ]
    assert len(heard) >= len(early) and set(heard) <= {trial["validation"] for trial in found["trials"]}
    assert len(children(found)) == 5
    assert ray_paprika.sweep(simulated, file) == found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("searcher: optuna", "under `random`"),
        ("searcher: optun\nrandom: {seed: {integer: [0, 9]}}", "optuna"),
        ("searcher: optuna\nrandom: {labels.hops: {integer: [0, 9]}}", "labels.hops"),
        ("random: {pretrain.learning_rate: {uniform: [1, 0.1]}}", "lower end first"),
    ],
)
def test_a_bad_search_is_refused(simulated, tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        ray_paprika.sweep(simulated, sweep_file(tmp_path, "bad", text))
