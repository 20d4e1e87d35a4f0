"""The best distinct moments among the segments of some videos, which are laid end to end."""

from typing import NamedTuple

import numpy as np


class Moment(NamedTuple):
    score: float
    first: int  # rows
    last: int
    peak: int


def best_runs(chosen: np.ndarray, scores: np.ndarray, lengths: np.ndarray, count: int) -> list[Moment]:
    """Of the runs of chosen segments within a video, those with the highest peaks."""
    rows = np.flatnonzero(chosen)
    if not len(rows):
        return []
    video = np.searchsorted(np.cumsum(lengths), rows, side="right")
    starts = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | (np.diff(video, prepend=-1) > 0))
    stops = np.append(starts[1:], len(rows))
    peaks = np.maximum.reduceat(scores[rows], starts)
    moments = []
    for run in np.argsort(-peaks, kind="stable")[:count]:
        own = rows[starts[run] : stops[run]]
        moments.append(Moment(float(peaks[run]), int(own[0]), int(own[-1]), int(own[scores[own].argmax()])))
    return moments


def best_peaks(scores: np.ndarray, lengths: np.ndarray, count: int) -> list[Moment]:
    """The highest peaks. Each is as wide as its scores stay over half its height above its video's median."""
    ends = np.cumsum(lengths)
    taken = np.zeros(len(scores), bool)
    moments: list[Moment] = []
    for peak in np.argsort(-scores, kind="stable"):
        if len(moments) == count:
            break
        if taken[peak]:
            continue
        video = np.searchsorted(ends, peak, side="right")
        begin, end = ends[video] - lengths[video], ends[video]
        half = min(scores[peak], (scores[peak] + np.median(scores[begin:end])) / 2)
        first = last = peak
        while first > begin and scores[first - 1] >= half and not taken[first - 1]:
            first -= 1
        while last + 1 < end and scores[last + 1] >= half and not taken[last + 1]:
            last += 1
        moments.append(Moment(float(scores[peak]), int(first), int(last), int(peak)))
        # The slopes below it, and the segment on each side, are still this moment.
        first, last = max(first - 1, begin), min(last + 1, end - 1)
        while first > begin and scores[first - 1] <= scores[first]:
            first -= 1
        while last + 1 < end and scores[last + 1] <= scores[last]:
            last += 1
        taken[first : last + 1] = True
    return moments
