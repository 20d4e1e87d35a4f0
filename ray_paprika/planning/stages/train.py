"""Plans → a planner, trained under Ray Train."""

import functools
from typing import Any

import torch

from ray_paprika import console
from ray_paprika.planning.local_model import LocalModel
from ray_paprika.planning.loss import coverage_reward, judge_reward
from ray_paprika.planning.planner import add_lora, save_adapter
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.stages.data import identity, planner_data
from ray_paprika.planning.stages.scores import open_chat
from ray_paprika.planning.training import STATE, PlannerTraining
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.parallel import own_device
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

SAVE_EVERY_UPDATES = 10


class PlannerStage:
    def __init__(self, config: Config) -> None:
        settings, judge = config.plan.planner, config.plan.judge
        self.config = config
        self.splits, self.generic = planner_data(config)
        reward = judge.identity if judge and settings.customization else None
        learning = settings.model_dump(exclude={"workers", "steering", "drafts"})
        recipe = identity(self.splits.training), self.generic, learning, reward, config.seed
        self.artifact = Artifact.of(config.output, "planner", recipe)

    def run(self) -> Artifact:
        return self.artifact.build(self._make)

    def _make(self) -> dict[str, Any]:
        config, settings, plans = self.config, self.config.plan.planner, self.splits.training
        loop = functools.partial(_train, config, plans, self.artifact)
        if session.in_worker and settings.workers == 1:  # a sweep's trial: spare Ray Train's start-up
            loop(torch.device(own_device()))
        else:
            from ray_paprika.runtime.workers import run_workers

            slots = capacity.worker_slots(config, settings.workers, "plan.planner.workers")
            updates = settings.updates(len(plans))
            with console.polled_progress(
                "Training the planner", updates, lambda: len(_history(self.artifact))
            ):
                run_workers(loop, slots, self.artifact.folder)
        storage.delete(self.artifact / STATE)
        return {"model": settings.model, "generic": self.generic, "history": _history(self.artifact)}


def _history(artifact: Artifact) -> list[dict[str, float]]:
    return storage.read_json(path) if storage.exists(path := artifact / "history.json") else []


def _train(config: Config, plans: list[Plan], artifact: Artifact, device: torch.device) -> None:
    settings, judge = config.plan.planner, config.plan.judge
    model = LocalModel(settings.model, str(device))
    add_lora(model, settings.lora_rank, config.seed)
    reward = judge_reward(open_chat(config, judge, str(device))) if judge else coverage_reward
    training = PlannerTraining(model, plans, reward, settings, config.seed)
    if storage.exists(artifact / STATE):
        training.load_state(artifact.folder)
    history = _history(artifact)[: training.done]
    for figures in training.run():
        history.append(figures)
        if training.rank == 0:
            storage.write_json(artifact / "history.json", history)
            if training.done % SAVE_EVERY_UPDATES == 0:
                training.save_state(artifact.folder)
    if training.rank == 0:
        save_adapter(model, artifact.folder)
