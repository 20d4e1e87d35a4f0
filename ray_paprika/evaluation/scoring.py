"""A head's scores on one split, as tallies per video and as a table of predictions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ray_paprika.evaluation.contract import Metric, SplitMetric, Tallies
from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.evaluation.samples import Samples
from ray_paprika.readers.annotations import Annotations

LISTED_CLASSES = 5


class Result(NamedTuple):
    """One metric of one head on one kind of features: raw, untrained or pretrained."""

    benchmark: str
    task: str
    head: str
    metric: str
    features: str
    validation: Estimate
    test: Estimate
    samples: int  # in the test split
    leads: bool  # whether it is the task's first metric, which counts towards the mean


class Scored:
    """`scores` are those of the `chosen` samples; `times` are in the order of the benchmark's features."""

    def __init__(
        self, times: Mapping[str, np.ndarray], samples: Samples, chosen: np.ndarray, scores: np.ndarray
    ) -> None:
        self.times, self.scores, self.targets = times, scores, samples.target[chosen]
        names = list(times)
        first_rows = np.cumsum([0, *map(len, times.values())])
        starts = samples.bounds[chosen]
        opening_rows = samples.rows[starts]
        owners = np.searchsorted(first_rows, opening_rows, side="right") - 1
        self.videos = [names[owner] for owner in owners]
        self.segments = [
            samples.rows_of(sample) - first_rows[owner] for sample, owner in zip(chosen, owners, strict=True)
        ]

    def tallies(self, metric: Metric | SplitMetric, annotations: Annotations) -> Tallies:
        of_video: dict[str, list[int]] = {}
        for index, video in enumerate(self.videos):
            of_video.setdefault(video, []).append(index)
        if isinstance(metric, SplitMetric):
            scores = {video: self.scores[own] for video, own in of_video.items()}
            return metric.tallies(annotations, self.times, scores)
        return {video: metric(self.targets[own], self.scores[own]) for video, own in of_video.items()}

    def table(self, class_names: Sequence[str]) -> pa.Table:
        names = np.array(class_names, object)
        best, best_scores = ranked(self.scores, LISTED_CLASSES)
        seen = [self.times[video][own] for video, own in zip(self.videos, self.segments, strict=True)]
        return pa.table(
            {
                "video_id": self.videos,
                "start": [times[:, 0].min() for times in seen],
                "end": [times[:, 1].max() for times in seen],
                "segments": self.segments,
                "target": names[self.targets].tolist(),
                "predicted": names[best[..., 0]].tolist(),
                "score": best_scores[..., 0].tolist(),
                "best": names[best].tolist(),
                "scores": best_scores.tolist(),
            }
        )


def ranked(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best classes along the last axis, and their scores."""
    best = np.argsort(-scores, axis=-1, kind="stable")[..., :count]
    return best, np.take_along_axis(scores, best, -1)
