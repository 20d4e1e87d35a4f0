"""MLflow runs, logged from the driver.

Results live in the output folder and MLflow only shows them. So a store that fails costs a warning,
and the same command logs everything once the store is back.
"""

import functools
import os
import socket
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, cast

import psutil

from ray_paprika import console
from ray_paprika.settings.load import flatten
from ray_paprika.settings.schema import Config
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.tracking.client import artifacts_at, find_experiment, locked, mlflow_library, open_client
from ray_paprika.tracking.location import Store
from ray_paprika.tracking.record import Record

if TYPE_CHECKING:
    from ray_paprika.tracking.model import ModelCard

KEY_TAG, OWNER_TAG, COMPLETE_TAG = "paprika.key", "paprika.owner", "paprika.complete"
DESCRIPTION_TAG = "mlflow.note.content"
LONGEST_PARAMETER, LONGEST_TAG = 500, 5000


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


def _best_effort[Method: Callable[..., None]](method: Method) -> Method:
    @functools.wraps(method)
    def guarded(run: "Run", *arguments: Any, **options: Any) -> None:
        try:
            if not run.lost:
                method(run, *arguments, **options)
        except Exception as error:  # the library of each database and cloud has errors of its own
            run.lost = True
            console.warn(
                f"MLflow at {run.uri} failed ({run.store.describe(error)}). "
                "The work goes on and its results are kept. Run the same command again to log them."
            )

    return cast(Method, guarded)


class Run:
    """One run per name, parameters and `identity`: a repeated command continues it, never doubles it."""

    def __init__(
        self, config: Config, name: str, params: Mapping[str, str], identity: Any, parent: "Run | None" = None
    ) -> None:
        self.config, self.store = config, Store.of(config)
        self.uri = self.store.shown
        self.name, self.params, self.parent = name, params, parent
        self.record: Record = parent.record if parent else Record(self.store.file)
        # Files count by their content, through `identity`, so that a moved project goes on with its runs.
        portable = {
            key: value for key, value in params.items() if not (os.path.isabs(value) or "://" in value)
        }
        self.key: str = fingerprint(
            [config.tracking.experiment, name, portable, identity, parent and parent.key]
        )
        self.client: Any = None
        self.experiment_id: str = ""
        self.id: str | None = None
        self.lost = self.is_open = False
        self.tags: dict[str, str] = {}  # as found when the run was opened
        self._reached, self._last_update = False, -1

    def recall(self, *contents: str) -> bool:
        """Whether the store is known to hold one of these whole, without opening it. If so, sets `id`."""
        known = self.record.runs if self.parent else self.record.read()
        self.id = next((known[content] for content in contents if content in known), None)
        return self.id is not None

    def outputs(self) -> dict[str, str | None]:
        return {"mlflow_uri": self.uri, "mlflow_run": None if self.lost else self.id}

    def open(self) -> Self:
        if not self.is_open:
            self.lost, self.is_open = bool(self.parent and self.parent.lost), True
            self._open()
        return self

    __enter__ = open

    def try_again(self) -> None:
        """For after a long piece of work: a store that was away for a moment of it may be back."""
        if self.lost:
            self.is_open = False
            self.open()

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        self.end("FINISHED" if kind is None else "FAILED" if issubclass(kind, Exception) else "KILLED")

    @_best_effort
    def _open(self) -> None:
        with locked(self.store):  # else two equal commands would open two runs
            if self.parent:
                self.client, self.experiment_id = self.parent.client, self.parent.experiment_id
            else:
                self.record.read()
                self.client = open_client(self.store)
                self.experiment_id = find_experiment(self.client, self.store, self.config)
                close_abandoned_runs(self.client, [self.experiment_id])
            found = self.client.search_runs([self.experiment_id], f"tags.`{KEY_TAG}` = '{self.key}'")
            run = found[0] if found else self._create()
        self.id, self.tags, self._reached = run.info.run_id, run.data.tags, True
        self._artifact_uri = run.info.artifact_uri
        self._last_update = int(run.data.metrics.get("update", -1))
        if COMPLETE_TAG in self.tags:
            self.record.runs[self.tags[COMPLETE_TAG]] = run.info.run_id
        self.client.set_tag(self.id, OWNER_TAG, f"{socket.gethostname()}:{os.getpid()}")
        self.client.update_run(self.id, "RUNNING")
        param = mlflow_library().entities.Param
        new = [param(key, value) for key, value in self.params.items() if key not in run.data.params]
        self.client.log_batch(self.id, params=new)

    def _create(self) -> Any:
        tags = {KEY_TAG: self.key, "mlflow.source.name": "paprika", "mlflow.source.type": "LOCAL"}
        if self.parent:
            tags["mlflow.parentRunId"] = str(self.parent.id)
        return self.client.create_run(self.experiment_id, None, tags, self.name)

    def holds(self, content: str) -> bool:
        return self.tags.get(COMPLETE_TAG) == content

    @_best_effort
    def mark_complete(self, content: str) -> None:
        self.client.set_tag(self.id, COMPLETE_TAG, content)
        self.record.runs[content] = str(self.id)

    @_best_effort
    def set_tag(self, name: str, value: str) -> None:
        self.client.set_tag(self.id, name, value[:LONGEST_TAG])

    def describe(self, markdown: str) -> None:
        self.set_tag(DESCRIPTION_TAG, markdown)

    @_best_effort
    def log_metrics(self, *steps: tuple[int, Mapping[str, float]]) -> None:
        metric, now = mlflow_library().entities.Metric, int(time.time() * 1000)
        batch = [metric(name, value, now, step) for step, values in steps for name, value in values.items()]
        self.client.log_batch(self.id, metrics=batch)

    def log_history(self, history: Sequence[Mapping[str, float]]) -> None:
        """Log those entries that are not logged yet, each at its `update`."""
        if new := [(int(entry["update"]), entry) for entry in history if entry["update"] > self._last_update]:
            self.log_metrics(*new)
            self._last_update = new[-1][0]

    @_best_effort
    def log_file(self, name: str, data: bytes) -> None:
        # The client remembers each run's folder, which would outlive a copy of the project.
        artifacts = artifacts_at(self._artifact_uri, self.store)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, Path(name).name)
            file.write_bytes(data)
            artifacts.log_artifact(str(file), os.path.dirname(name) or None)

    @_best_effort
    def log_adapter(self, card: "ModelCard", register_as: str | None = None) -> None:
        from ray_paprika.tracking.model import log_adapter

        log_adapter(self.store, self.client, str(self.id), card, register_as)

    def end(self, status: str) -> None:
        was_lost, self.lost = self.lost, not self._reached  # the store may be back
        self._terminate(status)
        self.lost, self.is_open = self.lost or was_lost, False

    @_best_effort
    def _terminate(self, status: str) -> None:
        self.client.set_terminated(self.id, status)
        if not self.parent:
            self.record.write()
