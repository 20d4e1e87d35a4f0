"""A model's plans for a set of references, written in Ray tasks, and their scores."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.planning.planner import load_planner, prompt_form, write_plan
from ray_paprika.planning.plans import Plan, read_plans, write_plans
from ray_paprika.planning.stages.data import identity
from ray_paprika.planning.stages.scores import score_plans, scoring_settings
from ray_paprika.planning.stages.train import PlannerStage
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.planning import PlanSettings
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage

TASK_PLANS = 24


class PlansManifest(BaseModel):
    plans: int


@dataclass(frozen=True, eq=False)
class PlansStage(Stage[PlansManifest]):
    name = "plan_predictions"
    version = 1  # covers drafting.py, steering.py, consensus.py and the sampling in planner.py

    writer: PlannerStage | Literal["untuned", "generic"]
    references: list[Plan]

    def settings(self) -> dict[str, Any]:
        settings = self.config.plan
        return {
            "writer": self.writer if isinstance(self.writer, str) else "trained",
            "plans": identity(self.references),
            "prompt": prompt_form(),
            "plan.planner": settings.planner.model_dump(
                include={"model", "max_tokens", "steering", "drafts"}
            ),
            "plan.search_encoder": settings.search_encoder,
        }

    def work(self) -> PlansManifest:
        if self.writer == "generic":
            plans = [plan.with_steps(plan.generic) for plan in self.references]
        else:
            plans = self._written()
        write_plans(self / "reference.jsonl", self.references)
        write_plans(self / "predicted.jsonl", plans)
        return PlansManifest(plans=len(plans))

    def _written(self) -> list[Plan]:
        adapter = self.writer.folder if isinstance(self.writer, PlannerStage) else None
        parts = {
            self / f"parts/{start}.jsonl": self.references[start : start + TASK_PLANS]
            for start in range(0, len(self.references), TASK_PLANS)
        }
        pending = [part for part in parts.items() if not storage.exists(part[0])]
        title = f"Planning with the {'trained' if adapter else 'untuned'} model"
        write = functools.partial(_write, self.config.plan, adapter)
        run_tasks(self.config, title, write, pending, gpu_helps=True)
        return [plan for path in parts for plan in read_plans(path)]


class ScoresManifest(BaseModel):
    scores: dict[str, int | float]


@dataclass(frozen=True, eq=False)
class ScoresStage(Stage[ScoresManifest]):
    """Apart from the plans, so that scoring them otherwise does not write them again."""

    name = "plan_scores"
    version = 1  # covers metrics.py, alignment.py, and how the judge's replies are read
    reads_through = True

    plans: PlansStage

    def settings(self) -> dict[str, Any]:
        return scoring_settings(self.config)

    def work(self) -> ScoresManifest:
        predictions = read_plans(self.plans / "predicted.jsonl")
        pairs = list(zip(self.plans.references, predictions, strict=True))
        return ScoresManifest(scores=score_plans(self.config, pairs)[0])


def _write(settings: PlanSettings, adapter: str | None, part: tuple[str, list[Plan]], device: str) -> None:
    path, requests = part
    model = load_planner(settings.planner.model, adapter, device)
    encoder = TextEncoder(settings.search_encoder, device)
    write_plans(path, [write_plan(request, model, settings.planner, encoder) for request in requests])
