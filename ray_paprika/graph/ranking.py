"""The one rule behind every ranked label: best score first, ties to the lower id, no id twice."""

from typing import NamedTuple

import numpy as np

NONE = -1


class Ranked(NamedTuple):
    """Rows of ids, best first, padded with NONE (whose score is -inf)."""

    ids: np.ndarray
    scores: np.ndarray

    def cut(self, keep: int) -> "Ranked":
        return Ranked(self.ids[:, :keep], self.scores[:, :keep])


def best_per_row(rows: np.ndarray, ids: np.ndarray, scores: np.ndarray, count: int, keep: int) -> Ranked:
    """The `keep` best ids in each of `count` rows. `rows` ascends. A repeated id has its best score."""
    best = Ranked(np.full((count, keep), NONE, np.int32), np.full((count, keep), -np.inf))
    if not len(rows):
        return best
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    sizes = np.diff(starts, append=len(rows))
    present, ids, scores = rows[starts], ids.astype(np.int32), scores.astype(np.float64)
    for place in range(keep):  # a few linear passes beat one sort
        top = np.maximum.reduceat(scores, starts)
        tied = np.where(scores == np.repeat(top, sizes), ids, np.iinfo(np.int32).max)
        winner = np.minimum.reduceat(tied, starts)
        best.ids[present, place] = np.where(top > -np.inf, winner, NONE)
        best.scores[present, place] = top
        scores = np.where(ids == np.repeat(winner, sizes), -np.inf, scores)
    return best


def best_of_rows(
    table: Ranked,
    rows: np.ndarray,
    keys: np.ndarray,
    count: int,
    keep: int,
    weights: np.ndarray | None = None,
) -> Ranked:
    """For each row, the best entries in the table rows `keys` that belong to it, times their `weights`."""
    ids, scores = table.ids[keys], table.scores[keys]
    if weights is not None:
        # Rounding makes products tie whatever the order of their factors.
        scores = (scores * weights[:, None]).round(12)
    return best_per_row(np.repeat(rows, ids.shape[1]), ids.ravel(), scores.ravel(), count, keep)


def entries(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row number of each id that is not padding, and those ids."""
    real = ids != NONE
    return np.nonzero(real)[0], ids[real]
