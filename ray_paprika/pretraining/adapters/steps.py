"""The articles' steps as an adapter holds them: their vectors, and what training adds to each."""

from collections.abc import Sequence

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn.functional import normalize

from ray_paprika.graph.knowledge import Knowledge

TABLE_ROWS = 16_384  # further steps share rows, so that an update costs the same for any number
PLACES = 8


def bumps(values: Tensor, last: float, spread: float) -> Tensor:
    """How near each value is to a few marks from 0 to `last`."""
    marks = torch.linspace(0, last, PLACES, device=values.device)
    return torch.exp(-(((values[:, None] - marks) / spread) ** 2))


class Steps(nn.Module):
    vectors: Tensor
    centres: Tensor  # of the articles
    nodes: Tensor
    names: Tensor  # a hash of each step's title and headline
    article: Tensor
    starts: Tensor
    sizes: Tensor

    def __init__(self, width: int, article_sizes: Sequence[int], step_width: int, article_width: int) -> None:
        super().__init__()
        count, sizes = sum(article_sizes), torch.tensor(article_sizes)
        self.register_buffer("vectors", torch.zeros(count, width))
        self.register_buffer("centres", torch.zeros(len(sizes), width))
        self.register_buffer("nodes", torch.zeros(count, dtype=torch.int64))
        self.register_buffer("names", torch.zeros(count, dtype=torch.int64))
        self.register_buffer("article", torch.repeat_interleave(sizes), persistent=False)
        self.register_buffer("starts", sizes.cumsum(0) - sizes, persistent=False)
        self.register_buffer("sizes", sizes, persistent=False)
        self.step_table = nn.Parameter(torch.zeros(min(count, TABLE_ROWS), step_width))
        self.article_table = nn.Parameter(torch.zeros(min(len(sizes), TABLE_ROWS), article_width))
        self.step_meaning = nn.Linear(width, step_width, bias=False)
        self.step_place = nn.Linear(PLACES, step_width)

    @torch.no_grad()
    def fill(self, knowledge: Knowledge) -> None:
        vectors = normalize(torch.tensor(knowledge.embeddings))
        self.vectors.copy_(normalize(vectors - vectors.mean(0)))
        self.centres.copy_(normalize(torch.zeros_like(self.centres).index_add(0, self.article, self.vectors)))
        self.nodes.copy_(torch.tensor(knowledge.node_of_step))
        self.names.copy_(names_of(knowledge))

    @torch.no_grad()
    def learn_from(self, other: "Steps") -> None:
        """Take over what `other` has learnt, for the steps and articles that both have."""
        self.step_meaning.load_state_dict(other.step_meaning.state_dict())
        self.step_place.load_state_dict(other.step_place.state_dict())
        _, ours, theirs = map(torch.tensor, np.intersect1d(self.names, other.names, return_indices=True))
        self.step_table[ours % TABLE_ROWS] = other.step_table[theirs % TABLE_ROWS]
        ours, theirs = self.article[ours], other.article[theirs]
        self.article_table[ours % TABLE_ROWS] = other.article_table[theirs % TABLE_ROWS]

    def step_keys(self, steps: Tensor) -> Tensor:
        """What a query for a step is multiplied by: the step's vector, then its learnt part."""
        vectors, article = self.vectors[steps], self.article[steps]
        places = (steps - self.starts[article] + 0.5) / self.sizes[article]
        learnt = self.step_table.index_select(0, steps % len(self.step_table))
        learnt = learnt + self.step_meaning(4 * vectors) + self.step_place(bumps(places, 1, 0.2))
        return torch.cat([vectors, learnt], 1)

    def article_keys(self, articles: Tensor) -> Tensor:
        learnt = self.article_table.index_select(0, articles % len(self.article_table))
        return torch.cat([self.centres[articles], learnt], 1)

    def steps_of(self, is_chosen: Tensor) -> Tensor:
        """The steps of the articles that are marked."""
        return is_chosen[self.article].nonzero()[:, 0]


def names_of(knowledge: Knowledge) -> Tensor:
    names = zip(knowledge.titles, knowledge.headlines, strict=True)
    return torch.tensor([xxhash.xxh3_64_intdigest(f"{title}\n{step}".encode()) >> 1 for title, step in names])
