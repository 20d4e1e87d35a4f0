"""The paper's adapter, a bottleneck MLP, and two that add it to something fixed."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pretraining.adapter import Adapter, spread_of
from ray_paprika.pretraining.adapters.context import CausalContext
from ray_paprika.settings.schema import Pretrain


class BottleneckAdapter(Adapter):
    reads_the_past = False
    replayable = True

    def __init__(self, kind: str, width: int, bottleneck: int, article_sizes: Sequence[int] = ()) -> None:
        super().__init__(kind, width, bottleneck=bottleneck, article_sizes=list(article_sizes))
        self.adapter = nn.Sequential(nn.Linear(width, bottleneck), nn.ReLU(), nn.Linear(bottleneck, width))

    @classmethod
    def create(cls, settings: Pretrain, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        return cls(settings.adapter, knowledge.embeddings.shape[1], settings.bottleneck)

    def forward(self, features: Tensor) -> Tensor:
        return self.adapter(features)

    def for_heads(self, features: Tensor, positions: Tensor) -> Tensor:
        return self(features)


class ResidualAdapter(BottleneckAdapter):
    """Starts as the identity."""

    mean: Tensor
    spread: Tensor

    def __init__(self, kind: str, width: int, bottleneck: int, article_sizes: Sequence[int] = ()) -> None:
        super().__init__(kind, width, bottleneck, article_sizes)
        for parameter in self.adapter[-1].parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    @classmethod
    def create(cls, settings: Pretrain, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        return super().create(settings, knowledge, videos).fitted_to(videos)

    def fitted_to(self, videos: Sequence[np.ndarray]) -> Self:
        rows = np.concatenate([self.encode(video) for video in videos])
        self.mean.copy_(torch.from_numpy(rows.mean(0)))
        self.spread.copy_(torch.from_numpy(spread_of(rows)))
        return self

    def forward(self, features: Tensor) -> Tensor:
        return features + self.spread * self.adapter((features - self.mean) / self.spread)

    def for_heads(self, features: Tensor, positions: Tensor) -> Tensor:
        return (self(features) - self.mean) / self.spread


class ContextAdapter(ResidualAdapter):
    """The residual on top of a fixed summary of what the video has shown so far."""

    reads_the_past = True
    replayable = False

    def __init__(self, kind: str, width: int, bottleneck: int, article_sizes: Sequence[int]) -> None:
        super().__init__(kind, width, bottleneck, article_sizes)
        self.context = CausalContext(width, article_sizes)

    @classmethod
    def create(cls, settings: Pretrain, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        sizes = np.diff(knowledge.article_bounds).tolist()
        adapter = cls(settings.adapter, knowledge.embeddings.shape[1], settings.bottleneck, sizes)
        adapter.context.fit(knowledge.embeddings, videos)
        return adapter.fitted_to(videos)

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(self.context(features))

    def for_heads(self, features: Tensor, positions: Tensor) -> Tensor:
        return (Adapter.for_heads(self, features, positions) - self.mean) / self.spread
