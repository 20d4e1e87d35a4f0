"""What the user says about the corpus's videos: their tasks, and the true steps of some."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.ranking import NONE
from ray_paprika.pipeline.features import FeaturesStage
from ray_paprika.readers.annotations import AnnotatedVideo, Annotations, Step, read_steps, require_same_clock
from ray_paprika.readers.corpus_tasks import read_video_tasks
from ray_paprika.readers.shards import lengths_of
from ray_paprika.readers.tables import one_spelling
from ray_paprika.settings.schema import Corpus
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage


class TasksManifest(BaseModel):
    names: list[str]  # by task id
    videos_without_task: int
    annotated_videos: int


@dataclass(frozen=True, eq=False)
class TasksStage(Stage[TasksManifest]):
    name = "tasks"
    version = 2

    features: FeaturesStage

    def settings(self) -> dict[str, Any]:
        corpus = self.config.corpus
        return {
            "corpus.tasks": storage.content_hash(corpus.tasks),
            "corpus.task_names": storage.content_hash(corpus.task_names),
            "corpus.annotations": storage.content_hash(corpus.annotations),
            "corpus.annotation_fps": corpus.annotation_fps,
            "corpus.trust_times": corpus.trust_times,
        }

    def work(self) -> TasksManifest:
        corpus = self.config.corpus
        ids = self.features.table("video_id")["video_id"].to_pylist()
        videos = set(ids)  # validation and test videos are not among them
        annotated = {}
        if corpus.annotations:
            lengths = lengths_of(self.features.table("video_id", "seconds"))
            annotated = read_corpus_steps(corpus, lengths).videos
            console.say(f"Annotations: {len(annotated):,} corpus videos")
        tasks = corpus_tasks(corpus, videos, annotated)

        task_id = {name: n for n, name in enumerate(sorted(set(tasks.values())))}
        task_of_video = np.array([task_id[tasks[name]] if name in tasks else NONE for name in ids], np.int32)
        storage.write_arrays(self / "tasks.safetensors", {"task_of_video": task_of_video})
        steps = [(number, _marks(annotated[name])) for number, name in enumerate(ids) if name in annotated]
        storage.write_json(self / "steps.json", [pair for pair in steps if pair[1]])
        return TasksManifest(
            names=list(task_id), videos_without_task=len(ids) - len(tasks), annotated_videos=len(annotated)
        )

    def task_of_video(self) -> np.ndarray:
        """By the videos' numbers in the features stage; NONE where there is none."""
        return storage.read_arrays(self / "tasks.safetensors")["task_of_video"]

    def marks(self) -> dict[int, list[Step]]:
        """The annotated stretches. An idle one has no name."""
        return {n: [Step(*step) for step in steps] for n, steps in storage.read_json(self / "steps.json")}

    def true_steps(self) -> dict[int, list[Step]]:
        return {number: [step for step in marks if step.name] for number, marks in self.marks().items()}


def _marks(video: AnnotatedVideo) -> list[Step]:
    return [*video.steps, *(Step(start, end, "", "") for start, end in video.idle)]


def corpus_tasks(
    corpus: Corpus, videos: Container[str], annotated: Mapping[str, AnnotatedVideo]
) -> dict[str, str]:
    """Each video's task, from its annotations, which may correct it, or else from `corpus.tasks`."""
    tasks = read_video_tasks(corpus.tasks, corpus.task_names, videos) if corpus.tasks else {}
    added = {name: video.task for name, video in annotated.items()}
    if not added:
        return tasks
    spelling = one_spelling([*tasks.values(), *added.values()])
    return {name: spelling[task] for name, task in (tasks | added).items()}


def read_corpus_steps(corpus: Corpus, lengths: Mapping[str, float]) -> Annotations:
    """`corpus.annotations` of the videos whose lengths are given."""
    annotations = read_steps(str(corpus.annotations), fps=corpus.annotation_fps)
    annotations.videos = {name: video for name, video in annotations.videos.items() if name in lengths}
    if not annotations.videos:
        raise UserError(
            f"{corpus.annotations} annotates none of the corpus's videos. Its ids must be the files' names, "
            "and validation and test videos do not count."
        )
    require_same_clock(annotations, lengths, corpus, corpus)
    return annotations
