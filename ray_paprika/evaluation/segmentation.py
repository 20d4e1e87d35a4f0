"""Action segmentation: the step of every segment, or none. The metrics are those of MS-TCN's `eval.py`."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ray_paprika.evaluation.classification import STEP_HEAD, accuracy
from ray_paprika.evaluation.contract import Example, Metric, Task
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations

IDLE, IDLE_KEY = 0, "\0idle"  # a key that no step has


def idle_and_steps(annotations: Annotations) -> dict[str, str]:
    return {IDLE_KEY: "(idle)"} | annotations.steps


def each_segment(video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    """A segment's step is the one at its middle; of several, the one that began last."""
    if not video.steps:  # it was given only a task, and is not idle throughout
        return
    middles, keys = times.mean(1), np.full(len(times), IDLE_KEY, object)
    for step in video.steps:
        keys[(step.start <= middles) & (middles < step.end)] = step.key
    for segment, key in enumerate(keys):
        yield Example(np.array([segment]), key)


class Stretches(NamedTuple):
    steps: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray) -> "Stretches":
        """The runs of one step, without the idle ones."""
        starts = np.flatnonzero(np.diff(labels, prepend=-1))
        ends, busy = np.append(starts[1:], len(labels)), labels[starts] != IDLE
        return cls(labels[starts][busy], starts[busy], ends[busy])


def accuracy_without_idle(targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    busy = targets != IDLE
    return accuracy(targets[busy], scores[busy])


def edit_score(targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """One less the edit distance of the two sequences of steps, over the longer one's length."""
    true, found = Stretches.of(targets).steps, Stretches.of(scores.argmax(1)).steps
    places = np.arange(len(found) + 1)
    distances = places
    for done, step in enumerate(true, 1):
        without_insertions = np.append(done, np.minimum(distances[1:] + 1, distances[:-1] + (found != step)))
        distances = np.minimum.accumulate(without_insertions - places) + places
    return 1 - float(distances[-1]) / max(len(true), len(found), 1), 1


def f1(least_overlap: float, targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """A found stretch hits the true one of its step that it overlaps most, and each is hit only once."""
    true, found = Stretches.of(targets), Stretches.of(scores.argmax(1))
    hit = set()
    for step, start, end in zip(*found, strict=True):
        shared = np.minimum(end, true.ends) - np.maximum(start, true.starts)
        spanned = np.maximum(end, true.ends) - np.minimum(start, true.starts)
        overlaps = (true.steps == step) * shared / spanned
        if overlaps.max(initial=0) >= least_overlap:
            hit.add(overlaps.argmax())
    return 2 * len(hit), len(true.steps) + len(found.steps)


METRICS: dict[str, Metric] = {
    "frame_accuracy": accuracy,
    "without_idle": accuracy_without_idle,
    "edit": edit_score,
    **{f"F1_{percent}": functools.partial(f1, percent / 100) for percent in (10, 25, 50)},
}
SEGMENTATION = Task("SEG", idle_and_steps, each_segment, STEP_HEAD, METRICS, heads=("mlp",))
