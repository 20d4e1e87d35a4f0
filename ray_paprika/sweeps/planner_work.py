"""The work behind one trial of a sweep over the planner. It is scored on held-out training plans."""

import itertools
from collections.abc import Callable
from statistics import fmean

from ray_paprika.pipeline.pretrain import History
from ray_paprika.planning.stages.data import planner_data
from ray_paprika.planning.stages.evaluate import PlansStage, ScoresStage
from ray_paprika.planning.stages.train import PlannerStage
from ray_paprika.settings.schema import Config


class PlannerWork:
    def __init__(self, config: Config) -> None:
        self.stage, self.workers = PlannerStage(config, *planner_data(config)), config.plan.planner.workers
        self.evaluation = ScoresStage(config, PlansStage(config, self.stage, self.stage.splits.held_out))
        self.fingerprint = self.evaluation.fingerprint

    @property
    def finished(self) -> bool:
        return self.evaluation.finished

    def run(self, on_history: Callable[[History], None]) -> None:
        self.stage.build()
        on_history(self.history())
        self.evaluation.build()

    def history(self) -> History:
        epochs = itertools.groupby(self.stage.manifest.history, lambda update: update["epoch"])
        return [
            {"epoch": n, "cross_entropy": fmean(u["cross_entropy"] for u in updates)} for n, updates in epochs
        ]

    def scores(self) -> dict[str, float]:
        metrics = self.metrics()
        others: dict[str, float] = {
            name: metrics[name] for name in ("a_miou", "keyword_coverage", "a_relevance") if name in metrics
        }
        return {"validation": 100 * metrics["abert"], **others}

    def metrics(self) -> dict[str, float]:
        return self.evaluation.manifest.scores


def prepare_planner(config: Config) -> PlannerWork:
    return PlannerWork(config)
