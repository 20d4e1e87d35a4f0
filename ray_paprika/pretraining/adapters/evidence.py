"""How well each article's steps have matched a video so far.

This cannot learn a video by heart, so it finds the task where a corpus has few videos of each. A large
corpus needs no such help, so only the articles that it shows most are watched, and the cost is bounded.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ray_paprika.pretraining.adapters.steps import Steps

WATCHED_STEPS = 1024
SAMPLE_SEGMENTS = 2048
SHARPNESS = 2
LARGEST_SCORE = 10


class Evidence(nn.Module):
    watched: Tensor  # steps
    spread: Tensor  # of their scores
    articles: Tensor  # that have a watched step
    group: Tensor  # each watched step's place among those
    column: Tensor  # every article's place among those, or else their count

    def __init__(self, article_of_step: Tensor) -> None:
        super().__init__()
        self.article_of_step = article_of_step
        self.register_buffer("watched", torch.arange(min(len(article_of_step), WATCHED_STEPS)))
        self.register_buffer("spread", torch.ones(()))
        self._group()
        self.register_load_state_dict_post_hook(Evidence._group)

    @torch.no_grad()
    def fit(self, steps: Steps, looks: Tensor) -> None:
        looks = looks[:: -(-len(looks) // SAMPLE_SEGMENTS)]
        best = torch.cat([(looks @ some.T).amax(0) for some in steps.vectors.split(4096)])
        coverage = torch.zeros(len(steps.sizes)).index_add(0, steps.article, best) / steps.sizes
        order = coverage[steps.article].argsort(descending=True, stable=True)
        self.watched.copy_(order[: len(self.watched)])
        self.spread.fill_(float((looks @ steps.vectors[self.watched].T).square().mean().sqrt()) or 1)
        self._group()

    def _group(self, *_: object) -> None:
        articles, group = self.article_of_step[self.watched.cpu()].unique(return_inverse=True)
        column = torch.full((int(self.article_of_step[-1]) + 1,), len(articles))
        column[articles] = torch.arange(len(articles))
        for name, value in [("articles", articles), ("group", group), ("column", column)]:
            self.register_buffer(name, value.to(self.watched.device), persistent=False)

    def of_articles(self, evidence: Tensor, articles: Tensor) -> Tensor:
        """The columns of any articles. Those that are not watched get zeros."""
        return pad(evidence, (0, 1)).index_select(1, self.column[articles])

    def scores(self, steps: Steps, looks: Tensor) -> Tensor:
        """(watched steps, segments)."""
        return (steps.vectors[self.watched] @ looks.T).float() / self.spread

    @torch.no_grad()
    def forward(self, steps: Steps, looks: Tensor) -> Tensor:
        odds = (SHARPNESS * self.scores(steps, looks).clamp(-LARGEST_SCORE, LARGEST_SCORE)).exp()
        sums = odds.new_zeros(len(self.articles), odds.shape[1]).index_add(0, self.group, odds)
        fits = (sums.T / steps.sizes[self.articles]).log()
        return fits - fits.mean(1, keepdim=True)
