"""What the user says about the corpus's videos: their tasks, and the true steps of some."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.ranking import NONE
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.readers.annotations import AnnotatedVideo, Step, read_annotations
from ray_paprika.readers.corpus_tasks import read_video_tasks
from ray_paprika.readers.tables import one_spelling
from ray_paprika.settings.schema import Benchmark
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage


class TasksManifest(BaseModel):
    names: list[str]  # by task id
    videos_without_task: int
    annotated_videos: int


@dataclass(frozen=True, eq=False)
class TasksStage(Stage[TasksManifest]):
    name = "tasks"
    version = 1

    features: FeaturesStage

    def settings(self) -> dict[str, Any]:
        corpus = self.config.corpus
        return {
            "corpus.tasks": storage.content_hash(corpus.tasks),
            "corpus.task_names": storage.content_hash(corpus.task_names),
            "corpus.annotations": storage.content_hash(corpus.annotations),
        }

    def work(self) -> TasksManifest:
        corpus = self.config.corpus
        ids = self.features.table("video_id")["video_id"].to_pylist()
        videos = set(ids)  # validation and test videos are not among them
        tasks = read_video_tasks(corpus.tasks, corpus.task_names, videos) if corpus.tasks else {}
        annotated = _annotated(corpus.annotations, videos) if corpus.annotations else {}
        added = {name: video.task for name, video in annotated.items() if name not in tasks}
        spelling = one_spelling([*tasks.values(), *added.values()]) if added else {}
        tasks |= added

        task_id = {name: n for n, name in enumerate(sorted({spelling.get(t, t) for t in tasks.values()}))}
        task_id_of = task_id | {task: task_id[name] for task, name in spelling.items()}
        task_of_video = np.array(
            [task_id_of[tasks[name]] if name in tasks else NONE for name in ids], np.int32
        )
        storage.write_arrays(self / "tasks.safetensors", {"task_of_video": task_of_video})
        steps = [(number, annotated[name].steps) for number, name in enumerate(ids) if name in annotated]
        storage.write_json(self / "steps.json", [pair for pair in steps if pair[1]])
        return TasksManifest(
            names=list(task_id), videos_without_task=len(ids) - len(tasks), annotated_videos=len(annotated)
        )

    def task_of_video(self) -> np.ndarray:
        """By the videos' numbers in the features stage; NONE where there is none."""
        return storage.read_arrays(self / "tasks.safetensors")["task_of_video"]

    def true_steps(self) -> dict[int, list[Step]]:
        return {n: [Step(*step) for step in steps] for n, steps in storage.read_json(self / "steps.json")}


def _annotated(path: str, videos: set[str]) -> dict[str, AnnotatedVideo]:
    listed = read_annotations(Benchmark(annotations=path)).videos
    used = {name: video for name, video in listed.items() if name in videos}
    if not used:
        raise UserError(
            f"{path} annotates none of the corpus's videos. Its ids must be the files' names, "
            "and validation and test videos do not count."
        )
    console.say(
        f"Annotations: {len(used):,} corpus videos; {len(listed) - len(used):,} are held out or absent"
    )
    return used
