"""Matches → edges, and which nodes occur in which corpus tasks.

Each group of shards is summed once. The sums are cut into slices of the steps and nodes, and each slice is
added up on its own, so that no process holds the counts of the whole corpus.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from ray_paprika.graph import counting
from ray_paprika.graph.matching import Scores
from ray_paprika.graph.procedural_graph import ProceduralGraph, build_edges
from ray_paprika.graph.ranking import NONE, Ranked
from ray_paprika.pipeline.decode import marked_idle
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.match import Matched, MatchStage, segment_nodes
from ray_paprika.pipeline.tasks import TasksStage
from ray_paprika.runtime.parallel import map_reduce
from ray_paprika.settings.schema import Config
from ray_paprika.store.stage import Stage

PAIRS_PER_GROUP = 3_000_000
MOST_SLICES = 128


class GraphManifest(BaseModel):
    steps: int
    nodes: int
    largest_node: int
    edges: int
    edges_from_video_only: int
    wikihow_tasks: int
    corpus_tasks: int
    videos_without_task: int


@dataclass(frozen=True, eq=False)
class GraphStage(Stage[GraphManifest]):
    """Without matches and tasks, the graph of the articles alone."""

    name = "graph"
    version = 1
    reads_through = True

    tasks: TasksStage | None
    matches: MatchStage | None
    knowledge: KnowledgeStage

    def settings(self) -> dict[str, Any]:
        graph, labels = self.config.graph, self.config.labels
        return {
            "graph.min_transition": graph.min_transition,
            "graph.background_score": graph.background_score,
            "labels.tasks": labels.tasks,
            "labels.task_nodes": labels.task_nodes,
        }

    def work(self) -> GraphManifest:
        knowledge = self.knowledge.load()
        names = self.tasks.manifest.names if self.tasks else []
        slices = self._count(knowledge.node_of_step, len(names))
        transitions = (np.concatenate(side) for side in zip(*(s.transitions for s in slices), strict=True))
        graph = ProceduralGraph(
            knowledge,
            build_edges(knowledge, *transitions),
            names,
            counting.join_rankings([each.tasks_of_node for each in slices]),
            counting.join_rankings([each.nodes_of_task for each in slices]),
        )
        graph.save(self.folder)
        without_task = self.tasks.manifest.videos_without_task if self.tasks else 0
        return GraphManifest(**graph.statistics(), videos_without_task=without_task)

    def load(self) -> ProceduralGraph:
        return ProceduralGraph.load(self.folder, self.knowledge.load())

    def _count(self, node_of_step: np.ndarray, tasks: int) -> list["Strongest"]:
        if not (self.matches and self.tasks):
            counter = Counter(self.config, node_of_step, tasks, slices=1)
            return [counter.add_up(counter.count([]))]
        task_of_video = self.tasks.task_of_video()
        shards = [(shard, task_of_video[shard.part.numbers]) for shard in self.matches.shards()]
        per_segment = self.matches.manifest.pairs_per_segment + self.config.labels.nodes
        pairs = self.matches.features.manifest.segments * per_segment
        count = min(len(shards), math.ceil(pairs / PAIRS_PER_GROUP))
        groups = [shards[first::count] for first in range(count)]
        counter = Counter(self.config, node_of_step, tasks, slices=min(count, MOST_SLICES))
        return map_reduce(
            self.config, "Counting transitions", groups, counter.count, counter.add_up, counter.slices
        )


class Sums(NamedTuple):
    transitions: sparse.coo_array  # (steps, steps)
    occurrences: sparse.coo_array  # (nodes, tasks)


class Strongest(NamedTuple):
    transitions: tuple[np.ndarray, np.ndarray, np.ndarray]
    tasks_of_node: Ranked
    nodes_of_task: Ranked


@dataclass(frozen=True)
class Counter:
    config: Config
    node_of_step: np.ndarray
    tasks: int
    slices: int

    def count(self, group: list[tuple[Matched, np.ndarray]]) -> list[Sums]:
        """The sums of some shards, each with its videos' tasks, in slices."""
        settings, steps, nodes = self.config.graph, len(self.node_of_step), self.node_of_step.max() + 1
        transitions, occurrences = counting.SparseSum((steps, steps)), counting.SparseSum((nodes, self.tasks))
        for shard, task_of_video in group:
            table = shard.read("high_steps", "high_scores")
            scores, decoded = shard.scores_over(table, settings.match_threshold), shard.read_decoded()
            if decoded is not None:
                active = ~marked_idle(decoded)[scores.rows]
                scores = Scores(scores.rows[active], scores.steps[active], scores.values[active])
                scores = counting.with_decoded(
                    scores, decoded["step"].to_numpy(), 2 * settings.match_threshold
                )
            transitions.add(counting.transition_sums(scores, table["segment"].to_numpy(), steps))
            rows, node = segment_nodes(table, decoded, self.node_of_step, settings.background_score)
            task = np.repeat(task_of_video, shard.part.lengths)[rows]
            kept = (task != NONE) & (node < nodes)
            occurrences.add(
                sparse.csr_array((np.ones(kept.sum()), (node[kept], task[kept])), (nodes, self.tasks))
            )
        sliced = (counting.slice_rows(each.total(), self.slices) for each in (transitions, occurrences))
        return [Sums(*pair) for pair in zip(*sliced, strict=True)]

    def add_up(self, sums: list[Sums]) -> Strongest:
        """One slice of every group."""
        transitions, occurrences = (counting.total(side) for side in zip(*sums, strict=True))
        return Strongest(
            counting.strong_transitions(transitions, self.config.graph.min_transition),
            counting.greatest_counts(occurrences, self.config.labels.tasks),
            counting.greatest_counts(occurrences.T, self.config.labels.task_nodes),
        )
