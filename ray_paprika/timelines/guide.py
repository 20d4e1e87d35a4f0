"""All that is known about the articles when a video is read: their steps, and whatever has been learnt."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.timelines.choosing import Chooser
from ray_paprika.timelines.evidence import NO_HABITS, Evidence, evidence_of
from ray_paprika.timelines.examples import Examples
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.weights import FITTED

if TYPE_CHECKING:
    from ray_paprika.timelines.trained import Trained


class Guide:
    def __init__(
        self,
        knowledge: Knowledge,
        order: Order | None = None,
        model: "Trained | None" = None,
        examples: Examples | None = None,
    ) -> None:
        self.knowledge, self.model, self.examples = knowledge, model, examples
        self.order = order or Order.of_articles(knowledge)
        self.habits = examples.habits if examples else NO_HABITS
        self.chooser = Chooser(unit_rows(knowledge.embeddings), knowledge.article_bounds, model, examples)

    def steps(self, article: int) -> range:
        return range(*self.knowledge.article_bounds[article : article + 2])

    def title(self, article: int) -> str:
        return self.knowledge.titles[self.steps(article).start]

    def namesakes(self, article: int) -> np.ndarray:
        """The articles of this one's title."""
        tasks = self.knowledge.task_of_step[self.knowledge.article_bounds[:-1]]
        return np.flatnonzero(tasks == tasks[article])

    def named(self, article: int, rank: int | None) -> dict[str, Any]:
        if rank is None:
            return {"step_id": None, "headline": None}
        step = self.steps(article)[rank]
        return {"step_id": step, "headline": self.knowledge.headlines[step]}

    def evidence(self, features: np.ndarray, article: int, whole: bool) -> Evidence:
        steps = self.steps(article)
        embeddings = unit_rows(self.knowledge.embeddings[steps.start : steps.stop])
        examples = self.examples.annotated_of(steps) if self.examples else None
        return evidence_of(features, embeddings, whole, FITTED.cues, examples, self.habits)
