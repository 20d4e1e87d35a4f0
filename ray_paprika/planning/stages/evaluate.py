"""A model's plans for a set of references, written in Ray tasks, and their scores."""

import functools
from typing import Any

from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.planning.planner import load_planner, write_plan
from ray_paprika.planning.plans import Plan, read_plans, write_plans
from ray_paprika.planning.stages.data import identity
from ray_paprika.planning.stages.scores import score_plans
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.planning import PlanSettings
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

TASK_PLANS = 24


class Evaluation:
    """`writer` is a trained planner, "untuned" or "generic". Rescoring does not write the plans again."""

    def __init__(self, config: Config, writer: Artifact | str, references: list[Plan]) -> None:
        settings, judge = config.plan.planner, config.plan.judge
        self.config, self.writer, self.references = config, writer, references
        decoding = settings.model, settings.max_tokens, settings.steering, settings.drafts
        self.plans = Artifact.of(
            config.output,
            "plan_predictions",
            writer,
            decoding,
            config.plan.search_encoder,
            identity(references),
        )
        recipe = self.plans, config.plan.score, judge and judge.identity
        self.scores = Artifact.of(config.output, "plan_scores", recipe)

    def run(self) -> dict[str, float]:
        return self.scores.build(self._score).manifest["scores"]

    def _score(self) -> dict[str, Any]:
        predictions = read_plans(self.plans.build(self._predict) / "predicted.jsonl")
        return {"scores": score_plans(self.config, list(zip(self.references, predictions, strict=True)))[0]}

    def _predict(self) -> dict[str, Any]:
        references = self.references
        if self.writer == "generic":
            plans = [plan.with_steps(plan.generic) for plan in references]
        else:
            adapter = self.writer.folder if isinstance(self.writer, Artifact) else None
            write = functools.partial(_write, self.config.plan, adapter)
            parts = {
                self.plans / f"parts/{start}.jsonl": references[start : start + TASK_PLANS]
                for start in range(0, len(references), TASK_PLANS)
            }
            pending = [part for part in parts.items() if not storage.exists(part[0])]
            title = f"Planning with the {'trained' if adapter else 'untuned'} model"
            run_tasks(self.config, title, write, pending, gpu_helps=True)
            plans = [plan for path in parts for plan in read_plans(path)]
        write_plans(self.plans / "reference.jsonl", references)
        write_plans(self.plans / "predicted.jsonl", plans)
        return {}


def _write(settings: PlanSettings, adapter: str | None, part: tuple[str, list[Plan]], device: str) -> None:
    path, requests = part
    model = load_planner(settings.planner.model, adapter, device)
    encoder = TextEncoder(settings.search_encoder, device)
    write_plans(path, [write_plan(request, model, settings.planner, encoder) for request in requests])
