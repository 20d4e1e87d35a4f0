"""Annotations and features → the samples of the downstream tasks."""

from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.readers.annotations import SPLITS, Annotations
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact


class Benchmark:
    def __init__(self, config: Config, name: str, annotations: Annotations, features: FeaturesStage) -> None:
        settings, selection = config.benchmarks[name], features.selection
        self.name, self.features = name, features
        recipe = settings.model_dump(exclude={"annotations"}), storage.content_hash(settings.annotations)
        self.artifact = Artifact.of(config.output, "benchmark", self.features, recipe)
        self.stored = StoredBenchmark(self.artifact.folder, features.videos)

        def make() -> dict[str, Any]:
            samples = self.stored.write(annotations)
            console.say(
                f"Benchmark {name}: {len(selection.files):,} videos; skipped {selection.left_out:,} without "
                f"features and {annotations.skipped_steps:,} steps with negative or reversed times; "
                f"put the steps of {annotations.reordered_videos:,} videos in order"
            )
            return {
                "videos": self.features.manifest.videos,
                "videos_without_features": selection.left_out,
                "skipped_steps": annotations.skipped_steps,
                "reordered_videos": annotations.reordered_videos,
                "samples": {
                    task: {s: len(found.in_split(s)) for s in SPLITS} for task, found in samples.items()
                },
            }

        self.artifact.build(make)

    @property
    def fingerprint(self) -> str:
        return self.artifact.fingerprint

    def supports(self, task: str) -> bool:
        return all(self.artifact.manifest["samples"][task].values())

    def tasks(self, config: Config) -> list[str]:
        """The tasks to evaluate: those with samples in every split."""
        counts = self.artifact.manifest["samples"]
        tasks = [task for task in dict.fromkeys(config.evaluate.tasks) if self.supports(task)]
        if not tasks:
            raise UserError(
                f"Benchmark {self.name} has a split with no samples: {counts}. "
                "Annotate videos with features for training, validation and test."
            )
        return list(tasks)
