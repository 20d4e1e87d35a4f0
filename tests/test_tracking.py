"""The MLflow store: made whole, mended, moved, and never showing a password."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import mlflow
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from own_parts import Branching
from support import PAPRIKA, ROOT, free_port, logged_model, stored_files

import ray_paprika
from ray_paprika.credentials import without_credentials
from ray_paprika.errors import UserError
from ray_paprika.settings.load import load_config
from ray_paprika.tracking.model import ModelCard
from ray_paprika.tracking.readiness import require_ready
from ray_paprika.tracking.runs import Run, parameters

SECRET = "s3cr@t/w0rd"


def run_in(output, *overrides):
    config = load_config(None, {"output": output}, overrides)
    return Run(config, "a run", parameters(config), "its identity")


def log_once(output):
    with run_in(output) as run:
        run.log_file("note.txt", b"kept")
        run.mark_complete(run.key)
    assert not run.lost
    return run


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """An output whose store has a run, an artifact and a registered model."""
    output = tmp_path_factory.mktemp("tracking") / "it's 100% =?a=%20"
    adapter = ray_paprika.Adapter.load(release_checkpoint(output.parent))
    adapter.save(f"{output}/adapter")
    with run_in(output) as run:
        run.log_adapter(ModelCard(f"{output}/adapter", 0, "A model", {}), "kept")
    return output, log_once(output).id


def release_checkpoint(folder):
    shapes = {"0.weight": (2, 4), "0.bias": (2,), "2.weight": (4, 2), "2.bias": (4,)}
    torch.save(
        {f"adapter.{name}": torch.ones(shape) for name, shape in shapes.items()}, folder / "theirs.pth"
    )
    return folder / "theirs.pth"


def test_a_copied_store_keeps_everything_and_leaves_the_original_alone(logged, tmp_path):
    original, run_id = logged
    copy, before = Path(shutil.copytree(original, tmp_path / "a copy?%41")), stored_files(original)
    with run_in(copy) as run:
        run.log_file("more.txt", b"new")
    assert (run.id, stored_files(original)) == (run_id, before)

    original.rename(tmp_path / "away")
    try:
        files = mlflow.artifacts.list_artifacts(run.client.get_run(run_id).info.artifact_uri)
        assert [Path(file.path).name for file in files] == ["more.txt", "note.txt"]
        for model in (f"runs:/{run_id}/adapter", "models:/kept/latest"):
            assert logged_model(run.uri, model, tempfile.mkdtemp(dir=tmp_path)) is not None
        with run_in(copy, "seed=1") as other:
            other.log_file("note.txt", b"")
        assert not original.exists()
    finally:
        (tmp_path / "away").rename(original)


def test_a_rerun_trusts_its_record_until_something_else_changes_the_store(logged, tmp_path):
    output = shutil.copytree(logged[0], tmp_path / "out")
    run = run_in(output)
    assert not run.recall(run.key)
    first = log_once(output)
    with run_in(output, "seed=1"):
        pass
    assert run.recall(run.key) and run.id == first.id
    mlflow.MlflowClient(run.uri).delete_run(run.id)
    assert not run.recall(run.key)
    assert log_once(output).id != first.id


def test_an_interrupted_creation_leaves_no_store(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("alembic.command.upgrade", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_in(tmp_path).open()
    assert not (tmp_path / "mlflow.db").exists()


def test_a_half_made_store_is_mended(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):

        def interrupt(*_, **__):
            raise KeyboardInterrupt

        patch.setattr("alembic.op.batch_alter_table", interrupt)
        mlflow.MlflowClient(f"sqlite:///{tmp_path}/begun.db").search_experiments()
    with contextlib.closing(sqlite3.connect(tmp_path / "begun.db")) as begun:
        assert any(line.startswith("CREATE TABLE") for line in begun.iterdump())
    shutil.copy(tmp_path / "begun.db", tmp_path / "mlflow.db")
    assert log_once(tmp_path).id


def test_a_database_with_other_content_is_never_taken_for_half_made(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "mlflow.db")) as theirs:
        theirs.executescript("CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine')")
        log_once(tmp_path)
        assert theirs.execute("SELECT text FROM notes").fetchall() == [("mine",)]


def test_a_cut_store_is_set_aside(logged, tmp_path):
    half = (logged[0] / "mlflow.db").read_bytes()[:100_000]
    (tmp_path / "mlflow.db").write_bytes(half)
    assert log_once(tmp_path).id
    assert [file.read_bytes() for file in tmp_path.glob("mlflow.db.damaged-*")] == [half]


def test_a_store_that_was_away_during_training_gets_all_of_it(logged, tmp_path, monkeypatch):
    history = [{"update": update, "loss": 1.0} for update in range(3)]
    with run_in(shutil.copytree(logged[0], tmp_path / "out"), "seed=2") as run:
        run.log_history(history[:1])
        with monkeypatch.context() as patch:
            patch.setattr(run, "client", None)
            run.log_history(history[:2])
        assert run.lost
        run.try_again()
        run.log_history(history)
    assert [point.step for point in run.client.get_metric_history(run.outputs()["mlflow_run"], "loss")] == [
        0,
        1,
        2,
    ]


def test_the_same_model_is_never_registered_twice(logged, tmp_path):
    output = shutil.copytree(logged[0], tmp_path / "out")
    with run_in(output) as run:
        run.log_adapter(ModelCard(f"{output}/adapter", 0, "With more trials", {}), "kept")
    [version] = run.client.search_model_versions("name = 'kept'")
    assert version.description == "With more trials"


def test_an_adapter_that_cannot_be_exported_costs_only_its_model(tmp_path, capfd):
    Branching("own_parts:Branching", 4).save(f"{tmp_path}/adapter")
    with run_in(tmp_path) as run:
        run.log_adapter(ModelCard(f"{tmp_path}/adapter", 0, "A model", {}), "never")
        run.log_metrics((0, {"later": 1}))
    logged = run.client.get_run(run.id)
    assert (logged.info.status, logged.data.metrics) == ("FINISHED", {"later": 1})
    assert "torch.export cannot trace" in capfd.readouterr().err


@pytest.mark.parametrize("command", ["check", "run", "sweep"])
def test_a_missing_database_driver_is_found_before_any_work(command, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    sweep = [ROOT / "tune_configs/quick.yaml"] if command == "sweep" else []
    with pytest.raises(UserError, match=r"lacks the driver.*pip install 'psycopg\[binary\]'"):
        getattr(ray_paprika, command)(project, *sweep, f"tracking.uri=postgresql://127.0.0.1:{free_port()}/a")
    assert not list(project.parent.glob("out/*/*/manifest.json"))


@given(
    st.text(min_size=1).filter(lambda text: "\n" not in text), st.sampled_from(["http", "postgresql+psycopg"])
)
def test_any_password_is_left_out(password, scheme):
    assert without_credentials(f"{scheme}://me:{password}@host:5000/runs") == f"{scheme}://host:5000/runs"


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("https://token@host", "https://host"),
        ("mysql://host/db?user=me&password=abc&ssl=1", "mysql://host/db?user=me&password=***&ssl=1"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_other_credentials_are_left_out(uri, shown):
    assert without_credentials(uri) == shown


@pytest.mark.parametrize("scheme", ["http", "postgresql", "nonsense"])
@pytest.mark.parametrize("from_environment", [False, True])
def test_a_store_that_fails_shows_no_password(scheme, from_environment, tmp_path, monkeypatch, capfd):
    uri = f"{scheme}://me:s3cr%40t@127.0.0.1:{free_port()}/runs"
    if from_environment:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with run_in(tmp_path, *([] if from_environment else [f"tracking.uri={uri}"])) as run:
        print(run.outputs())
    try:
        require_ready(run.config)
    except UserError as error:
        assert scheme == "nonsense"  # the others are only away
        print(error)
    printed = "".join(capfd.readouterr())
    assert "failed" in printed and "s3cr" not in printed


@pytest.mark.parametrize(
    "override",
    [f"tracking=http://me:{SECRET}@host", f"tracking.uri=me:{SECRET}@host", f"http://me:{SECRET}@host"],
)
def test_a_slip_in_the_settings_shows_no_password(override, tmp_path):
    with pytest.raises(UserError) as refusal:
        run_in(tmp_path, override)
    assert "s3cr" not in str(refusal.value) and "w0rd" not in str(refusal.value)


def test_settings_are_written_without_the_password():
    config = load_config(None, [f"tracking.uri=http://me:{SECRET}@host"])
    assert SECRET in config.tracking.uri
    assert "s3cr" not in repr(config) + config.model_dump_json() + str(config.model_dump())


FORMER_PROGRAM = """
import sys
import tempfile
from ray_paprika import Adapter
from ray_paprika.settings.load import load_config
from ray_paprika.tracking.runs import Run

