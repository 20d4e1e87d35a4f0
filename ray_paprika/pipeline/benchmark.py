"""Annotations and features → a benchmark, from which the downstream tasks take their samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.pipeline.agreement import AgreementStage
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.readers.annotations import Annotations
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage


class BenchmarkManifest(BaseModel):
    videos: int
    videos_without_features: int
    skipped_steps: int
    reordered_videos: int


@dataclass(frozen=True, eq=False)
class Benchmark(Stage[BenchmarkManifest]):
    name = "benchmark"
    version = 2
    reads_through = True
    prerequisites = ("agreement",)

    key: str  # its name under `benchmarks`
    annotations: Annotations
    features: FeaturesStage
    agreement: AgreementStage

    def settings(self) -> dict[str, Any]:
        notes = self.annotations
        videos = {name: [video.task, video.split, video.steps] for name, video in notes.videos.items()}
        return {
            "annotations and their splits": fingerprint([videos, notes.tasks, list(notes.steps.items())]),
            "listed steps": fingerprint(notes.listed_steps),
        }

    def work(self) -> BenchmarkManifest:
        self.stored.write(self.annotations)
        counts = BenchmarkManifest(
            videos=len(self.stored.times),
            videos_without_features=len(self.annotations.videos) - len(self.stored.times),
            skipped_steps=self.annotations.skipped_steps,
            reordered_videos=self.annotations.reordered_videos,
        )
        console.say(
            f"Benchmark {self.key}: {counts.videos:,} videos; skipped {counts.videos_without_features:,} "
            f"without features and {counts.skipped_steps:,} steps with negative or reversed times; "
            f"put the steps of {counts.reordered_videos:,} videos in order"
        )
        return counts

    @cached_property
    def stored(self) -> StoredBenchmark:
        """Readable once the stage is built."""
        return StoredBenchmark(self.folder, self.features.videos)

    def supports(self, task: str) -> bool:
        """Whether the task has samples in every split. The stage must be built."""
        return not self.stored.splits_without_samples(task)
