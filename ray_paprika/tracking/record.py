"""A note beside a SQLite store of the runs that it holds whole, so that a rerun need not import MLflow.

The note is void once anything else has changed the store: a run may have been deleted, or the folder moved.
"""

import json
from pathlib import Path
from typing import Any

from ray_paprika.store import storage


class Record:
    def __init__(self, store: Path | None) -> None:
        self.store = store
        self.runs: dict[str, str] = {}  # content → the run that holds it

    def read(self) -> dict[str, str]:
        self.runs = {}
        if self.store:
            try:
                note = json.loads(Path(self._path).read_bytes())
                self.runs = note["runs"] if note["store"] == _stamp(self.store) else {}
            except (OSError, ValueError):  # missing or cut
                pass
        return self.runs

    def write(self) -> None:
        if self.store and self.store.exists():
            storage.write_json(self._path, {"store": _stamp(self.store), "runs": self.runs})

    @property
    def _path(self) -> str:
        return f"{self.store}.runs.json"


def _stamp(store: Path) -> list[Any]:
    status = store.stat()
    return [str(store), status.st_size, status.st_mtime_ns]
