"""A stage's output: `<output>/<stage>/<fingerprint>/`, finished once its manifest is there."""

import functools
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel

from ray_paprika.store import storage
from ray_paprika.store.locks import exclusive

FORMAT_VERSION = 1


def plain(item: Any) -> Any:
    """Settings and stages as JSON values."""
    return item.model_dump(mode="json") if isinstance(item, BaseModel) else item.fingerprint


def fingerprint(value: Any) -> str:
    """A hash of JSON values, settings and stages."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=plain).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Artifact:
    folder: str

    @classmethod
    def of(cls, output: str, stage: str, *recipe: Any) -> Self:
        """The place for a stage's output. `recipe` holds everything that the output depends on."""
        return cls(f"{output}/{stage}/{fingerprint([FORMAT_VERSION, stage, recipe])}")

    @property
    def fingerprint(self) -> str:
        return self.folder.rpartition("/")[2]

    def __truediv__(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @property
    def finished(self) -> bool:
        return storage.exists(self / "manifest.json")

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(storage.read_json(self / "manifest.json"))

    def build(self, make: Callable[[], dict[str, Any]]) -> Self:
        """Run `make` unless the stage is finished. What it returns becomes the manifest."""
        if not self.finished:
            with exclusive(self / ".lock"):
                if not self.finished:
                    self.publish(make())
        return self

    def publish(self, manifest: dict[str, Any]) -> None:
        storage.write_json(self / "manifest.json", {"format": FORMAT_VERSION, **manifest})

    def shard(self, index: int) -> str:
        return self / f"shards/{index:06d}.parquet"

    def missing_shards(self, count: int) -> list[int]:
        present = {entry.name for entry in storage.list_files(self / "shards", missing_ok=True)}
        return [index for index in range(count) if f"{index:06d}.parquet" not in present]
