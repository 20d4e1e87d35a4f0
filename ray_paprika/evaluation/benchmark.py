"""A benchmark as stored: its features, its samples and the names of its classes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ray_paprika.evaluation.samples import Samples, build_samples
from ray_paprika.readers import shards
from ray_paprika.readers.annotations import Annotations
from ray_paprika.store import storage


@dataclass(frozen=True)
class StoredBenchmark:
    folder: str
    shard_paths: list[str]

    def write(self, annotations: Annotations) -> dict[str, Samples]:
        times: dict[str, np.ndarray] = {}
        for path in self.shard_paths:
            table = storage.read_table(path, ["video_id", "segment", "start", "end"])
            times |= {name: shard_times for name, _, shard_times in shards.video_rows(table)}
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
        videos = (video for path in self.shard_paths for video in shards.read_videos(path))
        return np.concatenate([encode(video.features) for video in videos])
