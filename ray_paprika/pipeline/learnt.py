"""Finding what earlier runs of a config have learnt. Nothing is trained, and no Ray is started."""

import re
from typing import Any, NamedTuple

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.labels.objectives import weighted_columns
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import flatten
from ray_paprika.store import storage
from ray_paprika.store.stage import MANIFEST, read_record

CONTENT_HASH = re.compile(r"[0-9a-f]{64}")


class Learnt(NamedTuple):
    """Folders of finished stages."""

    pretrain: str | None = None
    order: str | None = None
    examples: str | None = None


def find_learnt(pipeline: Pipeline) -> Learnt:
    config = pipeline.config
    imported = pipeline.model.build().folder if config.pretrain.checkpoint else None
    if not pipeline.has_corpus:
        return Learnt(imported, pipeline.order.build().folder if config.corpus.annotations else None)
    # With nothing stored, the corpus need not even be listed.
    kinds = [kind for kind in Learnt._fields if _folders(f"{config.output}/{kind}")]
    if imported:
        kinds.remove("pretrain")
    try:
        found = {kind: _finished(pipeline, kind) for kind in kinds}
    except UserError as error:
        stored = StoredRecipes(pipeline)
        found = {kind: stored.newest(kind) for kind in kinds}
        if any(found.values()):
            console.warn(f"the corpus is not at hand, so what these settings last learnt is used. {error}")
    return Learnt(**{"pretrain": imported} | found)


def _finished(pipeline: Pipeline, kind: str) -> str | None:
    stage = pipeline.model if kind == "pretrain" else getattr(pipeline, kind)
    return stage.folder if stage.finished else None


class StoredRecipes:
    """Without the corpus's files there are no fingerprints, but stored recipes still tell the settings."""

    def __init__(self, pipeline: Pipeline) -> None:
        config, self.output = pipeline.config, pipeline.config.output
        self.knowledge = pipeline.knowledge.fingerprint
        self.settings = flatten(config.model_dump(mode="json"))
        self.settings |= {"pretrain.objectives": weighted_columns(config)}
        self.settings.pop(
            "encoder.name"
        )  # recipes hold it only where it matters, and the knowledge covers it
        self.folders = {
            folder.rpartition("/")[2]: folder for kind in _folders(self.output) for folder in _folders(kind)
        }

    def newest(self, kind: str) -> str | None:
        ours = [folder for folder in _folders(f"{self.output}/{kind}") if self._agrees(folder)]
        return max(ours, key=_finished_at, default=None)

    def _agrees(self, folder: str | None) -> bool:
        record = read_record(folder) if folder else None
        if record is None:
            return False
        recipe = record["recipe"]
        if recipe["stage"] == "knowledge":
            return folder == self.folders.get(self.knowledge)
        if not all(self._is_ours(key, value) for key, value in recipe["settings"].items()):
            return False
        return all(self._agrees(self.folders.get(source)) for source in recipe["inputs"].values())

    def _is_ours(self, key: str, value: Any) -> bool:
        ours = self.settings.get(key, value)
        if isinstance(value, str) and CONTENT_HASH.fullmatch(value):  # of a file, which may be gone too
            return ours is not None
        return ours == value


def _folders(parent: str) -> list[str]:
    return [f"{parent}/{name}" for name in storage.list_folders(parent)]


def _finished_at(folder: str) -> int:
    manifest = storage.describe(f"{folder}/{MANIFEST}")
    return manifest.modified_ns if manifest else 0
