"""What an output holds, which of it some settings use, and what they would run."""

from collections.abc import Iterator
from typing import Any

from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.settings.load import flatten
from ray_paprika.settings.schema import Config
from ray_paprika.store import inventory
from ray_paprika.store.extracted import extraction_folder
from ray_paprika.store.inventory import Folder
from ray_paprika.store.stage import Stage

IN_USE, UNUSED, EXTRACTED, MODEL, KEPT = "in use", "unused", "extracted features", "kept model", "kept"
# Folders without a recipe are ours only under these names: work that was interrupted, or of format 1.
STEPS_ON_THE_WAY = {"features", "tasks", "match", "subtitles", "order", "agreement", "benchmark"}
STEPS_ON_THE_WAY |= {"adapter_inputs", "encoded"}  # of format 1 only
RESULTS = {"knowledge", "step_embeddings", "graph", "labels", "pretrain", "untrained", "heads", "evaluate"}


class Survey:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.stages = inventory.with_inputs(Pipeline(config).final_stages())
        self.unfinished = [stage for stage in self.stages if not stage.finished]
        self.folders = inventory.stored_folders(config.output)
        self.wanted = {self._inside(stage.folder) for stage in self.stages}
        used = [folder.record for folder in self.folders if folder.name in self.wanted and folder.record]
        self.pooled = {name for record in used for name in record["pooled"]}
        self.named = [path for path in flatten(config.model_dump()).values() if isinstance(path, str)]

    def use_of(self, folder: Folder) -> str:
        path = f"{self.config.output}/{folder.name}/"
        if folder.name in self.wanted or any(f"{named}/".startswith(path) for named in self.named):
            return IN_USE
        if folder.name == folder.kind or folder.kind.startswith("plan") or folder.kind == "predict":
            return KEPT
        if folder.kind in ("extract", "extracted"):
            return IN_USE if self._is_own_extraction(folder) else EXTRACTED
        if folder.kind.startswith("pool/"):
            return IN_USE if len(self.unused_files(folder)) < len(folder.pool_files) else UNUSED
        if folder.is_registered or (folder.kind in RESULTS and _is_format_1(folder)):
            return MODEL if folder.kind == "pretrain" else KEPT
        if folder.kind == "step_embeddings" and self._is_newest_of_its_model(folder):
            return IN_USE
        return UNUSED if folder.record or folder.kind in STEPS_ON_THE_WAY | RESULTS else KEPT

    def unused_files(self, pool: Folder) -> dict[str, int]:
        """A stage that is yet to run may take up anything in its pools."""
        if any(pool.kind == f"pool/{stage.name}" for stage in self.unfinished):
            return {}
        return {name: size for name, size in pool.pool_files.items() if name not in self.pooled}

    def why(self, stage: Stage[Any]) -> str:
        """Why an unfinished stage would run."""
        if damaged := stage.damaged():
            return f"{self._inside(damaged[0])} is missing or cut"
        if any(folder.name == self._inside(stage.folder) for folder in self.folders):
            return "it was not finished"
        others = [
            folder for folder in self.folders if folder.kind == stage.name and folder.name not in self.wanted
        ]
        changes = [
            inventory.differences(other.record["recipe"], stage.recipe) for other in others if other.record
        ]
        return _fewest(changes) or "it has not run yet"

    def stage_rows(self) -> Iterator[dict[str, Any]]:
        for stage in self.stages:
            would_run = stage in self.unfinished
            why = self.why(stage) if would_run else None
            yield {"stage": stage.name, "folder": stage.folder, "would_run": would_run, "why": why}

    def folder_rows(self) -> Iterator[dict[str, Any]]:
        for folder in self.folders:
            recipe = folder.record["recipe"] if folder.record else None
            ours = [stage.recipe for stage in self.stages if recipe and stage.name == folder.kind]
            changes = [inventory.differences(wanted, recipe) for wanted in ours if recipe]
            yield {
                "stage": folder.kind,
                "folder": f"{self.config.output}/{folder.name}",
                "bytes": folder.size,
                "use": self.use_of(folder),
                "settings": recipe and recipe["settings"],
                "differs": _fewest(changes),
            }

    def _inside(self, path: str) -> str:
        return path.removeprefix(f"{self.config.output}/")

    def _is_own_extraction(self, folder: Folder) -> bool:
        config = self.config
        if folder.kind == "extract":  # it may be of format 1, and not yet taken over
            return any(stage.name == "features" for stage in self.unfinished)
        lengths = {source.segment_seconds for source in (config.corpus, *config.benchmarks.values())}
        own = {extraction_folder(config.output, str(config.encoder_name), seconds) for seconds in lengths}
        return f"{config.output}/{folder.name}" in own

    def _is_newest_of_its_model(self, folder: Folder) -> bool:
        def model(other: Folder) -> Any:
            settings = other.record["recipe"]["settings"] if other.record else {}
            return other.kind, settings.get("model"), settings.get("for_video")

        rivals = [other for other in self.folders if model(other) == model(folder)]
        return bool(folder.record) and folder is max(rivals, key=lambda other: other.modified_ns)


def _fewest(changes: list[list[str]]) -> str:
    """The changes from the nearest of several recipes."""
    nearest: list[str] = min(changes, key=len, default=[])
    return "; ".join(nearest)


def _is_format_1(folder: Folder) -> bool:
    return folder.has_manifest and not folder.record


def status(config: Config) -> dict[str, Any]:
    survey = Survey(config)
    stored = list(survey.folder_rows())
    return {
        "stages": list(survey.stage_rows()),
        "stored": stored,
        "bytes": sum(row["bytes"] for row in stored),
    }
