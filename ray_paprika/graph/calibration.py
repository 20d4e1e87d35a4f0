"""Fitting the scores to the threshold, and refusing a threshold that cannot work."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.settings.schema import Graph

SAMPLE_SEGMENTS = 2048
SAMPLE_PER_VIDEO = 32
SPARE = 1.5  # so many times the wanted matches lie over the floor


class Calibration(NamedTuple):
    score_scale: float
    matches_per_segment: float
    pairs_per_segment: float  # an estimate of the transitions that a segment adds
    floor: float  # raw scores over it hold all matches, even after more videos have moved the scale


def sample_rows(videos: Iterable[np.ndarray]) -> np.ndarray:
    """A few segments from each of the first videos, which come in a fixed random order."""
    random = np.random.default_rng(0)
    rows = (row for video in videos for row in video[random.permutation(len(video))[:SAMPLE_PER_VIDEO]])
    return np.array(list(itertools.islice(rows, SAMPLE_SEGMENTS)))


def calibrate(sample: np.ndarray, embeddings: np.ndarray, settings: Graph) -> Calibration:
    threshold, wanted = settings.match_threshold, settings.matches_per_segment
    most = limits.MEAN_MATCHES_PER_SEGMENT
    per_segment = most if wanted is None else min(wanted, most + 1) * SPARE
    keep = int(len(sample) * (per_segment + 1))
    rows, top, best = _greatest_scores(sample, embeddings, keep, threshold if wanted is None else 0)
    scale, floor = 1.0, threshold
    if wanted is not None and len(top):
        # With very few steps, three matches would be most of them.
        passing = max(1, round(len(sample) * min(wanted, len(embeddings) / 4)))
        cut = (top[passing - 1] + top[passing]) / 2 if passing < len(top) else top[-1] / 2
        scale = float(f"{threshold / cut:.5g}")
        floor = min(float(top[min(int(passing * SPARE), len(top) - 1)]), threshold / scale)
    matches = np.bincount(rows[top * scale > threshold], minlength=len(sample))
    if not matches.any() or matches.mean() > most:
        low, middle, high = np.percentile(best * scale, [0, 50, 100])
        passes = f"over {most} steps per segment" if matches.any() else "no step"
        cure = (
            "Set graph.matches_per_segment=3 to scale the scores, or change the threshold."
            if wanted is None
            else "Check that features and step embeddings come from one encoder."
        )
        raise UserError(
            f"graph.match_threshold={threshold:g} passes {passes}. On {len(sample):,} sampled segments the "
            f"best score runs from {low:.3g} to {high:.3g}, with median {middle:.3g}. {cure}"
        )
    return Calibration(scale, float(matches.mean()), float((matches**2).mean()), floor)


def _greatest_scores(
    sample: np.ndarray, embeddings: np.ndarray, keep: int, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and values of the `keep` greatest scores above `floor`, descending; and each row's best."""
    rows, values, best = np.empty(0, np.intp), np.empty(0, np.float32), []
    block = max(1, min(256, BLOCK_SCORES // len(embeddings)))
    for start in range(0, len(sample), block):
        scores = sample[start : start + block] @ embeddings.T
        best.append(scores.max(1))
        found = np.flatnonzero(scores > floor)
        rows = np.append(rows, start + found // len(embeddings))
        values = np.append(values, scores.flat[found])
        if len(values) > keep:
            kept = np.argpartition(-values, keep)[:keep]
            rows, values, floor = rows[kept], values[kept], float(values[kept].min())
    order = np.argsort(-values)
    return rows[order], values[order], np.concatenate(best)
