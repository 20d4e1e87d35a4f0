"""The one contract of all stored work.

A stage is inert data: a name, a version, its settings, its inputs and a typed manifest. Making one runs
nothing; `build` does. Its folder is `<output>/<name>/<fingerprint>/`. The manifest is written last, and
records the recipe and the size of every file, so that a cut or missing file is made again.
"""

import dataclasses
import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar, get_args

from pydantic import BaseModel

from ray_paprika.errors import UserError
from ray_paprika.store import storage
from ray_paprika.store.artifacts import exclusive, fingerprint, plain

if TYPE_CHECKING:
    from ray_paprika.settings.schema import Config

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
Manifest = TypeVar("Manifest", bound=BaseModel)


@dataclasses.dataclass(frozen=True, eq=False)
class Stage(Generic[Manifest]):
    """A subclass is a frozen dataclass too. Those of its fields that hold stages are its inputs."""

    name: ClassVar[str]
    version: ClassVar[int]  # raise it when a constant or the code changes what the stage stores

    config: "Config"

    def settings(self) -> Mapping[str, Any]:
        """All that shapes the result beside the inputs. Files count by content, never by path."""
        return {}

    def work(self) -> Manifest:
        """Write the stage's files. The inputs are built."""
        raise NotImplementedError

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
        return {
            "stage": self.name,
            "version": self.version,
            "settings": json.loads(json.dumps(self.settings(), default=plain)),
            "inputs": {name: stage.fingerprint for name, stage in self.inputs.items()},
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
        stored = self._stored()
        return stored is not None and stored["files"].items() <= self._sizes().items()

    @cached_property
    def manifest(self) -> Manifest:
        [manifest_type] = get_args(type(self).__orig_bases__[0])  # type: ignore[attr-defined]
        return manifest_type.model_validate(storage.read_json(self / MANIFEST))

    def build(self) -> Self:
        """Do whatever is missing of this stage and of its inputs."""
        if self.finished:
            return self
        for stage in self.inputs.values():
            stage.build()
        with exclusive(self / ".lock"):
            if not self.finished:
                self._discard_damage()
                self._publish(self.work())
        return self

    def _publish(self, manifest: Manifest) -> None:
        record = {"format": FORMAT_VERSION, "recipe": self.recipe, "files": self._sizes()}
        storage.write_json(self / MANIFEST, record | manifest.model_dump(mode="json"))

    def _stored(self) -> dict[str, Any] | None:
        try:
            return dict(storage.read_json(self / MANIFEST))
        except UserError:  # missing or cut
            return None

    def _sizes(self) -> dict[str, int]:
        entries = storage.list_files(self.folder, missing_ok=True)
        return {entry.name: entry.size for entry in entries if entry.name != MANIFEST}

    def _discard_damage(self) -> None:
        """Work that resumes takes the files that it finds for whole."""
        stored, sizes = self._stored(), self._sizes()
        for name, size in stored["files"].items() if stored else ():
            if sizes.get(name) != size:
                storage.delete(self / name)
        storage.delete(self / MANIFEST)
