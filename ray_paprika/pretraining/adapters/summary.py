"""What a few dozen videos cannot teach, as a fixed summary of the watched steps' scores.

It has three parts: the look, the greatest score that each step has had so far, and the change in a guess at
the current step that rests on scores alone. It is left out where the corpus is large enough to learn from.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from ray_paprika.pretraining.adapters.memory import Memory

# Chosen on the kitchen data's validation videos. Stored adapters rely on the last two.
FULL_UP_TO, NONE_FROM = 64, 256  # videos
PART_WEIGHTS = 3.0, 1.4, 3.6
SHARPNESS = 0.75  # the weight of a step's own score against what has been seen of its article
MEMORY, OLDEST_AGE = 0.93, 100


def summary_weight(videos: int) -> float:
    return float(np.interp(videos, [FULL_UP_TO, NONE_FROM], [1, 0]))


class Summary(nn.Module):
    gains: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("gains", torch.ones(len(PART_WEIGHTS)))

    def fit(self, parts: Sequence[Tensor]) -> None:
        spreads = torch.cat(list(parts), 1).var(1, correction=0).mean(1).sqrt()
        self.gains.copy_(torch.tensor(PART_WEIGHTS) / spreads.clamp(min=0.1))

    def forward(self, parts: Tensor) -> Tensor:
        return (self.gains[:, None, None] * parts).sum(0)


def summary_parts(look: Tensor, scores: Tensor, article: Tensor, codes: Tensor, memory: Memory) -> Tensor:
    """`scores`, `article` and `codes` are those of the watched steps; articles are numbered among them."""
    seen = memory.greatest("seen", scores)
    sizes = torch.zeros_like(scores[0]).index_add(0, article, torch.ones_like(scores[0]))
    of_article = torch.zeros_like(seen).index_add(1, article, seen / sizes[article])
    guess = normalize((SHARPNESS * scores + of_article[:, article]).softmax(1))
    guess = (guess - guess.mean(1, keepdim=True)) @ codes.roll(3, 1)
    return torch.stack([look, seen @ codes.roll(2, 1), memory.change("guess", guess, MEMORY, OLDEST_AGE)])
