"""Opening an MLflow store. A SQLite one is made whole, mended if damaged, and follows its folder."""

import contextlib
import logging
import os
import re
import sqlite3
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ray_paprika import console
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.locks import exclusive
from ray_paprika.tracking.location import Store

ARTIFACTS = "mlflow-artifacts"
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # else it opens on a page of traces
CLIENT_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
# All that a store holds before it is finished, when it gets its default experiment.
BOOKKEEPING = re.compile(r'INSERT INTO "(alembic_version|workspaces)"')
DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


def mlflow_library() -> Any:
    for name, value in CLIENT_SETTINGS.items():
        os.environ.setdefault(name, value)
    import mlflow

    logging.getLogger("alembic").setLevel(logging.ERROR)
    return mlflow


def locked(store: Store) -> contextlib.AbstractContextManager[Any]:
    return exclusive(f"{store.file}.lock") if store.file else contextlib.nullcontext()


def open_client(store: Store) -> Any:
    """Call it while the store is `locked`, since two first uses of a SQLite file crash each other."""
    if store.file and not _is_usable(store.file):
        _create(store.file)
    if store.is_database_server:
        _knock(store)
    client = mlflow_library().MlflowClient(store.uri, store.uri)
    if store.file:
        _follow_folder(client, store.file)
    return client


def find_experiment(client: Any, store: Store, config: Config) -> str:
    """The id of the config's experiment, which is made if it is new."""
    name = config.tracking.experiment
    if experiment := client.get_experiment_by_name(name):
        return str(experiment.experiment_id)
    return str(client.create_experiment(name, _artifact_location(store, config.output), EXPERIMENT_TAGS))


def artifacts_at(location: str, store: Store) -> Any:
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, store.uri)


def _artifact_location(store: Store, output: str) -> str | None:
    """An MLflow server has its own. With a bare database, MLflow would take the current folder."""
    if store.file:
        return (store.file.parent / ARTIFACTS).as_uri()
    if not store.is_database_server:
        return None
    return Path(output, ARTIFACTS).as_uri() if storage.is_local(output) else f"{output}/{ARTIFACTS}"


def _knock(store: Store) -> None:
    """MLflow would try for 100 seconds, even with a wrong password."""
    import sqlalchemy

    sqlalchemy.create_engine(store.uri, poolclass=sqlalchemy.NullPool).connect().close()


def _is_usable(file: Path) -> bool:
    """Sets a damaged file aside. One that MLflow began and never finished has nothing worth keeping."""
    if not file.exists():
        return False
    try:
        with contextlib.closing(sqlite3.connect(file, timeout=30)) as database:
            rows = (line for line in database.iterdump() if line.startswith("INSERT"))
            return any(not BOOKKEEPING.match(row) for row in rows)
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname not in DAMAGED:
            raise
    aside = file.with_name(f"{file.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    file.rename(aside)
    console.warn(
        f"{file} was damaged, and is now {aside.name}. Each command logs its results anew when rerun."
    )
    return False


def _create(file: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        draft = Store.at(Path(folder, file.name))
        mlflow_library().MlflowClient(draft.uri, draft.uri).search_experiments()
        with contextlib.closing(sqlite3.connect(str(draft.file))) as made:
            _replace_content(file, made)


def _follow_folder(client: Any, file: Path) -> None:
    """MLflow stores absolute paths and has no call to change them, so they are replaced in a text dump."""
    here = file.parent / ARTIFACTS
    everything = mlflow_library().entities.ViewType.ALL
    stored = {experiment.artifact_location for experiment in client.search_experiments(everything)}
    former = {uri for uri in stored if uri.startswith("file:") and uri.endswith(f"/{ARTIFACTS}")}
    former.discard(here.as_uri())
    if not here.is_dir():  # a store that came without its artifacts still needs the old folder
        former = {uri for uri in former if not os.path.isdir(unquote(urlsplit(uri).path))}
    if not former:
        return
    with contextlib.closing(sqlite3.connect(file)) as database:
        dump = "\n".join(database.iterdump())
    for uri in former:
        dump = dump.replace(f"'{uri}", f"'{here.as_uri()}")
    with contextlib.closing(sqlite3.connect(":memory:")) as moved:
        moved.executescript(dump)
        _replace_content(file, moved)


def _replace_content(file: Path, source: sqlite3.Connection) -> None:
    """In one transaction, so whole or not at all, and open connections see it."""
    with contextlib.closing(sqlite3.connect(file)) as target:
        source.backup(target)
