"""An MLflow server with PostgreSQL behind it and its artifacts in S3. Run by `make test-cluster`."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import mlflow
import numpy as np
import pytest
import torch
from servers import mlflow_server, postgres_server, s3_server
from support import free_port, logged_model, paprika, wait_for

import ray_paprika
from ray_paprika.errors import UserError
from ray_paprika.simulation.corpus import demo_articles, simulate

pytestmark = pytest.mark.slow
SHORT_RUN = (
    "pretrain={epochs: 1, adapter: paper}",
    "evaluate={heads: mlp, tasks: step_recognition, epochs: 2}",
)
SWEEP_PROGRAM = """
import json, sys, ray_paprika
for seed, file in enumerate(sys.argv[2:]):
    print(json.dumps(ray_paprika.sweep(sys.argv[1], file, "resources.cpus=1", f"seed={seed}")))
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    port = free_port()
    with pytest.MonkeyPatch.context() as patch, s3_server(patch) as s3, postgres_server() as database:
        artifacts = "--no-serve-artifacts", "--default-artifact-root", "s3://videos/mlflow"
        with mlflow_server(
            tmp_path_factory.mktemp("mlflow"), port, "--backend-store-uri", database, *artifacts
        ):
            uri = f"http://127.0.0.1:{port}"
            yield SimpleNamespace(s3=s3, database=database, uri=uri, client=mlflow.MlflowClient(uri, uri))


def stages_built(project):
    return list(project.parent.glob("out/*/*/manifest.json"))


def test_missing_credentials_are_found_before_any_work(servers, project, tmp_path):
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name}
    nowhere = dict.fromkeys(["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"], str(tmp_path / "none"))
    done = paprika("run", project, f"tracking.uri={servers.uri}", env=environment | nowhere)
    assert done.returncode == 2
    assert (
        "cannot store artifacts in s3://videos/mlflow" in done.stderr and "AWS_* credentials" in done.stderr
    )
    assert not stages_built(project)


def test_a_missing_driver_or_a_wrong_password_is_found_before_any_work(servers, project, monkeypatch):
    with pytest.raises(UserError, match=r"refused access.*the password") as refusal:
        ray_paprika.run(project, f"tracking.uri={servers.database.replace('s3cret', 's3cr0t')}")
    assert "s3cr" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(UserError, match=r"driver for s3://videos/mlflow.*pip install boto3"):
        ray_paprika.run(project, f"tracking.uri={servers.uri}")
    assert not stages_built(project)


def test_artifacts_that_fail_after_the_start_cost_no_result(servers, project, in_place, monkeypatch, capfd):
    command = project, f"tracking.uri={servers.uri}", *SHORT_RUN
    with monkeypatch.context() as patch:
        patch.setattr(servers.s3, "denies", lambda method, path: method == "PUT" and "probe" not in path)
        result = ray_paprika.run(*command)
    assert len(result["accuracy"]) == 3 and result["mlflow_run"] is None
    assert "Run the same command again" in capfd.readouterr().err

    again = ray_paprika.run(*command)
    assert again == result | {"mlflow_run": again["mlflow_run"]}
    run = servers.client.get_run(again["mlflow_run"])
    assert run.info.status == "FINISHED" and "accuracy/test" in run.data.metrics
    stored = servers.s3.client.list_objects_v2(Bucket="videos")["Contents"]
    names = {os.path.basename(file["Key"]) for file in stored}
    assert {"accuracy.html", "model.pt2"} <= names and not [name for name in names if "probe" in name]


def test_a_bare_database_keeps_its_artifacts_in_the_output(servers, project, in_place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = ray_paprika.run(project, f"tracking={{uri: '{servers.database}', experiment: bare}}", *SHORT_RUN)
    assert (project.parent / f"out/mlflow-artifacts/{result['mlflow_run']}/artifacts/accuracy.html").exists()
    assert not [path for path in tmp_path.glob("mlruns/**/*") if path.is_file()]


def test_sweeps_show_each_kind_of_trial_and_register_a_second_version(servers, tmp_path):
    config = simulate(tmp_path, demo_articles(), videos=180, noise=2.5, unwritten=1)  # much to learn
    config.write_text(
        f"output: out\ntracking: {{uri: '{servers.uri}', experiment: sweeps}}\n{config.read_text()}"
    )
    good = "settings: {evaluate.heads: [mlp], pretrain.epochs: 40}\n"
    mixed = (
        "variants:\n  good: {}\n  idle: {pretrain.learning_rate: 1e-12}\n"
        "  diverging: {pretrain.learning_rate: 1e+30}\nasha: {grace_parts: 5, reduction_factor: 2}"
    )
    files = [tmp_path / "first/shared.yaml", tmp_path / "second/shared.yaml"]
    for file, text in zip(files, [good + mixed, good], strict=True):
        file.parent.mkdir()
        file.write_text(text)

    def trials(condition="run_name != ''"):
        experiment = servers.client.get_experiment_by_name("sweeps")
        runs = servers.client.search_runs([experiment.experiment_id], condition) if experiment else []
        return [run for run in runs if "trial" in run.data.params]

    with subprocess.Popen(
        [sys.executable, "-c", SWEEP_PROGRAM, config, *files], stdout=subprocess.PIPE
    ) as driver:
        wait_for(lambda: driver.poll() is not None or trials("status = 'RUNNING'"), 600, pause=1)
        assert driver.poll() is None
        first, second = map(json.loads, driver.communicate()[0].splitlines())  # nothing else is printed

    statuses = {
        run.info.run_name: run.info.status
        for run in trials(f"tags.mlflow.parentRunId = '{first['mlflow_run']}'")
    }
    assert statuses == {"good": "FINISHED", "idle": "KILLED", "diverging": "FAILED"}
    versions = servers.client.search_model_versions("name = 'paprika-shared'")
    assert sorted(int(version.version) for version in versions) == [1, 2]
    for number, result in enumerate([first, second], 1):
        model = logged_model(servers.uri, f"models:/paprika-shared/{number}")
        expected = ray_paprika.Adapter.load(result["model"]).encode(np.ones((3, 64)))
        np.testing.assert_allclose(model(torch.ones(3, 64)).detach(), expected, atol=1e-3)
