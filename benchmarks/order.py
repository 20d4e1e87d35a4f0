"""How good the learnt preconditions are: `python -m benchmarks.order [graphs] [false_alarms]`.

The learner's constants were chosen on the first, third, fifth ... recipe by name. The others only test.
"""

import csv
import json
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import networkx
import numpy as np

from benchmarks.harness import REAL_DATA, report
from ray_paprika import learn_preconditions
from ray_paprika.labels.names import articles_of_tasks, plain_name
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.readers.annotations import AnnotatedVideo, read_steps
from ray_paprika.settings.load import load_config
from ray_paprika.timelines.order import Order, closure, reduction
from ray_paprika.timelines.order_pairs import count_recorded
from ray_paprika.timelines.order_recordings import listed_steps, recordings_of

COLUMNS = ["video", "task", "step", "start", "end"]  # without the error marks
Rows = list[dict[str, Any]]


def recorded_rows() -> Rows:
    with (REAL_DATA / "orders/steps.csv").open() as file:
        return list(csv.DictReader(file))


def marked(*marks: str) -> set[str]:
    return {row["video"] for row in recorded_rows() if any(row[mark] == "1" for mark in marks)}


def write_table(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def named_edges(graph: networkx.DiGraph) -> set[Any]:
    """With START and END. Steps of one name are told apart by their order."""
    seen: Counter[str] = Counter()
    names = {}
    for node in networkx.topological_sort(graph):
        name = plain_name(graph.nodes[node]["headline"])
        names[node] = name, seen[name]
        seen[name] += 1
    edges: set[Any] = {(names[before], names[after]) for before, after in graph.edges}
    edges |= {("START", names[node]) for node in graph if not graph.in_degree(node)}
    return edges | {(names[node], "END") for node in graph if not graph.out_degree(node)}


def true_edges(recipe: dict[str, Any]) -> set[Any]:
    graph = networkx.DiGraph(map(tuple, recipe["edges"]))
    steps = {int(node): name for node, name in recipe["steps"].items() if name not in ("START", "END")}
    networkx.set_node_attributes(graph, steps, "headline")
    return named_edges(graph.subgraph(steps))


def by_learner(table: Path) -> dict[str, set[Any]]:
    graph = learn_preconditions(table).to_networkx()
    tasks = networkx.get_node_attributes(graph, "task")
    return {
        task: named_edges(graph.subgraph(node for node in graph if tasks[node] == task))
        for task in set(tasks.values())
    }


def by_counting(table: Path, share: float) -> dict[str, set[Any]]:
    """A step needs those that come first in this share of the recordings."""
    videos, found = read_steps(str(table)).videos.values(), {}
    for task in {video.task for video in videos}:
        own = [video.steps for video in videos if video.task == task]
        names = listed_steps(own)
        counts = count_recorded(recordings_of(names, own), len(names))
        closed = closure((counts > 0) & (counts >= share * (counts + counts.T)))
        graph = networkx.DiGraph(reduction(closed & ~closed.T))
        networkx.set_node_attributes(graph, dict(enumerate(names)), "headline")
        found[task] = named_edges(graph)
    return found


def graphs(folder: Path) -> None:
    recipes = json.loads((REAL_DATA / "orders/graphs.json").read_text())
    truth = {task: true_edges(recipes[task]) for task in sorted(recipes)}
    for name, left_out, share in [("clean", marked("missing", "order_error"), 1), ("all", set(), 0.8)]:
        rows = [row for row in recorded_rows() if row["video"] not in left_out]
        table = write_table(folder / f"{name}.csv", rows)
        for method, found in [("counting", by_counting(table, share)), ("learner", by_learner(table))]:
            f1 = [
                200 * len(found[task] & true) / (len(found[task]) + len(true)) for task, true in truth.items()
            ]
            what = f"F1 from {name} recordings ({len({row['video'] for row in rows})}), {method}"
            report(
                what, with_error(f1), f"chosen on {with_error(f1[::2])}; the others {with_error(f1[1::2])}"
            )


def with_error(values: list[float]) -> str:
    return f"{statistics.fmean(values):.1f} ± {statistics.stdev(values) / len(values) ** 0.5:.1f}"


def false_alarms(folder: Path) -> None:
    """The share of the steps annotated in kitchen's validation videos that each order calls out of order."""
    path, output = REAL_DATA / "kitchen/config.yaml", f"output={folder}/output"
    pipeline = Pipeline(load_config(path, [output]))
    knowledge, annotations = pipeline.knowledge.build().load(), pipeline.annotations["kitchen"]
    written = set(map(plain_name, knowledge.headlines))
    for video in annotations.videos.values():  # a few names are misspelt
        video.steps = [step for step in video.steps if plain_name(step.name) in written]
    training = {name: annotations.videos[name] for name in sorted(annotations.in_split("train"))}

    def learnt_with(names: Iterable[str]) -> Order:
        rows = [
            dict(zip(COLUMNS, [name, training[name].task, step.name, step.start, step.end], strict=True))
            for name in names
            for step in training[name].steps
        ]
        given = f"corpus.annotations={write_table(folder / 'given.csv', rows)}"
        return Pipeline(load_config(path, [output, given])).order.build().load()

    def flagged(
        order: Order, videos: list[AnnotatedVideo], arrange: Callable[[list[int]], Any] = list
    ) -> str:
        wrong = total = 0
        for video in videos:
            [article] = articles_of_tasks(knowledge, [video.task])
            headlines = knowledge.headlines[slice(*knowledge.article_bounds[article : article + 2])]
            [ranks] = recordings_of(headlines, [video.steps])
            wrong += len(order.violations(article, arrange(ranks)))
            total += len(ranks)
        return f"{wrong / total:.1%} of {total}"

    validation, erred = sorted(annotations.in_split("validation")), marked("order_error")
    correct = [annotations.videos[name] for name in validation if name not in erred]
    mistaken = [annotations.videos[name] for name in validation if name in erred]
    one_each = {video.task: name for name, video in reversed(training.items())}.values()
    orders = {
        "the article": Order.of_articles(knowledge),
        "decoded videos": pipeline.order.build().load(),
        "decoded videos and one annotated per recipe": learnt_with(one_each),
        "annotated videos": learnt_with(training),
    }
    for name, order in orders.items():
        shuffled = flagged(order, correct * 10, np.random.default_rng(0).permutation)
        detail = f"with order errors {flagged(order, mistaken)}; shuffled {shuffled}"
        report(
            f"Out of order in {len(correct)} correct recordings, by {name}", flagged(order, correct), detail
        )


if __name__ == "__main__":
    for benchmark in sys.argv[1:] or ["graphs", "false_alarms"]:
        with tempfile.TemporaryDirectory() as temporary:
            {"graphs": graphs, "false_alarms": false_alarms}[benchmark](Path(temporary))
