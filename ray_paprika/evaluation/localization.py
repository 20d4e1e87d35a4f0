"""CrossTask's step localization: given the task, point at one moment for each of its steps, in order."""

import dataclasses
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from ray_paprika.evaluation.classification import overlaps
from ray_paprika.evaluation.contract import SplitMetric, Tallies
from ray_paprika.evaluation.segmentation import SEGMENTATION, idle_and_steps
from ray_paprika.readers.annotations import Annotations

LEAST_CHANCE = 1e-30


def ordered_steps(annotations: Annotations) -> dict[str, list[str]]:
    """Each task's steps as CrossTask lists them, or else by their median place in the training videos."""
    places: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for video in annotations.videos.values():
        if video.split == "train":
            for number, step in enumerate(video.steps):
                places[video.task][step.key].append((number + 0.5) / len(video.steps))
    return annotations.listed_steps or {task: _by_median(of_step) for task, of_step in places.items()}


def _by_median(places: Mapping[str, list[float]]) -> list[str]:
    return sorted(places, key=lambda key: (statistics.median(places[key]), key))


def best_moments(scores: np.ndarray) -> np.ndarray:
    """From (segments, steps) log chances, a segment for each step, ascending, with the greatest sum.

    Steps share a segment only where a video has fewer segments than steps.
    """
    segments, steps = scores.shape
    gap = int(segments >= steps)
    totals, before = np.empty((steps, segments)), np.zeros(segments)
    for step in range(steps):
        totals[step] = before + scores[:, step]
        before = np.append([-np.inf] * gap, np.maximum.accumulate(totals[step]))[:segments]
    moments, end = np.empty(steps, np.intp), segments
    for step in reversed(range(steps)):
        moments[step] = totals[step, :end].argmax()
        end = moments[step] + 1 - gap
    return moments


def recall(
    annotations: Annotations, times: Mapping[str, np.ndarray], scores: Mapping[str, np.ndarray]
) -> Tallies:
    """The share of the performed steps whose moment lies in one of their intervals, averaged over tasks."""
    class_id = {key: number for number, key in enumerate(idle_and_steps(annotations))}
    steps_of_task, counts = ordered_steps(annotations), {}
    steps_in_task: Counter[str] = Counter()
    for name, chances in scores.items():
        video = annotations.videos[name]
        keys = [key for key in steps_of_task.get(video.task, []) if key in class_id]
        own = np.maximum(chances[:, [class_id[key] for key in keys]], LEAST_CHANCE)
        found = set()
        for key, moment in zip(keys, best_moments(np.log(own)), strict=True):
            if any(overlaps(times[name], step)[moment] for step in video.steps if step.key == key):
                found.add(key)
        performed = {step.key for step in video.steps}
        counts[name] = len(found), len(performed)
        steps_in_task[video.task] += len(performed)
    tallies = {}
    for name, (hits, steps) in counts.items():
        in_task = steps_in_task[annotations.videos[name].task]  # so each task's chances sum to one
        tallies[name] = hits / in_task, steps / in_task
    return tallies


STEP_LOCALIZATION = dataclasses.replace(SEGMENTATION, short="LOC", metrics={"recall": SplitMetric(recall)})
