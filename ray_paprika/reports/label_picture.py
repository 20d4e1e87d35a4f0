"""A segment's part of the graph, under what is known of the segment."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ray_paprika.graph.procedural_graph import ProceduralGraph
from ray_paprika.labels.names import plain_name
from ray_paprika.reports.explanation import Segment, describe_node
from ray_paprika.reports.pictures import BLUE, GREEN, GREY, drawing, png
from ray_paprika.reports.timeline import clock

BOX_CHARACTERS = 38
LABEL_FILL = "#dbeafe"
LEGEND = [
    Patch(facecolor=LABEL_FILL, edgecolor=BLUE, label="The segment's label"),
    Patch(facecolor="white", edgecolor=GREEN, linewidth=3, label="The true step"),
    Line2D([], [], color="black", label="Follows in an article, or most often in videos"),
    Line2D([], [], color=GREY, linestyle="--", label="Follows in videos; thicker is more often"),
]
FOOTNOTE = "In a box: the node and its step, its article, and the step's match score for this segment."


def label_picture(graph: ProceduralGraph, segment: Segment) -> bytes:
    """Three columns: what comes before, the label, what comes after. A node may be in several."""
    labels = segment.labels
    columns = {"Before": labels["nrl_in_1"], "Label": labels["vnm"], "After": labels["nrl_out_1"]}
    rows = max(2, *map(len, columns.values()))
    heights = [
        {node: (rows - len(nodes)) / 2 + place for place, node in enumerate(nodes)}
        for nodes in columns.values()
    ]
    with drawing(12, 1.05 * rows + 2) as figure:
        axes = figure.subplots()
        axes.set(xlim=(-0.4, 2.4), ylim=(rows - 0.4, -0.9))
        axes.axis("off")
        span = f"{clock(segment.start)} to {clock(segment.end)}"
        figure.suptitle(f"Video {labels['video_id']}, segment {labels['segment']}, {span}", fontweight="bold")
        axes.set_title(_facts(segment), fontsize=10)
        for x, title in enumerate(columns):
            axes.text(x, -0.65, f"{title}, best first", ha="center", color=GREY, fontsize=11)
            for node, y in heights[x].items():
                _draw_node(axes, graph, segment, node, x, y)
        for x in (0, 1):
            _draw_edges(axes, graph, x, heights[x], heights[x + 1])
        figure.legend(handles=LEGEND, loc="outside lower center", ncols=4, frameon=False, title=FOOTNOTE)
        return png(figure)


def _facts(segment: Segment) -> str:
    task = segment.task or "not given"
    truth = "; ".join(segment.true_steps) or "none annotated"
    if segment.labels.get("step", -1) >= 0:
        source = f"Label: decoded from the whole video, with chance {segment.labels['chance']:.0%}"
    else:
        source = "Label: the best matches"
    best = f"best match score of any step: {segment.step_scores.max():.1f}"
    lines = [f"Task: {task}", f"True step: {truth}", f"{source}; {best}"]
    return "\n".join(textwrap.fill(line, 150, max_lines=1) for line in lines)


def _draw_node(axes: Any, graph: ProceduralGraph, segment: Segment, node: int, x: int, y: float) -> None:
    knowledge = graph.knowledge
    steps = np.flatnonzero(knowledge.node_of_step == node)
    true_names = set(map(plain_name, segment.true_steps))
    is_label = node in segment.labels["vnm"]
    style: dict[str, Any] = {"facecolor": "white", "edgecolor": GREY}
    if is_label:
        style = {"facecolor": LABEL_FILL, "edgecolor": BLUE}
    if any(plain_name(knowledge.headlines[step]) in true_names for step in steps):
        style |= {"edgecolor": GREEN, "linewidth": 3}
    axes.bar(x, 0.86, 0.64, y - 0.43, **style)
    headline, task = describe_node(knowledge, node, segment.labels)
    words = textwrap.fill(f"{node}: {headline}", BOX_CHARACTERS, max_lines=3)
    axes.text(x, y - 0.1, words, ha="center", va="center")
    if len(steps):  # the background has none
        below = f"{textwrap.fill(task, 34, max_lines=1)} · score {segment.step_scores[steps].max():.1f}"
        axes.text(x, y + 0.33, below, ha="center", color=GREY, size=8)


def _draw_edges(
    axes: Any, graph: ProceduralGraph, x: int, sources: dict[int, float], targets: dict[int, float]
) -> None:
    for source, start in sources.items():
        for target, end in targets.items():
            is_background = max(source, target) >= graph.knowledge.nodes
            confidence = 0 if is_background else graph.edges[source, target]
            if confidence:
                colour, line = ("black", "-") if confidence == 1 else (GREY, "--")
                arrow = {"arrowstyle": "-|>", "ls": line, "color": colour, "lw": 0.3 + 1.3 * confidence**2}
                axes.annotate("", (x + 0.68, end), (x + 0.32, start), arrowprops=arrow)
