"""Sums over the whole corpus, taken for one slice of the steps and nodes at a time to bound memory."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ray_paprika.graph.matching import Scores
from ray_paprika.graph.ranking import NONE, Ranked, best_per_row


class SparseSum:
    """Adds many small sparse matrices in time proportional to their entries, up to a logarithm."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.stack = [sparse.csr_array(shape, dtype=np.float64)]

    def add(self, term: sparse.csr_array) -> None:
        while self.stack and self.stack[-1].nnz <= 2 * term.nnz:
            term = self.stack.pop() + term
        self.stack.append(term)

    def total(self) -> sparse.csr_array:
        return sum(self.stack[1:], self.stack[0])


def with_decoded(matches: Scores, decoded: np.ndarray, score: float) -> Scores:
    """Where a segment has a decoded step, that stands in for its matches, with this score."""
    kept, replaced = decoded[matches.rows] == NONE, np.flatnonzero(decoded != NONE)
    rows = np.append(matches.rows[kept], replaced)
    steps = np.append(matches.steps[kept], decoded[replaced])
    values = np.append(matches.values[kept], np.full(len(replaced), score))
    order = np.argsort(rows, kind="stable")
    return Scores(rows[order], steps[order], values[order])


def transition_sums(matches: Scores, segment: np.ndarray, steps: int) -> sparse.csr_array:
    """(steps, steps): products of scores in adjacent segments."""
    rows, step_ids, values = matches.rows, matches.steps, matches.values.astype(np.float64)
    goes_on = np.append(segment[1:] == segment[:-1] + 1, False)[rows]
    places = step_ids[goes_on], rows[goes_on] + 1
    before = sparse.csr_array((values[goes_on], places), shape=(steps, len(segment)))
    starts = np.append(0, np.cumsum(np.bincount(rows, minlength=len(segment))))
    return before @ sparse.csr_array((values, step_ids, starts), shape=(len(segment), steps))


def slice_rows(sums: sparse.csr_array, slices: int) -> list[sparse.coo_array]:
    """Matrices of the same shape that add up to this one. Each row is in one of them."""
    found = sums.tocoo()
    order = np.argsort(found.row % slices, kind="stable")
    pieces = np.split(order, np.cumsum(np.bincount(found.row % slices, minlength=slices))[:-1])
    return [sparse.coo_array((found.data[at], (found.row[at], found.col[at])), sums.shape) for at in pieces]


def total(terms: Sequence[sparse.coo_array]) -> sparse.csr_array:
    sums = SparseSum(terms[0].shape)
    for term in terms:
        sums.add(term.copy().tocsr())  # Ray hands over read-only arrays
    return sums.total()


def strong_transitions(totals: sparse.csr_array, minimum: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Source, target and total of the transitions between different steps that pass the minimum."""
    found = totals.tocoo()
    kept = (found.data > minimum) & (found.row != found.col)
    return found.row[kept], found.col[kept], found.data[kept]


def greatest_counts(counts: sparse.csr_array, keep: int) -> Ranked:
    found = counts.tocsr().tocoo()
    return best_per_row(found.row, found.col, found.data, counts.shape[0], keep)


def join_rankings(parts: list[Ranked]) -> Ranked:
    """The best of each row over all parts."""
    ids, scores = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
    rows = np.repeat(np.arange(len(ids)), ids.shape[1])
    return best_per_row(rows, ids.ravel(), scores.ravel(), len(ids), parts[0].ids.shape[1])