output, checkpoint = sys.argv[1:]
Adapter.load(checkpoint).save(f"{output}/adapter")
with Run(load_config(None, {"output": output}), "former", {"seed": "0"}, None) as run:
    run.log_history([{"epoch": 1, "loss/vnm": 0.5}])
    run.log_file("accuracy.html", b"a table")
    run.log_adapter(f"{output}/adapter", register_as="former")
"""


def test_a_store_of_the_first_release_opens_after_a_move(tmp_path):
    archive = subprocess.run(["git", "archive", "45ca4a3", "ray_paprika"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=tmp_path, check=True)
    arguments = tmp_path / "before", release_checkpoint(tmp_path)
    subprocess.run([sys.executable, "-c", FORMER_PROGRAM, *arguments], cwd=tmp_path, check=True)
    (tmp_path / "before").rename(tmp_path / "after")

    new = log_once(tmp_path / "after")
    [former] = new.client.search_runs([new.experiment_id], "run_name = 'former'")
    assert former.data.metrics["loss/vnm"] == 0.5
    assert mlflow.artifacts.load_text(f"{former.info.artifact_uri}/accuracy.html") == "a table"
    assert logged_model(new.uri, "models:/former/latest")(torch.ones(3, 4)).shape == (3, 4)
    assert not (tmp_path / "before").exists()


@pytest.mark.slow
def test_the_dashboard_serves_a_run_that_was_logged_with_a_password(
    logged, project, in_place, tmp_path, capfd
):
    served, port = shutil.copytree(logged[0], tmp_path / "served=1"), free_port()
    command = [*PAPRIKA, "ui", served, "--no-browser", "--port", str(port)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Dashboard:")).split()[1]
            assert b"machine_learning" in urlopen(address).read()
            changes = [f"tracking.uri=http://me:s3cr%40t@127.0.0.1:{port}", "evaluate.heads=mlp"]
            result = ray_paprika.run(project, *changes, "pretrain={epochs: 1, adapter: paper}")
        finally:
            server.terminate()
    assert result["mlflow_run"] and result["mlflow_uri"] == f"http://127.0.0.1:{port}"
    assert list(served.glob(f"mlflow-artifacts/{result['mlflow_run']}/artifacts/settings.yaml"))
    assert "s3cr" not in "".join(capfd.readouterr()) + str(result) + str(os.environ)
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()]
