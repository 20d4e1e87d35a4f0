"""The one contract of all stored work.

A stage is inert data: a name, a version, its settings, its inputs and a typed manifest. Making one runs
nothing; `build` does. Its folder is `<output>/<name>/<fingerprint>/`. The manifest is written last, and
records the recipe and the size of every file, so that a cut or missing file is made again.
"""

import dataclasses
import json
import types
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, get_args

from pydantic import BaseModel

from ray_paprika.errors import UserError
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint, plain
from ray_paprika.store.locks import exclusive

if TYPE_CHECKING:
    from ray_paprika.settings.schema import Config

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


@dataclasses.dataclass(frozen=True, eq=False)
class Stage[Manifest: BaseModel]:
    """A subclass is a frozen dataclass too. Those of its fields that hold stages are its inputs."""

    name: ClassVar[str]
    version: ClassVar[int]  # raise it when a constant or the code changes what the stage stores
    reads_through: ClassVar[bool] = False  # whoever reads this stage reads its inputs too
    prerequisites: ClassVar[tuple[str, ...]] = ()  # inputs that are built first, but shape no result

    config: "Config"

    def settings(self) -> Mapping[str, Any]:
        """All that shapes the result beside the inputs. Files count by content, never by path."""
        return {}

    def work(self) -> Manifest:
        """Write the stage's files. The inputs are built."""
        raise NotImplementedError

    def pooled(self) -> Iterable[str]:
        """The files in pools that belong to the result. The manifest is there."""
        return ()

    @property
    def inputs(self) -> dict[str, "Stage[Any]"]:
        found = {}
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if isinstance(value, Stage):
                found[field.name] = value
            elif isinstance(value, tuple | list):
                found |= {f"{field.name}.{n}": one for n, one in enumerate(value) if isinstance(one, Stage)}
        return found

    @cached_property
    def recipe(self) -> dict[str, Any]:
        inputs = {name: stage for name, stage in self.inputs.items() if name not in self.prerequisites}
        return {
            "stage": self.name,
            "version": self.version,
            "settings": json.loads(json.dumps(self.settings(), default=plain)),
            "inputs": {name: stage.fingerprint for name, stage in inputs.items()},
        }

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.recipe)

    @property
    def folder(self) -> str:
        return f"{self.config.output}/{self.name}/{self.fingerprint}"

    def __truediv__(self, name: str) -> str:
        return f"{self.folder}/{name}"

    @property
    def finished(self) -> bool:
        record = read_record(self.folder)
        return record is not None and not self._damaged(record)

    def damaged(self) -> list[str]:
        """The files of a once finished stage that are missing or cut."""
        record = read_record(self.folder)
        return self._damaged(record) if record else []

    @cached_property
    def manifest(self) -> Manifest:
        [manifest_type] = get_args(types.get_original_bases(type(self))[0])
        return manifest_type.model_validate(storage.read_json(self / MANIFEST))

    def build(self) -> Self:
        """Do whatever is missing of this stage and of its inputs."""
        if "built" in self.__dict__:
            return self
        if self.reads_through or not self.finished:
            for stage in self.inputs.values():
                stage.build()
        if not self.finished:
            with exclusive(self / ".lock"):
                if not self.finished:
                    self._discard_damage()
                    self._publish(self.work())
        self.__dict__["built"] = True
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets the fingerprint along, and need not hash the user's files again."""
        return self.__dict__ | {"fingerprint": self.fingerprint}

    def _publish(self, manifest: Manifest) -> None:
        self.__dict__["manifest"] = manifest
        names = [path.removeprefix(f"{self.config.output}/") for path in self.pooled()]
        record = {
            "format": FORMAT_VERSION,
            "recipe": self.recipe,
            "files": {entry.name: entry.size for entry in storage.walk(self.folder)},
            "pooled": _sizes(self.config.output, names),
        }
        storage.write_json(self / MANIFEST, record | manifest.model_dump(mode="json"))

    def _damaged(self, record: dict[str, Any]) -> list[str]:
        """The paths of the recorded files that are missing or have another size."""
        damaged = []
        for folder, recorded in [(self.folder, record["files"]), (self.config.output, record["pooled"])]:
            sizes = _sizes(folder, recorded)
            damaged += [f"{folder}/{name}" for name, size in recorded.items() if sizes[name] != size]
        return damaged

    def _discard_damage(self) -> None:
        """Work that resumes takes the files that it finds for whole. A pool checks its own."""
        record = read_record(self.folder)
        for path in self._damaged(record | {"pooled": {}}) if record else ():
            storage.delete(path)
        storage.delete(self / MANIFEST)


def read_record(folder: str) -> dict[str, Any] | None:
    """A folder's manifest, unless that is missing, cut or of another format."""
    try:
        record = storage.read_json(f"{folder}/{MANIFEST}")
    except UserError:
        return None
    return {"pooled": {}} | record if isinstance(record, dict) and "recipe" in record else None


def _sizes(folder: str, names: Iterable[str]) -> dict[str, int | None]:
    """The sizes of files inside a folder, with one listing for each folder that holds any."""
    wanted = dict.fromkeys(names)
    for parent in {name[: name.rfind("/") + 1] for name in wanted}:
        for entry in storage.walk(f"{folder}/{parent}".rstrip("/")):
            if parent + entry.name in wanted:
                wanted[parent + entry.name] = entry.size
    return wanted
