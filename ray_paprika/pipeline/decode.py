"""A whole video against its article → the step of each segment. Runs in the matching actors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ray_paprika.errors import UserError, listing
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.hindsight import Hindsight
from ray_paprika.labels.names import article_with_steps, articles_of_tasks, known_steps
from ray_paprika.pipeline.features import Part
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.readers import shards
from ray_paprika.readers.annotations import Step
from ray_paprika.settings.schema import Config
from ray_paprika.store.fingerprints import fingerprint


class Hints(NamedTuple):
    """What is known about a part's videos beforehand."""

    articles: np.ndarray  # per video; NONE lets the video choose
    known: np.ndarray | None  # step per segment

    def key(self, part: Part) -> str:
        known = None if self.known is None else self.known.tolist()
        return fingerprint([part.fingerprint, self.articles.tolist(), known])


class Marked(NamedTuple):
    """A video of `corpus.annotations`."""

    video: str
    task: str
    article: int
    steps: list[Step]


def find_hints(knowledge: Knowledge, tasks: TasksStage, parts: list[Part]) -> list[Hints]:
    names, task_of_video, marks = tasks.manifest.names, tasks.task_of_video(), tasks.marks()
    articles = articles_of_tasks(knowledge, names).tolist() if names else []
    article_of_video = np.array([*articles, NONE], np.int32)[task_of_video]  # NONE picks the last
    ids = tasks.features.table("video_id")["video_id"]
    marked = {}
    for number, steps in marks.items():
        article = article_with_steps(knowledge, article_of_video[number], steps)
        article_of_video[number] = article
        marked[number] = Marked(ids[number].as_py(), names[task_of_video[number]], int(article), steps)
    require_known_names(tasks.config, knowledge, marked.values())
    hints = []
    for part in parts:
        known = None
        if not marked.keys().isdisjoint(part.numbers.tolist()):
            known = np.full(part.lengths.sum(), NONE, np.int32)
            for number, (_, rows, times) in zip(part.numbers.tolist(), part.times(), strict=True):
                if video := marked.get(number):
                    known[rows] = known_steps(knowledge, video.article, video.steps, times)
        hints.append(Hints(article_of_video[part.numbers], known))
    return hints


def require_known_names(config: Config, knowledge: Knowledge, videos: Iterable[Marked]) -> None:
    """Stop unless every annotated step is a step of its task's article."""
    problems = []
    for video, task, article, steps in videos:
        try:
            if steps and article == NONE:
                raise ValueError(f"no article is about {task!r}")
            if steps:
                namesake = article_with_steps(knowledge, article, steps)
                known_steps(knowledge, namesake, steps, np.empty((0, 2)))
        except ValueError as error:
            problems.append(f"{video}: {error}")
    if problems:
        raise UserError(
            f"{config.corpus.annotations} does not fit the articles:{listing(sorted(problems))}\n"
            "Word its tasks and steps as the articles do."
        )


def marked_idle(decoded: pa.Table) -> np.ndarray:
    """The segments that are sure to show no step."""
    return (decoded["step"].to_numpy() == NONE) & (decoded["chance"].to_numpy() == 1)


def decode(decoder: Hindsight, table: pa.Table, lengths: np.ndarray, hints: Hints) -> pa.Table:
    """From the `features` and the matched `steps` of whole videos."""
    features = shards.from_vector_column(table["features"])
    best_steps = shards.from_list_column(table["steps"])[1].reshape(len(table), -1)
    return pa.table(decoder(features, lengths, hints.articles, best_steps, hints.known))
