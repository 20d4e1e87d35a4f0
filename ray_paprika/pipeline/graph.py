"""Matches → edges, and which nodes occur in which corpus tasks."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from ray_paprika.graph import counting
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.matching import Scores
from ray_paprika.graph.procedural_graph import ProceduralGraph, build_edges
from ray_paprika.graph.ranking import NONE, Ranked
from ray_paprika.pipeline.match import matched_nodes
from ray_paprika.readers import shards
from ray_paprika.readers.corpus_tasks import read_video_tasks
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

PAIRS_PER_PART = 3_000_000
MOST_PARTS = 32  # every part reads all matches, so a cap keeps the time linear


class Part(NamedTuple):
    transitions: tuple[np.ndarray, np.ndarray, np.ndarray]
    tasks_of_node: Ranked
    nodes_of_task: Ranked


def build_graph(config: Config, knowledge: Artifact, matches: Artifact | None, videos: set[str]) -> Artifact:
    """Without `matches`, the graph of the articles alone."""
    corpus, labels = config.corpus, config.labels
    task_files = [storage.content_hash(path) for path in (corpus.tasks, corpus.task_names)]
    recipe = config.graph, labels.tasks, labels.task_nodes, task_files
    artifact = Artifact.of(config.output, "graph", knowledge, matches, recipe)

    def make() -> dict[str, Any]:
        task_of_video = read_video_tasks(corpus.tasks, corpus.task_names, videos) if corpus.tasks else {}
        task_id = {name: index for index, name in enumerate(sorted(set(task_of_video.values())))}
        ids = {video: task_id[name] for video, name in task_of_video.items()}
        sizes = knowledge.manifest.steps, knowledge.manifest.nodes, len(task_id)
        if matches:
            pairs = sum(matches.manifest["rows"]) * (matches.manifest["pairs_per_segment"] + labels.nodes)
            count = min(MOST_PARTS, math.ceil(pairs / PAIRS_PER_PART))
            paths = [matches.shard(index) for index in range(len(matches.manifest["rows"]))]
            work = functools.partial(_sum_part, config, paths, ids, sizes, count)
            parts = run_tasks(config, "Counting transitions", work, range(count))
        else:
            parts = [_sum_part(config, [], ids, sizes, 1, 0)]
        steps = Knowledge.load(knowledge.folder)
        transitions = (np.concatenate(side) for side in zip(*(p.transitions for p in parts), strict=True))
        graph = ProceduralGraph(
            steps,
            build_edges(steps, *transitions),
            list(task_id),
            counting.join_rankings([part.tasks_of_node for part in parts]),
            counting.join_rankings([part.nodes_of_task for part in parts]),
        )
        graph.save(artifact.folder)
        extra = {"videos_without_task": len(videos) - len(ids), "knowledge": knowledge.fingerprint}
        return graph.statistics() | extra

    return artifact.build(make)


def open_graph(graph: Artifact) -> ProceduralGraph:
    output = graph.folder.rsplit("/", 2)[0]
    return ProceduralGraph.load(
        graph.folder, Knowledge.load(f"{output}/knowledge/{graph.manifest['knowledge']}")
    )


def _sum_part(
    config: Config,
    paths: list[str],
    task_of_video: dict[str, int],
    sizes: tuple[int, ...],
    parts: int,
    part: int,
) -> Part:
    steps, nodes, tasks = sizes
    transitions, occurrences = counting.SparseSum((steps, steps)), counting.SparseSum((nodes, tasks))
    for path in paths:
        table = storage.read_table(
            path, ["video_id", "segment", "nodes", "best_score", "over_steps", "over_scores"]
        )
        over = Scores(
            *shards.from_list_column(table["over_steps"]), shards.from_list_column(table["over_scores"])[1]
        )
        transitions.add(counting.transition_sums(over, table["segment"].to_numpy(), steps, part, parts))
        rows, matched = matched_nodes(table, config.graph.background_score, nodes)
        task = _task_of_row(table, task_of_video)[rows]
        mine = (task != NONE) & (matched < nodes) & (matched % parts == part)
        occurrences.add(sparse.csr_array((np.ones(mine.sum()), (matched[mine], task[mine])), (nodes, tasks)))
    counts = occurrences.total()
    return Part(
        counting.strong_transitions(transitions.total(), config.graph.min_transition),
        counting.greatest_counts(counts, config.labels.tasks),
        counting.greatest_counts(counts.T, config.labels.task_nodes),
    )


def _task_of_row(table: pa.Table, task_of_video: dict[str, int]) -> np.ndarray:
    is_first = table["segment"].to_numpy() == 0
    tasks = [task_of_video.get(video, NONE) for video in table["video_id"].filter(is_first).to_pylist()]
    return np.array(tasks, np.int32)[np.cumsum(is_first) - 1]
