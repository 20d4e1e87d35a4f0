"""A segment's labels in words, and its part of the graph as a picture."""

import io
import math
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.labels.objectives import kind_of
from ray_paprika.reports.tables import as_csv

BOX_CHARACTERS = 38


def _describe(knowledge: Knowledge, node: int, labels: Mapping[str, Any]) -> tuple[str, str]:
    """The headline and task of one of a node's steps: from the segment's own tasks, where there is one."""
    if node == knowledge.nodes:
        return "(background)", ""
    tasks = {knowledge.task_names[task] for task in labels["vtm_wikihow"]}
    step = max(np.flatnonzero(knowledge.node_of_step == node), key=lambda s: knowledge.titles[s] in tasks)
    return knowledge.headlines[step], knowledge.titles[step]


def in_words(graph: ProceduralGraph, labels: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """For each label column of one row, the id and the name of each label."""
    knowledge = graph.knowledge
    names: dict[str, Callable[[int], str]] = {
        "node": lambda node: _describe(knowledge, node, labels)[0],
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


def graphml(graph: ProceduralGraph) -> bytes:
    import networkx

    buffer = io.BytesIO()
    networkx.write_graphml(graph.to_networkx(), buffer)
    return buffer.getvalue()


def subgraph_picture(graph: ProceduralGraph, labels: Mapping[str, Any]) -> bytes:
    """Three columns: what comes before, the matched nodes, what comes after. A node may be in several."""
    from ray_paprika.reports.pictures import BLUE, GREEN, GREY, drawing, png

    knowledge = graph.knowledge
    columns = {"Before": labels["nrl_in_1"], "Matched": labels["vnm"], "After": labels["nrl_out_1"]}
    rows = max(3, *map(len, columns.values()))
    with drawing(12, 1.05 * rows + 1) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-0.4, 2.4), ylim=(rows - 0.4, -0.9))
        axes.axis("off")
        figure.suptitle(f"Video {labels['video_id']}, segment {labels['segment']}", fontweight="bold")
        heights = [
            {n: (rows - len(nodes)) / 2 + i for i, n in enumerate(nodes)} for nodes in columns.values()
        ]
        for x, title in enumerate(columns):
            axes.text(x, -0.75, f"{title}, best first", ha="center", color=GREY, fontsize=11)
            for node, y in heights[x].items():
                fill, edge = ("#ebf4ff", BLUE) if node in labels["vnm"] else ("white", GREY)
                axes.bar(x, 0.86, 0.64, y - 0.43, facecolor=fill, edgecolor=edge)
                headline, task = _describe(knowledge, node, labels)
                words = textwrap.fill(f"{node}: {headline}", BOX_CHARACTERS, max_lines=3)
                axes.text(x, y - 0.1, words, ha="center", va="center")
                axes.text(x, y + 0.35, textwrap.fill(task, 44, max_lines=1), ha="center", color=GREEN, size=8)
        for x in (0, 1):
            for source, start in heights[x].items():
                for target, end in heights[x + 1].items():
                    if max(source, target) < knowledge.nodes and (confidence := graph.edges[source, target]):
                        style = {"color": "black" if confidence == 1 else GREY, "lw": 1.6 * confidence**2}
                        arrow = {"arrowstyle": "-|>", "ls": "-" if confidence == 1 else "--", **style}
                        axes.annotate("", (x + 0.68, end), (x + 0.32, start), arrowprops=arrow)
        figure.supxlabel("Solid: confidence 1, as in an article. Dashed: seen in videos.", color=GREY, size=9)
        return png(figure)
