"""What a downstream task is made of: its samples, its head and its metrics."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from ray_paprika.evaluation.samples import Samples
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations
from ray_paprika.settings.schema import Evaluate


class Example(NamedTuple):
    segments: np.ndarray  # the numbers of the video's segments that the head sees
    answer: str | list[str]  # the key of a class, or as many keys for every example


# From one video's targets and scores, in the order of its examples, to its part of a sum of hits and of
# a sum of chances. The metric is the ratio of these sums, which is what gives it an error over videos.
Metric = Callable[[np.ndarray, np.ndarray], tuple[float, float]]
Tallies = Mapping[str, tuple[float, float]]  # those two parts, by video


class SplitMetric(NamedTuple):
    """A metric that needs more: the annotations, and by video the segments' times and a split's scores."""

    tallies: Callable[[Annotations, Mapping[str, np.ndarray], Mapping[str, np.ndarray]], Tallies]


class Problem(NamedTuple):
    """All that a head learns from. It may choose on the validation samples, never on the test samples."""

    features: np.ndarray
    samples: Samples
    classes: int
    head: str
    settings: Evaluate
    seed: int
    device: str = "cpu"


class Head(Protocol):
    @classmethod
    def fit(cls, problem: Problem) -> Self: ...

    def scores(self, features: np.ndarray, samples: Samples, chosen: np.ndarray) -> np.ndarray:
        """Shaped like the chosen samples' targets, with one more axis for the classes."""

    def save(self, folder: str) -> None: ...

    @classmethod
    def load(cls, folder: str, device: str) -> Self: ...


@dataclass(frozen=True)
class Task:
    short: str  # heads its columns in a sweep's table
    classes: Callable[[Annotations], Mapping[str, str]]  # key → name
    examples: Callable[[AnnotatedVideo, np.ndarray], Iterator[Example]]  # from each segment's start and end
    model: str  # its `Head` as module:name, so that planning the work imports no PyTorch
    metrics: Mapping[str, Metric | SplitMetric]  # the first counts towards the mean that ranks adapters
    heads: tuple[str, ...] | None = None  # the kinds of head to fit, if not those of `evaluate.heads`
    transfers: bool = False  # whether `evaluate.transfer` applies
    segments_apart: bool = False  # whether an adapter reads each segment as a video of its own
    version: int = 1  # raise it when any of the above changes
