"""The plans that a planner is compared with and its own, and their scores."""

import functools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from ray_paprika.planning.choosing import NoArticleFits
from ray_paprika.planning.generic import most_typical
from ray_paprika.planning.maker import PlanMaker
from ray_paprika.planning.planner import load_planner, prompt_form, write_drafts
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.stages.data import PlansManifest, PlansStage
from ray_paprika.planning.stages.scores import score_plans, scoring_settings
from ray_paprika.planning.stages.train import PlannerStage
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.planning import PlannerSettings
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage

TASK_PLANS = 24
Drafts = dict[str, list[list[str]]]  # by the request's id


@dataclass(frozen=True, eq=False)
class GenericStage(PlansStage):
    name = "plan_generic"
    version = 2

    def steps_for(self, request: Plan, maker: PlanMaker) -> list[str]:
        try:
            without_keywords = request.model_copy(update={"keywords": []})
            outline = maker.outline(maker.search(without_keywords, without=request.id))
        except NoArticleFits:
            return []
        return most_typical(outline.peers, self.config.plan.score.gap).steps


@dataclass(frozen=True, eq=False)
class DraftsStage(Stage[PlansManifest]):
    """A language model's rewritings of the plans of `starts`, written in Ray tasks."""

    name = "plan_drafts"
    version = 1  # covers drafting.py, steering.py and the sampling in planner.py

    starts: PlansStage
    planner: PlannerStage | None  # None for the untuned model

    def settings(self) -> dict[str, Any]:
        decoding = self.config.plan.planner.model_dump(include={"model", "max_tokens", "steering", "drafts"})
        return {"prompt": prompt_form(), "plan.planner": decoding}

    def work(self) -> PlansManifest:
        requests, parts = self.starts.as_starts(), {}
        for start in range(0, len(requests), TASK_PLANS):
            part = requests[start : start + TASK_PLANS]
            parts[self / f"parts/{start}-{start + len(part)}.json"] = part
        pending = [(path, part) for path, part in parts.items() if not storage.exists(path)]
        adapter = self.planner.folder if self.planner else None
        title = f"Planning with the {'trained' if adapter else 'untuned'} model"
        write = functools.partial(_write, self.config.plan.planner, adapter)
        run_tasks(self.config, title, write, pending, gpu_helps=True)
        drafts: Drafts = {}
        for path in parts:
            drafts |= storage.read_json(path)
        storage.write_json(self / "drafts.json", drafts)
        return PlansManifest(plans=len(drafts))

    @cached_property
    def drafts(self) -> Drafts:
        return storage.read_json(self / "drafts.json")


def _write(settings: PlannerSettings, adapter: str | None, part: tuple[str, list[Plan]], device: str) -> None:
    path, requests = part
    model = load_planner(settings.model, adapter, device)
    storage.write_json(path, {request.id: write_drafts(request, model, settings) for request in requests})


@dataclass(frozen=True, eq=False)
class RewrittenStage(PlansStage):
    name = "plan_predictions"
    version = 2

    written: DraftsStage

    def steps_for(self, request: Plan, maker: PlanMaker) -> list[str]:
        outline = maker.with_drafts(maker.plan(request), self.written.drafts[request.id])
        return [step.text for step in outline.steps]


def rewritten(starts: PlansStage, planner: PlannerStage | None) -> RewrittenStage:
    drafts = DraftsStage(starts.config, starts, planner)
    return RewrittenStage(starts.config, starts.material, starts.references, drafts)


class ScoresManifest(BaseModel):
    scores: dict[str, int | float]


@dataclass(frozen=True, eq=False)
class ScoresStage(Stage[ScoresManifest]):
    """Apart from the plans, so that scoring them otherwise does not write them again."""

    name = "plan_scores"
    version = 2  # covers metrics.py, alignment.py, and how the judge's replies are read
    reads_through = True

    plans: PlansStage

    def settings(self) -> dict[str, Any]:
        return scoring_settings(self.config)

    def work(self) -> ScoresManifest:
        pairs = list(zip(self.plans.references, self.plans.predictions(), strict=True))
        return ScoresManifest(scores=score_plans(self.config, pairs)[0])
