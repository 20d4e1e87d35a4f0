"""Where runs are logged. Nothing here imports MLflow, which takes seconds."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from ray_paprika.credentials import without_credentials
from ray_paprika.errors import UserError
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint

URI_CURE = "Give http://host:port, postgresql://user@host/database or sqlite:///path/to/mlflow.db."
SQLITE = "sqlite:///"
SQLITE_OPTIONS = re.compile(r"(\?\w+=[^/]*)?$")


@dataclass(frozen=True)
class Store:
    uri: str = field(repr=False)  # it may hold a password, so it goes to MLflow alone
    file: Path | None = None  # of a SQLite store

    @classmethod
    def of(cls, config: Config) -> Self:
        uri = config.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
        if not uri and storage.is_local(config.output):
            return cls.at(Path(config.output, "mlflow.db"))
        if not uri:  # SQLite cannot live in a bucket. A rerun anywhere rebuilds this file from the output.
            return cls.at(Path.home() / f".cache/ray_paprika/{fingerprint(config.output)}/mlflow.db")
        if uri.startswith(SQLITE):
            path, options = SQLITE_OPTIONS.split(uri.removeprefix(SQLITE), maxsplit=1)[:2]
            return cls.at(Path(resolve_path(unquote(path))), options or "")
        if ("://" not in uri or uri.startswith("file:")) and uri != "databricks":
            raise UserError(f"MLflow cannot log to {uri.rpartition('@')[2]!r}. {URI_CURE}")
        return cls(uri)

    @classmethod
    def at(cls, file: Path, options: str = "") -> Self:
        escaped = str(file).replace("%", "%25").replace("?", "%3F")
        return cls(SQLITE + escaped + options, file)

    @property
    def is_database_server(self) -> bool:
        return self.uri.partition("://")[0].partition("+")[0] in ("postgresql", "mysql", "mssql")

    @property
    def shown(self) -> str:
        return self.uri if self.file else without_credentials(self.uri)

    def describe(self, error: Exception) -> str:
        """An error's text may quote any part of the URI, so beside a password only its kind is told."""
        kind = type(error).__name__
        return f"{kind}: {' '.join(str(error).split())[:300]}" if self.shown == self.uri else kind
