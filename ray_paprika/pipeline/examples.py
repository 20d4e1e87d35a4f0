"""Annotated and decoded corpus videos → how their steps look."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.pipeline.decode import find_hints
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.match import Matched, MatchStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.examples import Examples, Shown

SAMPLED_SEGMENTS = 200_000  # besides those of annotated videos


class ExamplesManifest(BaseModel):
    steps: int


@dataclass(frozen=True, eq=False)
class ExamplesStage(Stage[ExamplesManifest]):
    name = "examples"
    version = 2

    knowledge: KnowledgeStage
    tasks: TasksStage
    matches: MatchStage

    def work(self) -> ExamplesManifest:
        knowledge = self.knowledge.load()
        examples = Examples.learn(self._videos(knowledge), knowledge)
        examples.save(self.folder)
        return ExamplesManifest(steps=len(examples.steps))

    def _videos(self, knowledge: Knowledge) -> Iterator[Shown]:
        lengths = self.tasks.features.table("segments")["segments"].to_numpy()  # in a random order
        is_wanted = np.cumsum(lengths) - lengths < SAMPLED_SEGMENTS
        is_wanted[list(self.tasks.marks())] = True
        shards = [shard for shard in self.matches.shards() if is_wanted[shard.part.numbers].any()]
        hints = find_hints(knowledge, self.tasks, [shard.part for shard in shards])
        for shard, (_, known) in zip(shards, hints, strict=True):
            for number, shown in zip(shard.part.numbers, _shown_in(shard, known), strict=True):
                if is_wanted[number]:
                    yield shown


def _shown_in(shard: Matched, known: np.ndarray | None) -> Iterator[Shown]:
    ends = np.cumsum(shard.part.lengths)
    annotated = np.full(ends[-1], NONE) if known is None else known
    steps, chances = annotated, np.ones(ends[-1], np.float32)
    if decoded := shard.read_decoded():
        steps, chances = decoded["step"].to_numpy(), decoded["chance"].to_numpy()
    for video, end in zip(shard.part.videos(), ends, strict=True):
        rows = slice(end - len(video.features), end)
        yield Shown(video.features, annotated[rows], steps[rows], chances[rows])
