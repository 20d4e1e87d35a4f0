"""Decoded and annotated corpus videos → which steps must come before which.

Decoded videos are only counted, pair by pair, so no process holds more than a shard of them.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from ray_paprika.graph import counting
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.preconditions import Preconditions
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import articles_of_tasks
from ray_paprika.pipeline.decode import Marked, require_known_names
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.match import Matched, MatchStage
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.readers.annotations import AnnotatedVideo, read_steps
from ray_paprika.runtime.parallel import map_reduce, run_tasks
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.order_learning import MOST_STEPS, Evidence, learn
from ray_paprika.timelines.order_pairs import count_decoded
from ray_paprika.timelines.order_recordings import recordings_of

SEGMENTS_PER_GROUP = 1_000_000
MOST_SLICES = 32
COUNTED_PER_TASK = 500  # articles; one that is searched is a task of its own


class OrderManifest(BaseModel):
    preconditions: int
    articles_learnt: int  # the others keep their written order
    recordings: int


@dataclass(frozen=True, eq=False)
class OrderStage(Stage[OrderManifest]):
    """Without tasks and matches there are no features. Then it reads the annotations and starts no Ray."""

    name = "order"
    version = 1

    knowledge: KnowledgeStage
    tasks: TasksStage | None
    matches: MatchStage | None
    held_out: frozenset[str] = frozenset()  # needed only without features, which leave these out themselves

    def settings(self) -> dict[str, Any]:
        if self.tasks:
            return {}
        return {
            "corpus.annotations": storage.content_hash(self.config.corpus.annotations),
            "corpus.annotation_fps": self.config.corpus.annotation_fps,
            "held out": fingerprint(sorted(self.held_out)),
        }

    def work(self) -> OrderManifest:
        knowledge = self.knowledge.load()
        recordings, decoded = self._recordings(knowledge), self._count_decoded(len(knowledge.headlines))
        was_decoded = knowledge.article_of_step[np.diff(decoded.indptr) > 0]
        evidence = {}
        for article in sorted({*recordings, *was_decoded.tolist()}):
            steps = slice(*knowledge.article_bounds[article : article + 2])
            if steps.stop - steps.start > MOST_STEPS:  # it keeps its written order
                continue
            counts = decoded[steps, steps].toarray()
            evidence[article] = Evidence(len(counts), recordings.get(article, []), counts, has_article=True)
        order = Order.of_learnt(knowledge.article_bounds, self._learn(evidence))
        order.save(self.folder)
        recorded = sum(map(len, recordings.values()))
        return OrderManifest(
            preconditions=order.direct.nnz, articles_learnt=len(evidence), recordings=recorded
        )

    def load(self) -> Order:
        return Order.load(self.folder, self.knowledge.load())

    def preconditions(self) -> Preconditions:
        knowledge = self.knowledge.load()
        return Preconditions(knowledge.titles, knowledge.headlines, Order.load(self.folder, knowledge).direct)

    def _annotated(self) -> dict[str, AnnotatedVideo]:
        corpus = self.config.corpus
        if not corpus.annotations:
            return {}
        if not self.tasks:
            annotations = read_steps(corpus.annotations, fps=corpus.annotation_fps)
            return {name: annotations.videos[name] for name in annotations.in_split("train") - self.held_out}
        ids, task_of_video = self.tasks.features.table("video_id")["video_id"], self.tasks.task_of_video()
        return {
            ids[number].as_py(): AnnotatedVideo(self.tasks.manifest.names[task_of_video[number]], steps=steps)
            for number, steps in self.tasks.true_steps().items()
        }

    def _recordings(self, knowledge: Knowledge) -> dict[int, list[list[int]]]:
        """By article."""
        videos = self._annotated()
        articles = articles_of_tasks(knowledge, [video.task for video in videos.values()]).tolist()
        marked = [
            Marked(name, video.task, article, video.steps)
            for (name, video), article in zip(videos.items(), articles, strict=True)
            if video.steps
        ]
        require_known_names(self.config, knowledge, marked)
        of_article = defaultdict(list)
        for video in marked:
            of_article[video.article].append(video.steps)
        bounds = knowledge.article_bounds
        found = {
            article: recordings_of(knowledge.headlines[bounds[article] : bounds[article + 1]], steps)
            for article, steps in of_article.items()
        }
        return {article: recordings for article, recordings in found.items() if recordings}

    def _count_decoded(self, steps: int) -> sparse.csr_array:
        if not (self.tasks and self.matches and self.matches.manifest.decoded):
            return sparse.csr_array((steps, steps))
        shards = self.matches.shards()
        count = min(len(shards), math.ceil(self.matches.features.manifest.segments / SEGMENTS_PER_GROUP))
        groups, slices = [shards[first::count] for first in range(count)], min(count, MOST_SLICES)
        annotated = np.array(list(self.tasks.true_steps()), np.int64)
        split = functools.partial(_count_group, steps, annotated, slices)
        return counting.total(
            map_reduce(self.config, "Counting orders", groups, split, counting.total, slices)
        )

    def _learn(self, evidence: Mapping[int, Evidence]) -> dict[int, np.ndarray]:
        if not self.tasks:
            return _learn_all(evidence)
        jobs = [{article: one} for article, one in evidence.items() if one.is_searched]
        counted = [(article, one) for article, one in evidence.items() if not one.is_searched]
        jobs += map(dict, itertools.batched(counted, COUNTED_PER_TASK))
        learnt = run_tasks(self.config, "Learning preconditions", _learn_all, jobs)
        return {article: pairs for some in learnt for article, pairs in some.items()}


def _count_group(
    steps: int, annotated: np.ndarray, slices: int, group: list[Matched]
) -> list[sparse.coo_array]:
    """Annotated videos are left out, since they count as recordings."""
    sums = counting.SparseSum((steps, steps))
    for shard in group:
        decoded, part = storage.read_table(str(shard.decoded)), shard.part
        video = np.repeat(np.arange(len(part.lengths)), part.lengths)
        step = np.where(np.isin(part.numbers, annotated)[video], NONE, decoded["step"].to_numpy())
        sums.add(count_decoded(video, step, decoded["chance"].to_numpy(), steps))
    return counting.slice_rows(sums.total(), slices)


def _learn_all(evidence: Mapping[int, Evidence]) -> dict[int, np.ndarray]:
    return {article: learn(one) for article, one in evidence.items()}
