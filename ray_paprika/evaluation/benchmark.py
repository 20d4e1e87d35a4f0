"""A benchmark as stored: its annotations and times, from which any task's samples follow."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ray_paprika.evaluation.contract import Example, Task
from ray_paprika.evaluation.samples import Samples
from ray_paprika.evaluation.tasks import task_named
from ray_paprika.readers.annotations import SPLITS, AnnotatedVideo, Annotations, Step
from ray_paprika.readers.features import Video
from ray_paprika.store import storage


@dataclass(frozen=True)
class StoredBenchmark:
    folder: str
    videos: Callable[[], Iterator[Video]]

    def write(self, annotations: Annotations) -> None:
        times = {video.id: video.times for video in self.videos()}
        videos = {name: vars(annotations.videos[name]) for name in times}
        stored = {"tasks": annotations.tasks, "steps": annotations.steps, "videos": videos}
        stored["listed_steps"] = annotations.listed_steps
        storage.write_json(f"{self.folder}/annotations.json", stored)
        arrays = {
            "times": np.concatenate(list(times.values())),
            "ends": np.cumsum(list(map(len, times.values()))),
        }
        storage.write_arrays(f"{self.folder}/times.safetensors", arrays)

    @cached_property
    def annotations(self) -> Annotations:
        stored = storage.read_json(f"{self.folder}/annotations.json")
        videos = {
            name: AnnotatedVideo(video["task"], video["split"], [Step(*step) for step in video["steps"]])
            for name, video in stored["videos"].items()
        }
        return Annotations(
            videos, stored["tasks"], stored["steps"], 0, 0, listed_steps=stored["listed_steps"]
        )

    @cached_property
    def times(self) -> dict[str, np.ndarray]:
        """Each video's (start, end) per segment, in the order of the features."""
        arrays = storage.read_arrays(f"{self.folder}/times.safetensors")
        return dict(zip(self.annotations.videos, np.split(arrays["times"], arrays["ends"][:-1]), strict=True))

    def samples(self, task: str) -> Samples:
        return build_samples(task_named(task), self.annotations, self.times)

    def class_names(self, task: str) -> list[str]:
        return list(task_named(task).classes(self.annotations).values())

    def splits_without_samples(self, task: str) -> list[str]:
        missing = list(SPLITS)
        for name, video in self.annotations.videos.items():
            if video.split in missing and any(_examples(task_named(task), video, self.times[name])):
                missing.remove(video.split)
        return missing


def build_samples(task: Task, annotations: Annotations, times: Mapping[str, np.ndarray]) -> Samples:
    first_row = dict(zip(times, np.cumsum([0, *map(len, times.values())]), strict=False))
    class_id = {key: index for index, key in enumerate(task.classes(annotations))}
    rows, targets, splits = [], [], []
    for name in sorted(times):
        video = annotations.videos[name]
        for segments, answer in _examples(task, video, times[name]):
            rows.append(first_row[name] + segments)
            targets.append(class_id[answer] if isinstance(answer, str) else [class_id[key] for key in answer])
            splits.append(SPLITS.index(video.split))
    return Samples.of(rows, targets, splits)


def _examples(task: Task, video: AnnotatedVideo, times: np.ndarray) -> Iterator[Example]:
    return (example for example in task.examples(video, times) if len(example.segments))
