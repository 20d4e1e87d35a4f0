"""MLflow runs, logged from the driver.

Results live in the output folder and MLflow only shows them. So a store that fails costs a warning,
and the same command logs everything once the store is back.
"""

import functools
import logging
import os
import socket
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar, cast

import psutil

from ray_paprika import console
from ray_paprika.settings.load import flatten
from ray_paprika.settings.schema import Config
from ray_paprika.store.artifacts import exclusive, fingerprint
from ray_paprika.tracking.location import COMPLETE_TAG, sqlite_file, tracking_uri

KEY_TAG, OWNER_TAG = "paprika.key", "paprika.owner"
CLIENT_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
LONGEST_PARAMETER = 500
Method = TypeVar("Method", bound=Callable[..., None])


def mlflow_library() -> Any:
    for name, value in CLIENT_SETTINGS.items():
        os.environ.setdefault(name, value)
    import mlflow

    logging.getLogger("alembic").setLevel(logging.ERROR)
    return mlflow


def parameters(config: Config, leave_out: Sequence[str] = ("plan",)) -> dict[str, str]:
    """Settings as plain values that the dashboard can filter and plot."""
    settings = config.model_dump(mode="json", exclude={"resources", "tracking", "predict", *leave_out})
    return {key: as_text(value) for key, value in flatten(settings).items() if value is not None}


def as_text(value: Any) -> str:
    return (",".join(map(str, value)) if isinstance(value, list) else str(value))[:LONGEST_PARAMETER]


def close_abandoned_runs(client: Any, experiments: list[str]) -> None:
    """End the runs whose driver on this machine was killed."""
    for run in client.search_runs(experiments, "attributes.status = 'RUNNING'"):
        host, _, pid = run.data.tags.get(OWNER_TAG, "").rpartition(":")
        if host == socket.gethostname() and not psutil.pid_exists(int(pid)):
            client.set_terminated(run.info.run_id, "KILLED")


def _best_effort(method: Method) -> Method:
    @functools.wraps(method)
    def guarded(run: "Run", *arguments: Any, **options: Any) -> None:
        from sqlalchemy.exc import SQLAlchemyError

        try:
            if not run.lost:
                method(run, *arguments, **options)
        except (mlflow_library().MlflowException, SQLAlchemyError, OSError) as error:
            run.lost = True
            console.warn(
                f"MLflow at {run.uri} failed ({type(error).__name__}: {str(error)[:100]}). "
                "The work goes on and its results are kept. Run the same command again to log them."
            )

    return cast(Method, guarded)


class Run:
    """One run per name, parameters and `identity`: a repeated command continues it, never doubles it."""

    def __init__(
        self, config: Config, name: str, params: Mapping[str, str], identity: Any, parent: "Run | None" = None
    ) -> None:
        self.uri, self.experiment = tracking_uri(config), config.tracking.experiment
        self.name, self.params, self.parent = name, params, parent
        self.experiment_id: str = ""
        self.key: str = fingerprint([self.experiment, name, dict(params), identity, parent and parent.key])
        self.id: str | None = None
        self.lost = self.is_open = False
        self.tags: dict[str, str] = {}  # as found when the run was opened
        self._reached, self._last_epoch = False, -1

    def open(self) -> Self:
        if not self.is_open:
            self.lost, self.is_open = bool(self.parent and self.parent.lost), True
            self._open()
        return self

    __enter__ = open

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self.end("FINISHED" if kind is None else "FAILED" if issubclass(kind, Exception) else "KILLED")

    @_best_effort
    def _open(self) -> None:
        file = sqlite_file(self.uri)
        # Two first uses of a SQLite file crash each other, and two equal commands would open two runs.
        with exclusive(f"{file}.lock" if file else self.uri):
            self.client = mlflow_library().MlflowClient(self.uri, self.uri)
            self.experiment_id = self.parent.experiment_id if self.parent else self._experiment_id(file)
            found = self.client.search_runs([self.experiment_id], f"tags.`{KEY_TAG}` = '{self.key}'")
            tags = {KEY_TAG: self.key, "mlflow.source.name": "paprika", "mlflow.source.type": "LOCAL"}
            tags |= {"mlflow.parentRunId": str(self.parent.id)} if self.parent else {}
            run = found[0] if found else self.client.create_run(self.experiment_id, None, tags, self.name)
        self.id, self.tags, self._reached = run.info.run_id, run.data.tags, True
        self._last_epoch = int(run.data.metrics.get("epoch", -1))
        self.client.set_tag(self.id, OWNER_TAG, f"{socket.gethostname()}:{os.getpid()}")
        self.client.update_run(self.id, "RUNNING")
        entities = mlflow_library().entities
        self.client.log_batch(self.id, params=[entities.Param(*item) for item in self.params.items()])

    def _experiment_id(self, file: Path | None) -> str:
        experiment = self.client.get_experiment_by_name(self.experiment)
        if experiment is None:
            artifacts = (file.parent / "mlflow-artifacts").as_uri() if file else None
            kind = {
                "mlflow.experimentKind": "custom_model_development"
            }  # else it opens on an empty traces page
            return str(self.client.create_experiment(self.experiment, artifacts, kind))
        close_abandoned_runs(self.client, [experiment.experiment_id])
        return str(experiment.experiment_id)

    def holds(self, content: str) -> bool:
        return self.tags.get(COMPLETE_TAG) == content

    def mark_complete(self, content: str) -> None:
        self.set_tag(COMPLETE_TAG, content)

    @_best_effort
    def set_tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.id, name, value[:5000])

    def describe(self, markdown: str) -> None:
        self.set_tag("mlflow.note.content", markdown)

    @_best_effort
    def log_metrics(self, *steps: tuple[int, Mapping[str, float]]) -> None:
        metric, now = mlflow_library().entities.Metric, int(time.time() * 1000)
        batch = [metric(name, value, now, step) for step, values in steps for name, value in values.items()]
        self.client.log_batch(self.id, metrics=batch)

    def log_history(self, history: Sequence[Mapping[str, float]]) -> None:
        """Log those epochs that are not logged yet."""
        if new := [(int(entry["epoch"]), entry) for entry in history if entry["epoch"] > self._last_epoch]:
            self.log_metrics(*new)
            self._last_epoch = new[-1][0]

    @_best_effort
    def log_file(self, name: str, data: bytes) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, Path(name).name)
            file.write_bytes(data)
            self.client.log_artifact(self.id, str(file), os.path.dirname(name) or None)

    @_best_effort
    def log_adapter(self, folder: str, register_as: str | None = None) -> None:
        from ray_paprika.tracking.model import log_adapter

        log_adapter(mlflow_library(), self.uri, self.experiment_id, str(self.id), folder, register_as)

    def end(self, status: str) -> None:
        was_lost, self.lost = self.lost, not self._reached  # the store may be back
        self._terminate(status)
        self.lost, self.is_open = self.lost or was_lost, False

    @_best_effort
    def _terminate(self, status: str) -> None:
        self.client.set_terminated(self.id, status)
