"""How often one step came before another. Such counts add up over any number of videos."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ray_paprika.graph.ranking import NONE


def count_recorded(recordings: Sequence[Sequence[int]], steps: int) -> np.ndarray:
    """(ranks, ranks): the recordings in which the row's step came before the column's."""
    counts = np.zeros((steps, steps))
    for recording in recordings:
        counts[np.ix_(recording, recording)] += np.triu(np.ones((len(recording),) * 2), 1)
    return counts


def count_decoded(video: np.ndarray, step: np.ndarray, chance: np.ndarray, steps: int) -> sparse.csr_array:
    """(steps, steps): the same for decoded videos, from each segment's video, step and chance in time order.

    A step counts at the median of its segments, weighted by their chances, so stray ones do not move it.
    """
    rows = np.flatnonzero((step != NONE) & (chance > 0))
    rows = rows[np.lexsort((step[rows], video[rows]))]
    video_and_step = video[rows].astype(np.int64) * steps + step[rows]
    starts = np.flatnonzero(np.diff(video_and_step, prepend=NONE))
    so_far = np.append(0, np.cumsum(chance[rows], dtype=np.float64))
    halves = (so_far[starts] + so_far[np.append(starts, len(rows))[1:]]) / 2
    medians = np.sort(rows[np.searchsorted(so_far[1:], halves)])

    # Each median is paired with the later ones of its video.
    later = np.searchsorted(video[medians], video[medians], side="right") - np.arange(len(medians)) - 1
    first = np.repeat(np.arange(len(medians)), later)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
    pairs = step[medians[first]], step[medians[second]]
    return sparse.csr_array((np.ones(len(first)), pairs), shape=(steps, steps))


def best_by_pairs(gains: np.ndarray) -> np.ndarray:
    """Closed preconditions. The pairs that gain most go in first, if they still gain with all they imply."""
    closed = np.eye(len(gains), dtype=bool)
    pairs = np.argwhere(gains > 0)
    for before, after in pairs[np.argsort(-gains[*pairs.T], kind="stable")].tolist():
        if not (closed[before, after] or closed[after, before]):
            implied = np.ix_(closed[:, before], closed[after])
            if gains[implied][~closed[implied]].sum() > 0:
                closed[implied] = True
    np.fill_diagonal(closed, False)
    return closed
