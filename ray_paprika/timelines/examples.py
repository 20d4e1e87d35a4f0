"""What the corpus shows: how each step looks beside the rest of a video, and how its videos usually go."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.store import storage
from ray_paprika.timelines.evidence import centred, evidence_of
from ray_paprika.timelines.weights import FITTED

RIDGE = 3  # in mean variances
MOST_TRUST, HALF_TRUST_SEGMENTS = 0.5, 2  # in annotations
MOST_HABITS = 256


class Shown(NamedTuple):
    """A corpus video. Steps are an id for each segment, negative for none."""

    features: np.ndarray
    annotated: np.ndarray
    decoded: np.ndarray
    chances: np.ndarray  # of the decoded steps


@dataclass(frozen=True)
class Examples:
    """A vector's length is its share beside the step's own embedding.

    Decoded steps only help to choose the article. In a timeline they would repeat the labels' mistakes.
    """

    steps: np.ndarray  # ids, ascending
    annotated: np.ndarray
    decoded: np.ndarray
    habits: np.ndarray  # the `Evidence.habit` of some videos

    @classmethod
    def learn(cls, videos: Iterable[Shown], knowledge: Knowledge) -> Self:
        """Ridge regression from the segments' looks to their steps."""
        width = knowledge.embeddings.shape[1]
        covariance = np.zeros((width, width))
        habits: list[tuple[float, float]] = []
        annotated, decoded = _Sums(width), _Sums(width)
        for video in videos:
            looks = unit_rows(centred(video.features))
            covariance += looks.T @ looks
            annotated.add(looks, video.annotated)
            decoded.add(looks * video.chances[:, None], video.decoded)
            if len(habits) < MOST_HABITS and video.decoded.max() >= 0:
                habits.append(_habit(video, knowledge))

        steps = sorted({*annotated.looks, *decoded.looks})
        ridge = RIDGE * max(np.trace(covariance), 1) / width * np.eye(width)
        inverse = np.linalg.inv(covariance + ridge)
        segments = np.array([annotated.segments[step] for step in steps])
        seen_in = np.array([decoded.videos[step] for step in steps])
        return cls(
            np.array(steps, np.int64),
            annotated.vectors(steps, inverse, MOST_TRUST * segments / (segments + HALF_TRUST_SEGMENTS)),
            decoded.vectors(steps, inverse, seen_in / (seen_in + 1)),
            np.reshape(habits, (-1, 2)),
        )

    def annotated_of(self, steps: range) -> np.ndarray | None:
        """(steps, width), with zeros for a step without annotations; None if none has any."""
        rows = slice(*np.searchsorted(self.steps, [steps.start, steps.stop]))
        vectors = np.zeros((len(steps), self.annotated.shape[1]), np.float32)
        vectors[self.steps[rows] - steps.start] = self.annotated[rows]
        return vectors if vectors.any() else None

    def save(self, folder: str) -> None:
        storage.write_arrays(f"{folder}/examples.safetensors", vars(self))

    @classmethod
    def load(cls, folder: str) -> Self:
        return cls(**storage.read_arrays(f"{folder}/examples.safetensors"))


def _habit(video: Shown, knowledge: Knowledge) -> tuple[float, float]:
    article = knowledge.article_of_step[video.decoded.max()]
    first, last = knowledge.article_bounds[article : article + 2]
    embeddings = knowledge.embeddings[first:last]
    return evidence_of(video.features, unit_rows(embeddings), True, FITTED.cues).habit


class _Sums:
    """By step id."""

    def __init__(self, width: int) -> None:
        self.nothing = np.zeros(width, np.float32)
        self.looks: dict[int, np.ndarray] = {}
        self.segments: Counter[int] = Counter()
        self.videos: Counter[int] = Counter()

    def add(self, looks: np.ndarray, steps: np.ndarray) -> None:
        for step in np.unique(steps[steps >= 0]).tolist():
            own = looks[steps == step]
            self.looks[step] = self.looks.get(step, self.nothing) + own.sum(0)
            self.segments[step] += len(own)
            self.videos[step] += 1

    def vectors(self, steps: list[int], inverse: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        sums = np.reshape([self.looks.get(step, self.nothing) for step in steps], (-1, len(inverse)))
        return (unit_rows(sums @ inverse) * lengths[:, None]).astype(np.float32)
