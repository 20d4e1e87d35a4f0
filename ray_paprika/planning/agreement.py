"""A plan's mean aBERT-Score against several others, and the same after every possible edit at once.

A match here gains its cosine and the two gaps that it saves. Gaps then cost nothing until the end, so a row
of the alignment table is a running maximum, for all the other plans in one NumPy call.
"""

from collections.abc import Sequence

import numpy as np


class Agreement:
    """A plan is a list of rows of `candidates`. `peers` has each other plan's step vectors."""

    def __init__(self, candidates: np.ndarray, peers: Sequence[np.ndarray], gap: float) -> None:
        self.gap, self.lengths = gap, np.array([len(peer) for peer in peers])
        # (candidate, peer's step, peer). Matching a step past a peer's end gains nothing.
        self.gains = np.zeros((len(candidates), self.lengths.max(), len(peers)), np.float32)
        for number, peer in enumerate(peers):
            self.gains[:, : len(peer), number] = candidates @ peer.T + 2 * gap

    def of(self, plan: list[int]) -> float:
        return float(self._score(_best_sums(self.gains[plan])[-1, -1], len(plan)))

    def after_edits(self, plan: list[int], spans: Sequence[tuple[int, int]]) -> np.ndarray:
        """(spans, candidates + 1): with each candidate in place of `plan[start:stop]`, then with nothing."""
        heads = _best_sums(self.gains[plan])
        tails = _best_sums(self.gains[plan][::-1, ::-1])[::-1, ::-1]
        scores = np.empty((len(spans), len(self.gains) + 1))
        for row, (start, stop) in enumerate(spans):
            length = len(plan) - (stop - start)
            unmatched = (heads[start] + tails[stop]).max(0)
            matched = (self.gains + (heads[start, :-1] + tails[stop, 1:])).max(1)
            scores[row, :-1] = self._score(np.maximum(matched, unmatched), length + 1)
            scores[row, -1] = self._score(unmatched, length)
        return scores

    def _score(self, sums: np.ndarray, length: int) -> np.ndarray:
        scale = np.sqrt((length + 1) * (self.lengths + 1))
        return ((sums - self.gap * (length + self.lengths)) / scale).mean(-1)


def _best_sums(gains: np.ndarray) -> np.ndarray:
    """[i, j, peer]: the most that the plan's first i steps gain against the peer's first j."""
    steps, peer_steps, peers = gains.shape
    table = np.zeros((steps + 1, peer_steps + 1, peers), np.float32)
    for step, above in enumerate(table[:-1]):
        skipped, matched = above[1:], above[:-1] + gains[step]
        table[step + 1, 1:] = np.maximum.accumulate(np.maximum(skipped, matched))
    return table
