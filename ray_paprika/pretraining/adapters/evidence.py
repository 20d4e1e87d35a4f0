"""How well each article's steps have matched a video so far.

This cannot learn a video by heart, so it finds the task where a corpus has few videos of each. A large
corpus needs no such help, so only the articles that it shows most are watched, and the cost is bounded.
"""

import torch
from torch import Tensor, nn

from ray_paprika.pretraining.adapters.steps import Steps

WATCHED_STEPS = 1024
SAMPLE_SEGMENTS = 2048
SHARPNESS = 2
LARGEST_SCORE = 10


class Evidence(nn.Module):
    watched: Tensor  # steps
    spread: Tensor  # of their scores

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.register_buffer("watched", torch.arange(min(steps, WATCHED_STEPS)))
        self.register_buffer("spread", torch.ones(()))

    @torch.no_grad()
    def fit(self, steps: Steps, looks: Tensor) -> None:
        looks = looks[:: -(-len(looks) // SAMPLE_SEGMENTS)]
        best = torch.cat([(looks @ some.T).amax(0) for some in steps.vectors.split(4096)])
        coverage = torch.zeros(len(steps.sizes)).index_add(0, steps.article, best) / steps.sizes
        order = coverage[steps.article].argsort(descending=True, stable=True)
        self.watched.copy_(order[: len(self.watched)])
        self.spread.fill_(float((looks @ steps.vectors[self.watched].T).square().mean().sqrt()) or 1)

    def groups(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """The watched articles, and each watched step's place among them."""
        article = steps.article[self.watched]
        is_watched = torch.zeros_like(steps.sizes, dtype=torch.bool).index_fill(0, article, True)
        return is_watched.nonzero()[:, 0], (is_watched.cumsum(0) - 1)[article]

    def scores(self, steps: Steps, looks: Tensor) -> Tensor:
        """(watched steps, segments)."""
        return (steps.vectors[self.watched] @ looks.T).float() / self.spread

    @torch.no_grad()
    def forward(self, steps: Steps, looks: Tensor) -> Tensor:
        articles, group = self.groups(steps)
        odds = (SHARPNESS * self.scores(steps, looks).clamp(-LARGEST_SCORE, LARGEST_SCORE)).exp()
        sums = odds.new_zeros(articles.shape[0], odds.shape[1]).index_add(0, group, odds)
        fits = (sums.T / steps.sizes[articles]).log()
        return fits - fits.mean(1, keepdim=True)
