"""Plans → a planner, trained under Ray Train."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.planning.judge import RELEVANCE
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import coverage_reward, judge_reward
from ray_paprika.planning.planner import add_lora, prompt_form, save_adapter
from ray_paprika.planning.plans import Plan, write_plans
from ray_paprika.planning.stages.data import PlansStage
from ray_paprika.planning.stages.scores import open_chat
from ray_paprika.planning.stages.trained import KNOWN
from ray_paprika.planning.training import STATE, PlannerTraining
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.cards import own_device
from ray_paprika.runtime.restarts import keep_training
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

SAVE_EVERY_UPDATES = 10
HISTORY = "history.json"


class PlannerManifest(BaseModel):
    model: str
    history: list[dict[str, int | float]]


@dataclass(frozen=True, eq=False)
class PlannerStage(Stage[PlannerManifest]):
    """It learns to rewrite each plan of `starts` into its reference."""

    name = "planner"
    version = 2  # covers training.py, loss.py and the layers that LoRA adapts

    starts: PlansStage

    def settings(self) -> dict[str, Any]:
        settings, judge = self.config.plan.planner, self.config.plan.judge
        is_judged = judge and settings.customization
        return {
            "prompt": prompt_form(),
            "plan.planner": settings.model_dump(exclude={"workers", "steering", "drafts"}),
            "plan.judge": [judge.identity, fingerprint(RELEVANCE)] if judge and is_judged else None,
            "seed": self.config.seed,
        }

    def work(self) -> PlannerManifest:
        config, settings, plans = self.config, self.config.plan.planner, self.starts.as_starts()
        loop = functools.partial(_train, config, plans, self.folder)
        with console.progress("Training the planner", settings.updates(len(plans))) as update:
            if session.works_in_place() and settings.workers == 1:  # spare Ray Train's start-up
                loop(update, torch.device(own_device()))
            else:
                self._on_workers(loop, update)
        known = self.starts.material.known
        write_plans(self / KNOWN, (Plan(id=p.id, objective=p.objective, steps=p.steps) for p in known))
        storage.delete(self / STATE)
        return PlannerManifest(model=settings.model, history=_saved_history(self.folder))

    def _on_workers(self, loop: Callable[..., None], update: Callable[[int], None]) -> None:
        from ray_paprika.runtime import workers

        def report(done: int) -> None:
            workers.report({"done": done})

        config, folder = self.config, self.folder
        slots = functools.partial(
            capacity.worker_slots, config, config.plan.planner.workers, "plan.planner.workers"
        )
        attempt = functools.partial(
            workers.run_workers,
            functools.partial(loop, report),
            folder=folder,
            on_report=lambda told: update(told["done"]),
        )
        keep_training("Training the planner", attempt, slots, lambda: len(_saved_history(folder)))


def _saved_history(folder: str) -> list[dict[str, float]]:
    path = f"{folder}/{HISTORY}"
    return storage.read_json(path) if storage.exists(path) else []


def _train(
    config: Config, plans: list[Plan], folder: str, report: Callable[[int], None], device: torch.device
) -> None:
    settings, judge = config.plan.planner, config.plan.judge
    model = LocalModel(settings.model, str(device))
    add_lora(model, settings.lora_rank, config.seed)
    reward = judge_reward(open_chat(config, judge, str(device))) if judge else coverage_reward
    training = PlannerTraining(model, plans, reward, settings, config.seed)
    if storage.exists(f"{folder}/{STATE}"):
        training.load_state(folder)
    history = _saved_history(folder)[: training.done]
    for figures in training.run():
        history.append(figures)
        is_due = training.done % SAVE_EVERY_UPDATES == 0 or training.done == training.updates
        if training.rank == 0 and is_due:
            storage.write_json(f"{folder}/{HISTORY}", history)
            training.save_state(folder)
        report(training.done)
    if training.rank == 0:
        save_adapter(model, folder)
