"""The labels beside the truth, for those corpus videos that are annotated."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import plain_name
from ray_paprika.pipeline.label import LabelsStage
from ray_paprika.readers.annotations import Annotations, Step
from ray_paprika.reports.explanation import Segment
from ray_paprika.store import storage


class LabelReview:
    def __init__(self, labels: LabelsStage, benchmarks: Mapping[str, Annotations]) -> None:
        self.labels, self.benchmarks = labels.build(), benchmarks
        self.tasks = labels.graph.tasks
        self.videos = labels.features.table("video_id", "shard")
        given = self.tasks.true_steps() if self.tasks else {}
        self.given = {self.videos["video_id"][number].as_py(): steps for number, steps in given.items()}

    def true_steps(self, video: str) -> list[Step]:
        annotated = (notes.videos[video].steps for notes in self.benchmarks.values() if video in notes.videos)
        return self.given.get(video) or next(filter(None, annotated), [])

    @cached_property
    def accuracy(self) -> list[dict[str, Any]]:
        """A row per benchmark, and another for those of its videos whose steps labelling was given."""
        annotated = {name: self._among(notes) for name, notes in self.benchmarks.items()}
        if not any(map(len, annotated.values())):
            return []
        names = _node_names(self.labels.graph.knowledge.load())
        known = set().union(*names)
        followed = self.given if self.labels.config.labels.source == "decoded" else {}
        rows = []
        for benchmark, videos in annotated.items():
            tallies: dict[bool, dict[str, tuple[int, int]]] = {False: {}, True: {}}
            for video, nodes, times in self._best_nodes(videos):
                steps = self.benchmarks[benchmark].videos[video].steps
                truths = [{plain_name(step.name) for step in _during(steps, pair)} & known for pair in times]
                right = [
                    bool(truth & names[node]) for truth, node in zip(truths, nodes, strict=True) if truth
                ]
                if right:
                    tallies[video in followed][video] = sum(right), len(right)
            rows += [_row(benchmark, supplied, found) for supplied, found in tallies.items() if found]
        return rows

    def segment(self, video: str, number: int, knowledge: Knowledge) -> Segment:
        place = pc.index(self.videos["video_id"], video).as_py()
        part = self.labels.features.parts()[self.videos["shard"][place].as_py()]
        stored = next(found for found in part.videos() if found.id == video)
        task = self.tasks.task_of_video()[place] if self.tasks else NONE
        scale = self.labels.matches.manifest.score_scale
        return Segment(
            labels=self.labels.of_video(video)[number],
            start=float(stored.times[number, 0]),
            end=float(stored.times[number, 1]),
            task=self.tasks.manifest.names[task] if self.tasks and task != NONE else None,
            true_steps=[step.name for step in _during(self.true_steps(video), stored.times[number])],
            step_scores=scale * (knowledge.embeddings @ stored.features[number]),
        )

    def examples(self, count: int) -> list[tuple[str, int]]:
        """Segments at random, of annotated videos if there are any."""
        annotated = pa.concat_tables([self.videos.slice(0, 0), *map(self._among, self.benchmarks.values())])
        videos = (annotated if len(annotated) else self.videos).slice(0, count)  # they are in a random order
        random, chosen = np.random.default_rng(0), []
        for video, _, times in self._best_nodes(videos):
            in_a_step = [n for n, pair in enumerate(times) if _during(self.true_steps(video), pair)]
            chosen.append((video, int(random.choice(in_a_step or range(len(times))))))
        return chosen

    def _among(self, notes: Annotations) -> pa.Table:
        with_steps = [name for name, video in notes.videos.items() if video.steps]
        return self.videos.filter(pc.is_in(self.videos["video_id"], pa.array(with_steps, pa.string())))

    def _best_nodes(self, videos: pa.Table) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each video's id, and its segments' first nodes and times."""
        wanted, parts = set(videos["video_id"].to_pylist()), self.labels.features.parts()
        for shard in sorted(set(videos["shard"].to_pylist())):
            nodes = pc.list_element(
                storage.read_table(self.labels.shard(shard), ["vnm"])["vnm"], 0
            ).to_numpy()
            yield from (
                (video, nodes[rows], times) for video, rows, times in parts[shard].times() if video in wanted
            )


def _during(steps: list[Step], times: np.ndarray) -> list[Step]:
    """Those going on at the middle of a segment."""
    middle = (times[0] + times[1]) / 2
    return [step for step in steps if step.start <= middle < step.end]


def _node_names(knowledge: Knowledge) -> list[set[str]]:
    names: list[set[str]] = [set() for _ in range(knowledge.nodes + 1)]  # the last is the background
    for node, headline in zip(knowledge.node_of_step, knowledge.headlines, strict=True):
        names[node].add(plain_name(headline))
    return names


def _row(benchmark: str, supplied: bool, tallies: Mapping[str, tuple[int, int]]) -> dict[str, Any]:
    accuracy = Estimate.of_ratio(tallies)
    return {
        "benchmark": benchmark,
        "videos": len(tallies),
        "segments": sum(count for _, count in tallies.values()),
        "accuracy": accuracy.value,
        "error": accuracy.error,
        "supplied": supplied,
    }
