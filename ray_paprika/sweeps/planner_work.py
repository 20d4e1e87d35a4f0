"""The work behind one trial of a sweep over the planner. It is scored on held-out training plans."""

import itertools
from collections.abc import Callable
from operator import itemgetter
from statistics import fmean
from typing import cast

from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.pipeline.pretrain import History
from ray_paprika.planning.stages.data import Material, PlansStage, planner_splits
from ray_paprika.planning.stages.evaluate import ScoresStage, rewritten
from ray_paprika.planning.stages.train import PlannerStage
from ray_paprika.reports.ablation import Scores
from ray_paprika.settings.schema import Config
from ray_paprika.sweeps.trial_work import unfinished

OTHER_COLUMNS = ("a_miou", "keyword_coverage", "repeated_steps", "a_relevance")


class PlannerWork:
    def __init__(self, config: Config) -> None:
        splits = planner_splits(config)
        material = Material(config, splits.known)
        self.workers = config.plan.planner.workers
        self.stage = PlannerStage(config, PlansStage(config, material, splits.training))
        held_out = PlansStage(config, material, splits.held_out)
        self.evaluation = ScoresStage(config, rewritten(held_out, self.stage))
        self.fingerprint = self.evaluation.fingerprint

    @property
    def finished(self) -> bool:
        return self.evaluation.finished

    def missing(self) -> set[str]:
        return unfinished([self.evaluation])

    def run(self, on_history: Callable[[History], None]) -> None:
        self.stage.build()
        on_history(self.history())
        self.evaluation.build()

    def history(self) -> History:
        history, done = [], 0
        for epoch, updates in itertools.groupby(self.stage.manifest.history, itemgetter("epoch")):
            losses = [cast(float, update["cross_entropy"]) for update in updates]
            done += len(losses)
            history.append({"update": done, "epoch": epoch, "cross_entropy": fmean(losses)})
        return history

    def scores(self) -> Scores:
        metrics = self.metrics()
        others = {name: Estimate(metrics[name]) for name in OTHER_COLUMNS if name in metrics}
        return {"validation": Estimate(100 * metrics["abert"]), **others}

    def metrics(self) -> dict[str, float]:
        return self.evaluation.manifest.scores
