"""The trained and the untrained adapter as stages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from pydantic import BaseModel

from ray_paprika.pipeline.pretrain import History, Pretraining
from ray_paprika.store.artifacts import Artifact
from ray_paprika.store.stage import Stage


class ModelManifest(BaseModel):
    history: History = []
    kept_update: int = 0
    updates: int = 0


@dataclass(frozen=True, eq=False)
class Model(Stage[ModelManifest]):
    name = "pretrain"
    version = 1

    artifact: Artifact
    pretraining: Pretraining | None

    @cached_property
    def fingerprint(self) -> str:
        return self.artifact.fingerprint

    @property
    def finished(self) -> bool:
        return self.artifact.finished

    @cached_property
    def manifest(self) -> ModelManifest:
        history, kept = _numbered(self.artifact.manifest["history"]), self.artifact.manifest["best_epoch"]
        return ModelManifest(
            history=history, kept_update=kept, updates=int(history[-1]["update"]) if history else 0
        )

    def build(self) -> Self:
        return self.train()

    def train(self, on_history: Callable[[History], None] = lambda _: None) -> Self:
        if self.pretraining:
            self.pretraining.run(lambda history: on_history(_numbered(history)))
        return self


def _numbered(history: History) -> History:
    return [entry | {"update": entry["epoch"], "part": entry["epoch"]} for entry in history]


@dataclass(frozen=True, eq=False)
class Untrained(Stage[ModelManifest]):
    name = "untrained"
    version = 1

    like: Artifact  # holds an adapter of the same kind, in `start` if it is ours

    def settings(self) -> dict[str, object]:
        return {"like": self.like, "seed": self.config.seed, "bottleneck": self.config.pretrain.bottleneck}

    def work(self) -> ModelManifest:
        import torch

        from ray_paprika.pretraining.adapter import Adapter

        if self.config.pretrain.checkpoint:
            description = Adapter.load(self.like / "adapter").description
            torch.manual_seed(self.config.seed)
            Adapter(**description).save(self / "adapter")
        else:
            start = Adapter.load(self.like / "start")
            torch.manual_seed(self.config.seed)
            adapter = Adapter(**start.description | {"bottleneck": self.config.pretrain.bottleneck})
            adapter.load_state_dict(dict(start.named_buffers()), strict=False)
            adapter.save(self / "adapter")
        return ModelManifest()
