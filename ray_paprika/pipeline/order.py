"""Decoded and annotated corpus videos → which steps must come before which."""

from dataclasses import dataclass

from pydantic import BaseModel

from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.match import MatchStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.order import Order


class OrderManifest(BaseModel):
    preconditions: int


@dataclass(frozen=True, eq=False)
class OrderStage(Stage[OrderManifest]):
    name = "order"
    version = 0

    knowledge: KnowledgeStage
    tasks: TasksStage | None
    matches: MatchStage | None

    def work(self) -> OrderManifest:
        order = Order.of_articles(self.knowledge.load())
        order.save(self.folder)
        return OrderManifest(preconditions=order.direct.nnz)

    def load(self) -> Order:
        return Order.load(self.folder, self.knowledge.load())
