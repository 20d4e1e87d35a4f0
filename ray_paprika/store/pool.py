"""Files that stages share: `<output>/pool/<stage>/<fingerprint>/<key>.parquet`.

The fingerprint covers how the files are made, and a key what one is made from. So a stage over a grown
corpus finds most of its files there already.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint

SUFFIX = ".parquet"


@dataclass(frozen=True)
class Pool:
    folder: str

    @classmethod
    def of(cls, output: str, stage: str, *recipe: Any) -> Self:
        return cls(f"{output}/pool/{stage}/{fingerprint(recipe)}")

    def path(self, key: str) -> str:
        return f"{self.folder}/{key}{SUFFIX}"

    def keys(self) -> list[str]:
        return [entry.name.removesuffix(SUFFIX) for entry in storage.list_files(self.folder, missing_ok=True)]

    def whole(self, keys: Iterable[str]) -> set[str]:
        """Those of the keys whose files are there, and not cut."""
        present = sorted(set(self.keys()).intersection(keys))
        verdicts = storage.map_files(storage.is_whole_table, [self.path(key) for key in present])
        return {key for key, is_whole in zip(present, verdicts, strict=True) if is_whole}
