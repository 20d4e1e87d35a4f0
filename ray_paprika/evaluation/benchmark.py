"""A benchmark as stored: its features, its samples and the names of its classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ray_paprika.evaluation.samples import Samples, build_samples
from ray_paprika.readers.annotations import Annotations
from ray_paprika.readers.features import Video
from ray_paprika.store import storage


@dataclass(frozen=True)
class StoredBenchmark:
    folder: str
    videos: Callable[[], Iterator[Video]]

    def write(self, annotations: Annotations) -> dict[str, Samples]:
        times = {video.id: video.times for video in self.videos()}
        samples = build_samples(annotations, times)
        for task, arrays in samples.items():
            storage.write_arrays(f"{self.folder}/{task}.safetensors", arrays._asdict())
        steps = list(annotations.steps.values())
        names = {"task_recognition": annotations.tasks, "step_recognition": steps, "step_forecasting": steps}
        storage.write_json(f"{self.folder}/classes.json", names)
        splits = {name: video.split for name, video in annotations.videos.items()}
        storage.write_json(f"{self.folder}/splits.json", splits)
        return samples

    def samples(self, task: str) -> Samples:
        return Samples(**storage.read_arrays(f"{self.folder}/{task}.safetensors"))

    def class_names(self, task: str) -> list[str]:
        return list(storage.read_json(f"{self.folder}/classes.json")[task])

    def features(self, encode: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """All segments, passed through `encode` one video at a time."""
        return np.concatenate([encode(video.features) for video in self.videos()])
