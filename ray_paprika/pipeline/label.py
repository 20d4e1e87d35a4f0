"""Matches and graph → every label column, in one Parquet file for each part of the features."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ray_paprika.labels.columns import Labeller
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.pipeline.graph import GraphStage
from ray_paprika.pipeline.match import Matched, MatchStage, segment_nodes
from ray_paprika.pipeline.subtitles import SubtitlesStage
from ray_paprika.readers import shards
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage


class LabelsManifest(BaseModel):
    segments: int
    rows: list[int]  # by shard
    shards: list[str]


class Job(NamedTuple):
    matched: Matched
    spoken: str | None
    path: str


@dataclass(frozen=True, eq=False)
class LabelsStage(Stage[LabelsManifest]):
    name = "labels"
    version = 1
    reads_through = True

    features: FeaturesStage
    graph: GraphStage
    matches: MatchStage
    subtitles: SubtitlesStage | None

    def settings(self) -> dict[str, Any]:
        return {f"labels.{key}": value for key, value in self.config.labels.model_dump().items()}

    def work(self) -> LabelsManifest:
        matched = self.matches.shards()
        spoken = self.subtitles.shard_paths() if self.subtitles else [None] * len(matched)
        # The part is in the name, so that a shard of a pool that has since been cut anew is never taken up.
        names = [f"{number:06d}-{shard.part.fingerprint}.parquet" for number, shard in enumerate(matched)]
        present = {entry.name for entry in storage.walk(self / "shards")}
        for name in present.difference(names):
            storage.delete(self / f"shards/{name}")
        jobs = list(map(Job, matched, spoken, [self / f"shards/{name}" for name in names]))
        done = storage.map_files(storage.is_whole_table, [job.path for job in jobs])
        pending = [job for job, whole in zip(jobs, done, strict=True) if not whole]

        graph, background_score = self.graph.load(), self.config.graph.background_score
        labeller = Labeller(graph, self.config.labels)
        work = functools.partial(_label, labeller, graph.knowledge.node_of_step, background_score)
        run_tasks(self.config, "Labelling", work, pending)
        rows = [int(shard.part.lengths.sum()) for shard in matched]
        return LabelsManifest(segments=sum(rows), rows=rows, shards=names)

    def pooled(self) -> list[str]:
        return self.features.pooled()

    def shard(self, number: int) -> str:
        return self / f"shards/{self.manifest.shards[number]}"

    def training_shards(self) -> list[tuple[int, str, str]]:
        """Rows, features and labels. The features may hold more videos; the others are in one order."""
        parts = enumerate(self.features.parts())
        return [(self.manifest.rows[number], part.path, self.shard(number)) for number, part in parts]

    def of_video(self, video: str) -> list[dict[str, Any]]:
        """A row for each segment; none if the video is not in the corpus."""
        found = self.features.table("video_id", "shard").filter(pc.field("video_id") == video)
        if not len(found):
            return []
        labels = storage.read_table(self.shard(found["shard"][0].as_py()))
        return list(labels.filter(pc.field("video_id") == video).to_pylist())


def _label(labeller: Labeller, node_of_step: np.ndarray, background_score: float | None, job: Job) -> None:
    matches, decoded = job.matched.read("steps"), job.matched.read_decoded()
    count = len(matches)
    labels = labeller(segment_nodes(matches, decoded, node_of_step, background_score), count)
    places = job.matched.part.read(["video_id", "segment"])
    columns = {"video_id": places["video_id"], "segment": places["segment"]}
    columns |= {name: shards.to_list_column(*column, count) for name, column in labels.items()}
    columns["vsm"] = matches["steps"]
    if job.spoken:
        columns["ds"] = storage.read_table(job.spoken)["ds"]
    if decoded is not None:
        columns |= dict(zip(decoded.column_names, decoded.columns, strict=True))
        columns["best_score"] = matches["best_score"]
    storage.write_table(job.path, pa.table(columns), write_statistics=["video_id"])
