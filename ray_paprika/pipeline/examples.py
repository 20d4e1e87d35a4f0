"""Annotated corpus videos → how their steps look. Needs no Ray."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import article_with_steps, articles_of_tasks, known_steps
from ray_paprika.pipeline.decode import Marked, require_known_names
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.examples import Examples

PLAIN_VIDEOS = 256  # without annotations; they show how videos vary


class ExamplesManifest(BaseModel):
    steps: int


@dataclass(frozen=True, eq=False)
class ExamplesStage(Stage[ExamplesManifest]):
    name = "examples"
    version = 1

    knowledge: KnowledgeStage
    tasks: TasksStage

    def work(self) -> ExamplesManifest:
        examples = Examples.learn(self._videos(), self.knowledge.manifest.width)
        examples.save(self.folder)
        return ExamplesManifest(steps=len(examples.steps))

    def _videos(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        knowledge, true_steps, names = (
            self.knowledge.load(),
            self.tasks.true_steps(),
            self.tasks.manifest.names,
        )
        tasks = [names[task] for task in self.tasks.task_of_video()[list(true_steps)]]
        task_of = dict(zip(true_steps, tasks, strict=True))
        article_of = dict(zip(true_steps, articles_of_tasks(knowledge, tasks).tolist(), strict=True))
        plain = 0
        for part in self.tasks.features.build().parts():
            if plain >= PLAIN_VIDEOS and true_steps.keys().isdisjoint(part.numbers.tolist()):
                continue
            for number, video in zip(part.numbers.tolist(), part.videos(), strict=True):
                if number in true_steps:
                    marked = Marked(video.id, task_of[number], article_of[number], true_steps[number])
                    require_known_names(self.config, knowledge, [marked])
                    article = article_with_steps(knowledge, marked.article, marked.steps)
                    yield video.features, known_steps(knowledge, article, marked.steps, video.times)
                elif plain < PLAIN_VIDEOS:
                    plain += 1
                    yield video.features, np.full(len(video.features), NONE)
