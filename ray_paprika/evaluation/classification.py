"""The paper's three tasks, each of which asks for one class."""

from collections.abc import Iterator

import numpy as np

from ray_paprika.evaluation.contract import Example, Task
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations, Step


def task_classes(annotations: Annotations) -> dict[str, str]:
    return {name: name for name in annotations.tasks}


def step_classes(annotations: Annotations) -> dict[str, str]:
    return annotations.steps


def whole_video(video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    yield Example(np.arange(len(times)), video.task)


def each_step(video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    for step in video.steps:
        yield Example(np.flatnonzero(overlaps(times, step)), step.key)


def before_each_step(video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    in_earlier_step = np.zeros(len(times), bool)
    for step in video.steps:
        ended = times[:, 1] <= step.start
        yield Example(np.flatnonzero(in_earlier_step & ended), step.key)
        in_earlier_step |= overlaps(times, step)


def overlaps(times: np.ndarray, step: Step) -> np.ndarray:
    return (times[:, 0] < step.end) & (times[:, 1] > step.start)


def accuracy(targets: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    return float(np.sum(scores.argmax(-1) == targets)), targets.size


TASK_HEAD = "ray_paprika.evaluation.downstream:TaskClassifier"
STEP_HEAD = "ray_paprika.evaluation.downstream:StepClassifier"
ACCURACY = {"accuracy": accuracy}

TASK_RECOGNITION = Task("TR", task_classes, whole_video, TASK_HEAD, ACCURACY)
STEP_RECOGNITION = Task("SR", step_classes, each_step, STEP_HEAD, ACCURACY)
STEP_FORECASTING = Task("SF", step_classes, before_each_step, STEP_HEAD, ACCURACY, transfers=True)
