"""Plans → a planner, trained under Ray Train."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.planning.judge import RELEVANCE
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import coverage_reward, judge_reward
from ray_paprika.planning.planner import add_lora, prompt_form, save_adapter
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.splits import Splits
from ray_paprika.planning.stages.data import identity
from ray_paprika.planning.stages.scores import open_chat
from ray_paprika.planning.training import STATE, PlannerTraining
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.parallel import own_device
from ray_paprika.runtime.restarts import keep_training
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

SAVE_EVERY_UPDATES = 10


class PlannerManifest(BaseModel):
    model: str
    generic: dict[str, list[str]]
    history: list[dict[str, int | float]]


@dataclass(frozen=True, eq=False)
class PlannerStage(Stage[PlannerManifest]):
    name = "planner"
    version = 1  # covers training.py, loss.py and the layers that LoRA adapts

    splits: Splits
    generic: dict[str, list[str]]

    def settings(self) -> dict[str, Any]:
        settings, judge = self.config.plan.planner, self.config.plan.judge
        return {
            "plans": identity(self.splits.training),
            "generic plans": fingerprint(self.generic),
            "prompt": prompt_form(),
            "plan.planner": settings.model_dump(exclude={"workers", "steering", "drafts"}),
            "plan.judge": [judge.identity, fingerprint(RELEVANCE)]
            if judge and settings.customization
            else None,
            "seed": self.config.seed,
        }

    def work(self) -> PlannerManifest:
        config, settings, plans = self.config, self.config.plan.planner, self.splits.training
        loop = functools.partial(_train, config, plans, self.folder)
        if session.works_in_place() and settings.workers == 1:  # a sweep's trial: spare Ray Train's start-up
            loop(torch.device(own_device()))
        else:
            from ray_paprika.runtime.workers import run_workers

            slots = functools.partial(capacity.worker_slots, config, settings.workers, "plan.planner.workers")
            updates = settings.updates(len(plans))
            with console.polled_progress("Training the planner", updates, lambda: len(_history(self.folder))):
                train = functools.partial(run_workers, loop, folder=self.folder)
                keep_training("Training the planner", train, slots, lambda: _saved_update(self.folder))
        storage.delete(self / STATE)
        return PlannerManifest(model=settings.model, generic=self.generic, history=_history(self.folder))


def _history(folder: str) -> list[dict[str, float]]:
    return storage.read_json(path) if storage.exists(path := f"{folder}/history.json") else []


def _saved_update(folder: str) -> int:
    return len(_history(folder)) // SAVE_EVERY_UPDATES * SAVE_EVERY_UPDATES


def _train(config: Config, plans: list[Plan], folder: str, device: torch.device) -> None:
    settings, judge = config.plan.planner, config.plan.judge
    model = LocalModel(settings.model, str(device))
    add_lora(model, settings.lora_rank, config.seed)
    reward = judge_reward(open_chat(config, judge, str(device))) if judge else coverage_reward
    training = PlannerTraining(model, plans, reward, settings, config.seed)
    if storage.exists(f"{folder}/{STATE}"):
        training.load_state(folder)
    history = _history(folder)[: training.done]
    for figures in training.run():
        history.append(figures)
        if training.rank == 0:
            storage.write_json(f"{folder}/history.json", history)
            if training.done % SAVE_EVERY_UPDATES == 0:
                training.save_state(folder)
    if training.rank == 0:
        save_adapter(model, folder)
