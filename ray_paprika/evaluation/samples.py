"""The examples of the three downstream tasks: which segments go in, and which class comes out."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ray_paprika.readers.annotations import SPLITS, AnnotatedVideo, Annotations

TASKS = ("task_recognition", "step_recognition", "step_forecasting")


class Samples(NamedTuple):
    rows: np.ndarray  # the input segments of all samples, as rows of the benchmark's features
    bounds: np.ndarray  # sample i has rows[bounds[i]:bounds[i + 1]]
    target: np.ndarray
    split: np.ndarray  # index into SPLITS

    def in_split(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.split == SPLITS.index(name))

    def means(self, features: np.ndarray) -> np.ndarray:
        lengths = np.diff(self.bounds)
        weights = np.repeat(1 / lengths, lengths).astype(np.float32)
        return sparse.csr_array((weights, self.rows, self.bounds), (len(lengths), len(features))) @ features


def build_samples(annotations: Annotations, times: Mapping[str, np.ndarray]) -> dict[str, Samples]:
    """`times` has each video's (start, end) per segment, in the order of the benchmark's features."""
    first_row = dict(zip(times, itertools.accumulate(map(len, times.values()), initial=0), strict=False))
    task_id = {name: index for index, name in enumerate(annotations.tasks)}
    step_id = {key: index for index, key in enumerate(annotations.steps)}
    found: dict[str, list[tuple[np.ndarray, int, int]]] = {task: [] for task in TASKS}
    for name in sorted(times):
        video = annotations.videos[name]
        for task, chosen, answer in _examples(video, times[name]):
            if chosen.any():
                target = task_id[answer] if task == "task_recognition" else step_id[answer]
                found[task].append(
                    (first_row[name] + np.flatnonzero(chosen), target, SPLITS.index(video.split))
                )
    return {
        task: Samples(
            np.concatenate([np.empty(0, np.int64), *(rows for rows, _, _ in examples)]),
            np.cumsum([0, *(len(rows) for rows, _, _ in examples)]),
            np.array([target for _, target, _ in examples], np.int64),
            np.array([split for _, _, split in examples], np.int64),
        )
        for task, examples in found.items()
    }


def _examples(video: AnnotatedVideo, times: np.ndarray) -> Iterator[tuple[str, np.ndarray, str]]:
    start, end = times.T
    yield "task_recognition", np.ones(len(times), bool), video.task
    in_earlier_step = np.zeros(len(times), bool)
    for step in video.steps:
        overlaps = (start < step.end) & (end > step.start)
        yield "step_recognition", overlaps, step.key
        yield "step_forecasting", in_earlier_step & (end <= step.start), step.key
        in_earlier_step |= overlaps
