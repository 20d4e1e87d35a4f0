"""Scoring segments against all steps while keeping only the few scores that matter.

The dense product is read once, to take the maximum of each group of steps. Only groups that can hold a
best step or a score over the threshold are opened. Their candidates are then scored again one by one, so
the result does not depend on the block size, the BLAS or the dense product's precision. A GPU scores its
candidates itself, so its scores may differ from a CPU's in the last bit.
"""

from typing import Any, NamedTuple

import numpy as np

from ray_paprika import limits
from ray_paprika.graph.ranking import Ranked, best_per_row

GROUP = 32
BLOCK_SCORES = 1 << 24
CARD_BLOCK_SCORES = 1 << 26
RESCORE_ROWS, CARD_RESCORE_ROWS = 256, 16_384  # the first is small enough to stay in cache
ROUNDING = 2e-5  # bounds a float32 dot product's error, relative to the two lengths
BF16_ROUNDING = 2**-8


class Scores(NamedTuple):
    """Some scores of a (segments, steps) matrix, by ascending segment."""

    rows: np.ndarray
    steps: np.ndarray
    values: np.ndarray


class Matches(NamedTuple):
    nodes: Ranked
    steps: Ranked
    over_threshold: Scores


class Matcher:
    def __init__(
        self,
        embeddings: np.ndarray,
        node_of_step: np.ndarray,
        block: int = 1024,
        device: str = "cpu",
        bf16: bool = False,
    ) -> None:
        self.embeddings, self.node_of_step, self.device = embeddings, node_of_step, device
        self.bf16, self.longest = bf16, _lengths(embeddings).max()
        # Each node's first step leads, so that different leading groups hold different nodes.
        self.leaders = np.unique(node_of_step, return_index=True)[1]
        self.group = int(np.clip(len(self.leaders) // 16, 1, GROUP))
        self.leading_groups = len(self.leaders) // self.group
        others = np.setdiff1d(np.arange(len(embeddings)), self.leaders)
        self.step_of_column = np.concatenate([self.leaders, others])
        self.on_card = device != "cpu"
        self.block = max(
            1, min(block, (CARD_BLOCK_SCORES if self.on_card else BLOCK_SCORES) // len(embeddings))
        )
        self.xp: Any = np if device == "cpu" and not bf16 else __import__("torch")
        # What all steps share changes no ranking, so precision is not spent on it.
        self.centre = embeddings.mean(0)
        centred = embeddings[self.step_of_column] - self.centre
        self.columns, moved = self._rounded(centred)
        self.longest_column, self.column_moved = (_lengths(centred) + moved).max(), moved.max()
        self.padded = -(-len(embeddings) // self.group) * self.group
        self.buffer = self.xp.empty(self.padded * self.block, dtype=self.columns.dtype, device=device)
        if self.on_card:
            self.exact_columns = self._to_device(embeddings[self.step_of_column])

    def match(self, features: np.ndarray, nodes: int, steps: int, threshold: float = np.inf) -> Matches:
        """Each segment's best nodes and steps, and all its scores over the threshold."""
        blocks = []
        for start in range(0, len(features), self.block):
            found = self._candidates(features[start : start + self.block], max(nodes, steps), threshold)
            blocks.append(found._replace(rows=found.rows + start))
        empty = Scores(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32))
        rows, step_ids, values = (np.concatenate(parts) for parts in zip(empty, *blocks, strict=True))
        over = values > threshold
        return Matches(
            best_per_row(rows, self.node_of_step[step_ids], values, len(features), nodes),
            best_per_row(rows, step_ids, values, len(features), steps),
            Scores(rows[over], step_ids[over], values[over]),
        )

    def _candidates(self, features: np.ndarray, keep: int, threshold: float) -> Scores:
        xp, count = self.xp, len(features)
        scores = self.buffer[: self.padded * count].reshape(self.padded, count)
        rounded, moved = self._rounded(features)
        xp.matmul(self.columns, rounded.T, out=scores[: len(self.columns)])
        scores[len(self.columns) :] = -np.inf
        grouped = scores.reshape(-1, self.group, count)
        group_best = xp.amax(grouped, 1)

        lengths = _lengths(features)
        wanted = np.minimum(self._floor(group_best, keep), threshold - features @ self.centre)
        # Rounding can raise the floor and lower a candidate, so each error counts twice.
        cutoff = wanted - 2 * (
            moved * self.longest_column + lengths * (self.column_moved + ROUNDING * self.longest)
        )
        if self.bf16:  # the products are rounded too
            cutoff -= 1.5 * BF16_ROUNDING * (np.abs(wanted) + np.abs(cutoff))
        cutoff = self._to_device(cutoff.astype(np.float32))
        rows, groups = xp.where((group_best > cutoff).T)
        opened, members = xp.where(grouped[groups, :, rows] > cutoff[rows][:, None])
        rows, columns = rows[opened], groups[opened] * self.group + members
        values = self._scored_on_card(rounded, rows, columns) if self.on_card else None
        rows, steps = self._to_host(rows), self.step_of_column[self._to_host(columns)]
        found = Scores(rows, steps, self._scored_on_host(features, rows, steps) if values is None else values)
        rows, steps, values = self._with_blank_rows(found, lengths == 0, keep)
        most = int(np.bincount(rows[values > threshold], minlength=1).max())
        cure = "Raise graph.match_threshold, or look for features of unusual length."
        limits.refuse_above(limits.MATCHES_PER_SEGMENT, most, "steps over the threshold", "A segment", cure)
        return Scores(rows, steps, values)

    def _floor(self, group_best: Any, keep: int) -> np.ndarray:
        """A score that each segment's `keep` best nodes all reach."""
        count = group_best.shape[1]
        if keep > self.leading_groups:
            return np.full(count, -np.inf)
        bands = min(self.leading_groups, 8 * keep)
        banded = group_best[: self.leading_groups // bands * bands].reshape(bands, -1, count)
        return np.sort(self._to_host(self.xp.amax(banded, 1)).T)[:, -keep]

    def _scored_on_host(self, features: np.ndarray, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        values = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), RESCORE_ROWS):
            part = slice(start, start + RESCORE_ROWS)
            some, those = rows[part], steps[part]
            looks, wanted = features[some], self.embeddings[those]
            values[part] = np.einsum("ij,ij->i", looks, wanted)
        return values

    def _scored_on_card(self, features: Any, rows: Any, columns: Any) -> np.ndarray:
        """Summed in float64, so that the order of the sum does not show."""
        parts = zip(rows.split(CARD_RESCORE_ROWS), columns.split(CARD_RESCORE_ROWS), strict=True)
        values = [(features[some].double() * self.exact_columns[those]).sum(1) for some, those in parts]
        return self._to_host(self.xp.cat(values))

    def _with_blank_rows(self, found: Scores, blank: np.ndarray, keep: int) -> Scores:
        """An all-zero segment ties on every step, so none passed the cutoff; the lowest ids win."""
        if not blank.any():
            return found
        lowest = np.union1d(self.leaders[:keep], np.arange(min(keep, len(self.embeddings))))
        added = np.repeat(np.flatnonzero(blank), len(lowest))
        rows = np.append(found.rows, added)
        steps = np.append(found.steps, np.tile(lowest, blank.sum()))
        values = np.append(found.values, np.zeros(len(added), np.float32))
        order = np.argsort(rows, kind="stable")
        return Scores(rows[order], steps[order], values[order])

    def _rounded(self, vectors: np.ndarray) -> tuple[Any, np.ndarray]:
        """The vectors as the dense product takes them, and how far that moved each."""
        if not self.bf16:
            return self._to_device(vectors), np.zeros(len(vectors), np.float32)
        rounded = self._to_device(vectors).bfloat16()
        return rounded, _lengths(vectors - self._to_host(rounded))

    def _to_device(self, array: np.ndarray) -> Any:
        return array if self.xp is np else self.xp.tensor(array, device=self.device)

    def _to_host(self, array: Any) -> np.ndarray:
        if self.xp is np:
            return array
        return (array.float() if array.is_floating_point() else array).cpu().numpy()


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
