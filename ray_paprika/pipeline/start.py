"""The adapter before any update, and one that was trained elsewhere."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from ray_paprika.errors import UserError
from ray_paprika.hardware import one_torch_thread
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pretraining.batches import WINDOW
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapter import Adapter

SAMPLE_VIDEOS = 256  # no fewer than summary.NONE_FROM, since the sample's size tells a small corpus
SHAPE = {"adapter", "hidden", "bottleneck"}


class AdapterManifest(BaseModel):
    kind: str


@dataclass(frozen=True, eq=False)
class UntrainedStage(Stage[AdapterManifest]):
    """Where training starts, and the control that its result is compared with."""

    name = "untrained"
    version = 3

    knowledge: KnowledgeStage
    features: FeaturesStage | None  # None where nothing is trained

    def settings(self) -> dict[str, Any]:
        settings = self.config.pretrain
        if settings.start_from:
            return {"pretrain.start_from": storage.content_hash(settings.start_from)}
        if settings.checkpoint:
            return {
                "pretrain.checkpoint": storage.content_hash(settings.checkpoint),
                "seed": self.config.seed,
            }
        return {f"pretrain.{key}": getattr(settings, key) for key in sorted(SHAPE)} | {
            "seed": self.config.seed
        }

    @one_torch_thread()
    def work(self) -> AdapterManifest:
        import torch

        from ray_paprika.pretraining.adapter import adapter_class

        settings, knowledge = self.config.pretrain, self.knowledge.load()
        torch.manual_seed(self.config.seed)
        videos = itertools.islice(self.features.videos(), SAMPLE_VIDEOS) if self.features else ()
        sample = [video.features[:WINDOW] for video in videos]
        if settings.checkpoint:
            adapter = given_adapter(settings.checkpoint, self.knowledge).untrained()
        elif settings.start_from:
            adapter = given_adapter(settings.start_from, self.knowledge).for_articles(knowledge, sample)
        else:
            adapter = adapter_class(settings.adapter).create(settings, knowledge, sample)
        adapter.save(self / "adapter")
        return AdapterManifest(kind=adapter.kind)


def given_adapter(path: str, knowledge: KnowledgeStage) -> "Adapter":
    from ray_paprika.pretraining.adapter import Adapter

    adapter, width = Adapter.load(path), knowledge.manifest.width
    if adapter.width != width:
        raise UserError(f"{path} takes features of width {adapter.width}, but yours have width {width}.")
    return adapter
