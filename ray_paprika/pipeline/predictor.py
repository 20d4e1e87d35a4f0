"""Timelines of unseen videos, from the articles and whatever the config has learnt. Starts no Ray."""

import functools
import os
from typing import TYPE_CHECKING, Any, Self

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import articles_of_tasks
from ray_paprika.pipeline.encode import InputReader
from ray_paprika.pipeline.learnt import find_learnt
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.corpus_tasks import read_given_tasks
from ray_paprika.readers.features import Video, features_of
from ray_paprika.readers.listing import Files, VideoFile, find_files
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES
from ray_paprika.readers.segments import segment_times
from ray_paprika.runtime import session
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.load import load_config
from ray_paprika.settings.schema import Config
from ray_paprika.timelines.assembly import timeline_of
from ray_paprika.timelines.examples import Examples
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.live import LiveVideo
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.timeline import Timeline

if TYPE_CHECKING:
    from ray_paprika.timelines.trained import Trained


class Predictor:
    """`Predictor.load("config.yaml")(features)` gives one video's timeline."""

    def __init__(self, config: Config) -> None:
        pipeline = Pipeline(config)
        self.config, self.knowledge_stage = config, pipeline.knowledge.build()
        self.knowledge = self.knowledge_stage.load()
        with session.in_place():  # many corpus files would else be hashed on a cluster
            self.learnt = learnt = find_learnt(pipeline)
        self.guide = Guide(
            self.knowledge,
            Order.load(learnt.order, self.knowledge) if learnt.order else None,
            self._trained(f"{learnt.pretrain}/adapter") if learnt.pretrain else None,
            Examples.load(learnt.examples) if learnt.examples else None,
        )
        self.model = f"{learnt.pretrain}/adapter" if self.guide.model else None
        tasks = config.predict.tasks
        self._tasks = read_given_tasks(tasks, config.corpus.task_names) if tasks else {}
        self.article_of = functools.cache(self._article_of_task)  # by its title

    @classmethod
    def load(cls, config: str | os.PathLike[str], *overrides: str) -> Self:
        return cls(load_config(config, overrides))

    def __call__(self, video: Any, task: str | None = None) -> Timeline:
        """Takes an array of features or the path of one video or feature file, and its task if known."""
        if not isinstance(video, str | os.PathLike):
            features = features_of(video, self.knowledge_stage.manifest.width)
            times = segment_times(None, len(features), 1, self.config.corpus.segment_seconds)
            return self.timeline(Video("video", features, times), task=task)
        files = find_inputs(resolve_path(video))
        if len(files) > 1:
            raise UserError(
                f"Cannot use {video}: it holds several videos; `ray_paprika.predict` takes a folder."
            )
        try:
            read = self.read(files[0])
        except ValueError as error:
            raise UserError(f"Cannot use {video}: {error}.") from None
        return self.timeline(read, files[0].path, task)

    def stream(self, task: str | None = None) -> LiveVideo:
        """Follows one video as it is recorded: `push` its segments' features."""
        return LiveVideo(self.guide, self.config, self.article_of(task) if task else None)

    def read(self, file: VideoFile) -> Video:
        """Raises ValueError where the file is unreadable."""
        return self._reader(file)

    def timeline(self, video: Video, source: str | None = None, task: str | None = None) -> Timeline:
        given = self.article_of(task) if task else self.given_article(video.id)
        return timeline_of(self.guide, video, self.config.predict, given, source)

    def given_article(self, video_id: str) -> int | None:
        """The one that `predict.tasks` names."""
        if video_id not in self._tasks:
            return None
        try:
            return self.article_of(self._tasks[video_id])
        except UserError as error:
            raise UserError(f"{self.config.predict.tasks}, video {video_id}: {error}") from None

    def _article_of_task(self, task: str) -> int:
        [article] = articles_of_tasks(self.knowledge, [task])
        if article == NONE:
            raise UserError(
                f"No article has the title {task!r}. Give one such as {self.knowledge.titles[0]!r}."
            )
        return int(article)

    def _trained(self, folder: str) -> "Trained | None":
        from ray_paprika.pretraining.adapter import Adapter
        from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter
        from ray_paprika.timelines.trained import Trained

        adapter = Adapter.load(folder)
        if not isinstance(adapter, BeliefAdapter):
            console.warn(
                f"the model is not used, since an adapter of the kind {adapter.kind!r} names no steps"
            )
        elif not adapter.knows(self.knowledge):
            console.warn("the model is not used, since it was trained on other articles")
        else:
            return Trained(adapter)
        return None

    @functools.cached_property
    def _reader(self) -> InputReader:
        return InputReader(self.knowledge_stage)


def find_inputs(path: str) -> Files:
    return find_files(path, FEATURE_SUFFIXES + VIDEO_SUFFIXES)
