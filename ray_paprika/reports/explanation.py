"""A segment's labels in words, and the graph as files."""

import io
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.preconditions import Preconditions
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.labels.objectives import kind_of
from ray_paprika.reports.tables import as_csv


class Segment(NamedTuple):
    labels: dict[str, Any]  # its row of the labels
    start: float
    end: float
    task: str | None  # as the corpus gives it
    true_steps: list[str]
    step_scores: np.ndarray  # its match with every step


def describe_node(knowledge: Knowledge, node: int, labels: Mapping[str, Any]) -> tuple[str, str]:
    """The headline and task of one of a node's steps: from the segment's own tasks, where there is one."""
    if node == knowledge.nodes:
        return "(background)", ""
    decoded = labels.get("step", -1)
    if decoded >= 0 and knowledge.node_of_step[decoded] == node:
        return knowledge.headlines[decoded], knowledge.titles[decoded]
    tasks = {knowledge.task_names[task] for task in labels["vtm_wikihow"]}
    step = max(np.flatnonzero(knowledge.node_of_step == node), key=lambda s: knowledge.titles[s] in tasks)
    return knowledge.headlines[step], knowledge.titles[step]


def in_words(graph: ProceduralGraph, labels: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """For each label column of one row, the id and the name of each label."""
    knowledge = graph.knowledge
    names: dict[str, Callable[[int], str]] = {
        "node": lambda node: describe_node(knowledge, node, labels)[0],
        "step": knowledge.headlines.__getitem__,
        "wikihow_task": knowledge.task_names.__getitem__,
        "corpus_task": graph.corpus_tasks.__getitem__,
    }
    return {
        column: [{"id": label, "name": names[kind_of(column)](label)} for label in ids]
        for column, ids in labels.items()
        if isinstance(ids, list)
    }


def largest_nodes(graph: ProceduralGraph, count: int = 20, examples: int = 5) -> bytes:
    """CSV: a few members of each of the largest nodes."""
    knowledge, rows = graph.knowledge, []
    sizes = np.bincount(knowledge.node_of_step)
    for node in np.argsort(-sizes, kind="stable")[:count]:
        members = np.flatnonzero(knowledge.node_of_step == node)
        for step in members[:: math.ceil(len(members) / examples)]:
            rows.append([node, len(members), knowledge.headlines[step], knowledge.titles[step]])
    return as_csv((["node", "steps", "headline", "task"], rows))


def preconditions_csv(preconditions: Preconditions) -> bytes:
    table = preconditions.to_table()
    return as_csv((table.column_names, [list(row.values()) for row in table.to_pylist()]))


def graphml(graph: ProceduralGraph | Preconditions) -> bytes:
    import networkx

    buffer = io.BytesIO()
    networkx.write_graphml(graph.to_networkx(), buffer)
    return buffer.getvalue()
