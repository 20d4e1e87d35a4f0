"""What an output holds, and how stored recipes differ from wanted ones."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ray_paprika.store import storage
from ray_paprika.store.stage import MANIFEST, Stage, read_record

FINGERPRINTED = re.compile(r"(pool/)?[^/]+/[0-9a-f]{16}(?=/)")
REGISTERED = "registered.txt"  # in the folder of an adapter that is in MLflow's model registry
HASH = re.compile(r"[0-9a-f]{16,}")


@dataclass
class Folder:
    """A stage's or a pool's folder, or else something at the top of the output."""

    name: str  # its path inside the output
    size: int = 0
    modified_ns: int = 0
    pool_files: dict[str, int] = field(default_factory=dict)  # sizes by path inside the output
    is_registered: bool = False
    has_manifest: bool = False
    record: dict[str, Any] | None = None  # the manifest, if it is of this format

    @property
    def kind(self) -> str:
        """Such as `labels`, `pool/features` or `mlflow.db`."""
        return self.name.rpartition("/")[0] or self.name


def stored_folders(output: str) -> list[Folder]:
    folders: dict[str, Folder] = {}
    for entry in storage.walk(output, hidden=True):
        found = FINGERPRINTED.match(entry.name)
        name = found[0] if found else entry.name.partition("/")[0]
        folder = folders.setdefault(name, Folder(name))
        folder.size += entry.size
        folder.modified_ns = max(folder.modified_ns, entry.modified_ns)
        folder.is_registered |= entry.name == f"{name}/{REGISTERED}"
        if found and found[1] and "/." not in entry.name:
            folder.pool_files[entry.name] = entry.size
        elif found and entry.name == f"{name}/{MANIFEST}":
            folder.has_manifest, folder.record = True, read_record(f"{output}/{name}")
    return [folders[name] for name in sorted(folders)]


def with_inputs(stages: Iterable[Stage[Any]]) -> list[Stage[Any]]:
    """Each once, and after its inputs."""
    found: dict[str, Stage[Any]] = {}

    def visit(stage: Stage[Any]) -> None:
        if stage.folder not in found:
            for source in stage.inputs.values():
                visit(source)
            found[stage.folder] = stage

    for stage in stages:
        visit(stage)
    return list(found.values())


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """What changes from one recipe to another, in words."""
    changes = ["the code has changed"] if old["version"] != new["version"] else []
    before, after = _flat(old["settings"]), _flat(new["settings"])
    for key in sorted(before.keys() | after.keys()):
        values = before.get(key), after.get(key)
        if values[0] != values[1]:
            is_hash = any(HASH.fullmatch(str(value)) for value in values)
            changes.append(f"{key} changed" if is_hash else f"{key}: {values[0]} → {values[1]}")
    inputs = old["inputs"].keys() | new["inputs"].keys()
    changed = {
        name.partition(".")[0] for name in inputs if old["inputs"].get(name) != new["inputs"].get(name)
    }
    return changes + [f"{name.replace('_', ' ')} changed" for name in sorted(changed)]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
