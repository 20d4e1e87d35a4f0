"""Where runs are logged. Nothing here imports MLflow, which takes seconds."""

import contextlib
import os
import sqlite3
from pathlib import Path

from ray_paprika.errors import UserError
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import fingerprint

SQLITE = "sqlite:///"
COMPLETE_TAG = "paprika.complete"


def tracking_uri(config: Config) -> str:
    uri = config.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    if uri and uri.startswith(SQLITE):
        return SQLITE + resolve_path(uri.removeprefix(SQLITE))
    if uri and ("://" not in uri or uri.startswith("file:")) and uri != "databricks":
        raise UserError(
            f"MLflow cannot log to {uri!r}. Give http://host:port or sqlite:///path/to/mlflow.db."
        )
    if uri or storage.is_local(config.output):
        return uri or f"{SQLITE}{config.output}/mlflow.db"
    # SQLite cannot live in S3. A rerun anywhere rebuilds this file from the output.
    return f"{SQLITE}{Path.home()}/.cache/ray_paprika/{fingerprint(config.output)}/mlflow.db"


def sqlite_file(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE)) if uri.startswith(SQLITE) else None


def completed_run(uri: str, content: str) -> str | None:
    """The run in a SQLite store that already holds this content."""
    file = sqlite_file(uri)
    if not file or not file.exists():
        return None
    query = (
        "SELECT run_uuid FROM tags JOIN runs USING (run_uuid) WHERE key=? AND value=? AND lifecycle_stage=?"
    )
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(file)) as database:
        for (run_id,) in database.execute(query, (COMPLETE_TAG, content, "active")):
            return str(run_id)
    return None
