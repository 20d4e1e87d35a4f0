"""The downstream models. Each takes padded (batch, segments, width) features and their lengths.

Segments past the end of the table of positions carry no position.
"""

import math

import torch
from torch import Tensor, nn

from ray_paprika.pretraining.answer_heads import mlp


class PoolingHead(nn.Module):
    """A classifier on the mean of the real segments."""

    def __init__(self, width: int, positions: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(positions, width))
        self.classifier = mlp([width, hidden, classes])

    def forward(self, means: Tensor, lengths: Tensor) -> Tensor:
        """Takes each sequence's mean, which training does not change, in place of its segments."""
        real = torch.arange(len(self.positions), device=lengths.device) < lengths[:, None]
        return self.classifier(means + (real / lengths[:, None]) @ self.positions)


class PlanHead(nn.Module):
    """A classifier for each step of a plan, on the first and the last segment."""

    def __init__(self, width: int, positions: int, hidden: int, classes: int, horizon: int) -> None:
        super().__init__()
        self.horizon = horizon
        self.classifier = mlp([2 * width, hidden, classes * horizon])

    def forward(self, segments: Tensor, lengths: Tensor) -> Tensor:
        """(batch, classes, horizon). Padding repeats a sample's last segment."""
        return self.classifier(segments[:, [0, -1]].flatten(1)).unflatten(1, (-1, self.horizon))


class TransformerHead(nn.Module):
    """One encoder layer, read at a CLS token.

    Only that token's output is needed and its query is constant. So the query is folded into the key
    weights, segments are pooled before the value projection, and the feed-forward runs on one token.
    """

    def __init__(
        self, width: int, positions: int, hidden: int, classes: int, heads: int = 8, feedforward: int = 1024
    ) -> None:
        super().__init__()
        self.heads = math.gcd(width, heads)
        self.positions = nn.Parameter(torch.zeros(positions, width))
        self.cls = nn.Parameter(0.02 * torch.randn(width))
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key = nn.Linear(width, width, bias=False)  # a key bias cancels in the softmax
        self.value = nn.Linear(width, width)
        for projection in (self.query, self.key, self.value):  # as nn.MultiheadAttention starts
            nn.init.uniform_(projection.weight, -((1.5 / width) ** 0.5), (1.5 / width) ** 0.5)
        for projection in (self.query, self.value, self.output):
            nn.init.zeros_(projection.bias)
        self.feedforward = mlp([width, feedforward, width])
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.classifier = mlp([width, hidden, classes])

    def forward(self, segments: Tensor, lengths: Tensor) -> Tensor:
        batch, length, width = segments.shape
        size = width // self.heads
        query = self.query(self.cls).view(self.heads, 1, size) / size**0.5
        probe = (query @ self.key.weight.view(self.heads, size, width))[:, 0]  # (heads, width)

        # CLS and positions are the same for every sequence, so they never join the big tensor.
        shared = torch.cat([self.cls[None], self.positions[:length]])
        shared_scores = nn.functional.pad(probe @ shared.T, (0, length + 1 - len(shared)))
        scores = nn.functional.pad(segments @ probe.T, (0, 0, 1, 0)).mT + shared_scores
        padding = torch.arange(length + 1, device=lengths.device) > lengths[:, None]
        attention = scores.masked_fill(padding[:, None], -torch.inf).softmax(-1)
        pooled = attention[..., 1:] @ segments  # (batch, heads, width)
        pooled = pooled + attention[..., : len(shared)] @ shared

        values = self.value.weight.view(self.heads, size, width) @ pooled.permute(1, 2, 0)
        token = self.first_norm(self.cls + self.output(values.reshape(width, batch).T + self.value.bias))
        return self.classifier(self.second_norm(token + self.feedforward(token)))
