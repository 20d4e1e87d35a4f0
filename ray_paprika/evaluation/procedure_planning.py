"""Procedure planning: the steps that lead from a start to a goal. The metrics are those of PDPP."""

import functools
from collections.abc import Iterator

import numpy as np

from ray_paprika.evaluation.classification import STEP_HEAD, accuracy, overlaps, step_classes
from ray_paprika.evaluation.contract import Example, Task
from ray_paprika.readers.annotations import AnnotatedVideo

HORIZONS = range(3, 7)


def start_and_goal(horizon: int, video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    """For each run of so many steps, the segments in which the first begins and the last ends."""
    for first in range(len(video.steps) - horizon + 1):
        plan = video.steps[first : first + horizon]
        start, goal = (np.flatnonzero(overlaps(times, step)) for step in (plan[0], plan[-1]))
        if len(start) and len(goal):
            yield Example(np.array([start[0], goal[-1]]), [step.key for step in plan])


def success_rate(targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    return float((scores.argmax(-1) == targets).all(1).sum()), len(targets)


def mean_iou(targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """Of each plan's sets of steps. Some papers pool a batch's plans first, which gives a higher figure."""
    plans = zip(map(set, targets.tolist()), map(set, scores.argmax(-1).tolist()), strict=True)
    return sum(len(true & found) / len(true | found) for true, found in plans), len(targets)


METRICS = {"SR": success_rate, "mAcc": accuracy, "mIoU": mean_iou}


def planning(horizon: int) -> Task:
    examples = functools.partial(start_and_goal, horizon)
    # An adapter that had read the video up to the goal would know the steps that it is asked for.
    return Task(
        f"P{horizon}", step_classes, examples, STEP_HEAD, METRICS, heads=("plan",), segments_apart=True
    )
