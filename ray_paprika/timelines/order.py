"""Which steps of an article must come before which. A rank is a step's place in its article, from 0."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, maximum_bipartite_matching

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.store import storage


@dataclass(frozen=True)
class Order:
    bounds: np.ndarray  # article `a` has the steps from `bounds[a]` up to `bounds[a + 1]`
    direct: sparse.csr_array  # (steps, steps): the preconditions that no others imply

    @classmethod
    def of_articles(cls, knowledge: Knowledge) -> Self:
        """With nothing learnt, every step needs the one that is written before it."""
        return cls.of_learnt(knowledge.article_bounds, {})

    @classmethod
    def of_learnt(cls, bounds: np.ndarray, learnt: Mapping[int, np.ndarray]) -> Self:
        """`learnt` has some articles' direct preconditions as (pairs, 2) ranks. The rest stay as written."""
        pairs = []
        for article, (first, last) in enumerate(itertools.pairwise(bounds)):
            ranks = np.arange(last - first)
            pairs.append(first + learnt.get(article, np.stack([ranks[:-1], ranks[1:]], 1)))
        return cls._of_pairs(bounds, *np.concatenate(pairs).T)

    @classmethod
    def _of_pairs(cls, bounds: np.ndarray, before: np.ndarray, after: np.ndarray) -> Self:
        shape = (bounds[-1], bounds[-1])
        return cls(bounds, sparse.csr_array((np.ones(len(before), bool), (before, after)), shape))

    def preconditions(self, article: int) -> np.ndarray:
        """(ranks, ranks): whether the row's step must come before the column's, directly or not."""
        steps = slice(*self.bounds[article : article + 2])
        distances = dijkstra(self.direct[steps, steps])
        return (distances > 0) & np.isfinite(distances)

    def violations(self, article: int, performed: Iterable[int]) -> dict[int, int]:
        """The fewest steps without which the rest are in order, each with the step that it clashes with.

        That is a precondition of a step that came too early. For a step that came too late, it is the first
        step that needed it. A repeated step counts where it first occurs; a skipped one breaks nothing.
        """
        ranks = np.array(list(dict.fromkeys(performed)), np.intp)
        # [a, b]: the a-th step performed was needed by the b-th, but came after it.
        late = np.tril(self.preconditions(article)[np.ix_(ranks, ranks)])
        kept = _largest_without_clash(late.T)
        broken = {}
        for blamed in np.flatnonzero(~kept):
            awaited = np.flatnonzero(late[:, blamed] & kept)
            other = awaited[-1] if len(awaited) else np.flatnonzero(late[blamed] & kept)[0]
            broken[int(ranks[blamed])] = int(ranks[other])
        return broken

    def may_come_next(self, article: int, done: Iterable[int]) -> list[int]:
        """The steps that wait for nothing. One that a done step needed counts as skipped, not as awaited."""
        before = self.preconditions(article)
        past = np.isin(np.arange(len(before)), list(done))
        past |= before[:, past].any(1)
        waits = before[~past].any(0)
        return np.flatnonzero(~past & ~waits).tolist()

    def save(self, folder: str) -> None:
        before, after = self.direct.nonzero()
        storage.write_table(f"{folder}/order.parquet", pa.table({"before": before, "after": after}))

    @classmethod
    def load(cls, folder: str, knowledge: Knowledge) -> Self:
        pairs = storage.read_table(f"{folder}/order.parquet")
        return cls._of_pairs(knowledge.article_bounds, pairs["before"].to_numpy(), pairs["after"].to_numpy())


def closure(before: np.ndarray) -> np.ndarray:
    """With all that follows from these preconditions. The last two axes are the steps."""
    paths = before.astype(np.float32)
    for _ in range((before.shape[-1] - 1).bit_length()):
        paths = np.minimum(paths + paths @ paths, 1)
    return paths > 0


def reduction(closed: np.ndarray) -> np.ndarray:
    """Without the preconditions that follow from others."""
    paths = closed.astype(np.float32)
    return closed & (paths @ paths == 0)


def _largest_without_clash(clash: np.ndarray) -> np.ndarray:
    """Clashes are transitive, so this is a largest antichain, which König's theorem reads off a matching.

    Of several, it is the one that keeps the preconditions and blames the steps that did not wait.
    """
    column_of_row = maximum_bipartite_matching(sparse.csr_array(clash), perm_type="column")
    matched = column_of_row >= 0
    rows = ~matched
    while True:
        columns = clash[rows].any(0)
        reached = rows | (matched & columns[column_of_row])
        if (reached == rows).all():
            return rows & ~columns
        rows = reached
