"""A batch's labels, as the belief adapter's loss takes them. The readers do this, so it needs no PyTorch.

All that depends on the labels' values is settled here. What is left for the trainer is arithmetic on arrays
that may be padded with zeros, which a GPU can replay as one graph.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.labels.objectives import Target
from ray_paprika.pretraining.batches import Arrays, ranges

SAMPLED_CLASSES = 256
MOST_ARTICLES = 64
ROUND_TO = 32  # a product of a shape that has not come up before costs a CPU several times as much


class Labels(NamedTuple):
    """One target's labels in a batch."""

    segments: np.ndarray  # that have any
    articles: np.ndarray  # one for each of those
    owner: np.ndarray  # for each label, its segment's place among those
    ranks: np.ndarray  # for each label, its step's place in the article


class Kinds(NamedTuple):
    """The targets' numbers, by what they ask for."""

    steps: list[int]
    articles: list[int]  # those of `steps` come first
    corpus_tasks: list[int]

    @classmethod
    def of(cls, targets: Sequence[Target]) -> "Kinds":
        def numbers(*kinds: str) -> list[int]:
            return [number for number, target in enumerate(targets) if target.kind in kinds]

        steps = numbers("node", "step")
        return cls(steps, steps + numbers("wikihow_task"), numbers("corpus_task"))


class BeliefTargets:
    def __init__(self, targets: Sequence[Target], knowledge: Knowledge) -> None:
        self.targets, self.kinds = targets, Kinds.of(targets)
        self.article = knowledge.article_of_step.astype(np.int64)
        self.starts = knowledge.article_bounds[:-1].astype(np.int64)
        self.sizes = np.diff(knowledge.article_bounds).astype(np.int64)
        self.step_of_node = StepOfClass(self.article, knowledge.node_of_step)
        self.step_of_task = StepOfClass(self.article, knowledge.task_of_step)

    def __call__(self, batch: Arrays, random: np.random.Generator) -> Arrays:
        count, positions = len(batch["features"]), batch["positions"]
        arrays = {name: batch[name] for name in ("features", "positions", "present", "aside")}
        arrays["partners"] = random.permutation(count)
        for number in self.kinds.corpus_tasks:
            arrays |= self._corpus_tasks(batch, number, random)
        labels = [self._in_one_article(batch, number) for number in self.kinds.articles]
        if labels:
            named, votes = np.unique(np.concatenate([each.articles for each in labels]), return_counts=True)
            arrays |= self._articles(labels, named, count, random)
        if self.kinds.steps:
            # The bound matters where labels scatter.
            most = max(2 * int((positions == 0).sum()), MOST_ARTICLES)
            scored = named[np.argsort(-votes, kind="stable")[:most]]
            arrays |= self._steps(labels[: len(self.kinds.steps)], scored, count)
        arrays = {name: _rounded_up(array) for name, array in arrays.items()}
        # Of these two only the length counts.
        arrays["longest_video"] = np.zeros(positions.max() + 1, bool)
        if self.kinds.steps:
            arrays["longest_article"] = np.zeros(max(1, arrays["sizes"].max()), bool)
        return arrays

    def _in_one_article(self, batch: Arrays, number: int) -> Labels:
        """A segment's labels in its own article or, if it has none there, in that of its first label."""
        rows, ids, kind = batch[f"rows/{number}"], batch[f"labels/{number}"], self.targets[number].kind
        own = self.article[batch["steps"]]
        if kind == "node":
            in_graph = ids < len(self.step_of_node.first)  # the background node has no step
            rows, ids = rows[in_graph], ids[in_graph]
        if kind != "step":
            step_of_class = self.step_of_node if kind == "node" else self.step_of_task
            ids = step_of_class(ids, own[rows])
        is_first = np.diff(rows, prepend=-1) > 0
        segments, owner = rows[is_first], np.cumsum(is_first) - 1
        article = self.article[ids]
        has_own = np.bincount(owner[article == own[rows]], minlength=len(segments)) > 0
        articles = np.where(has_own, own[segments], article[is_first])
        inside = article == articles[owner]
        return Labels(segments, articles, owner[inside], (ids - self.starts[article])[inside])

    def _articles(
        self, labels: list[Labels], named: np.ndarray, count: int, random: np.random.Generator
    ) -> Arrays:
        """For each segment and target, its article's column among the `named` ones and a sample."""
        articles = _with_a_sample(named, len(self.sizes), random)
        columns = np.zeros((count, len(labels)), np.int64)
        has_article = np.zeros((count, len(labels)), np.float32)
        for place, each in enumerate(labels):
            columns[each.segments, place] = np.searchsorted(articles, each.articles)
            has_article[each.segments, place] = 1
        return {
            "articles": articles,
            "is_article": np.ones(len(articles), bool),
            "article_columns": columns,
            "has_article": has_article,
        }

    def _steps(self, labels: list[Labels], scored: np.ndarray, count: int) -> Arrays:
        """For each segment and target, where its article's steps are among those of the `scored` articles."""
        size_of, first_column_of = np.zeros_like(self.sizes), np.zeros_like(self.sizes)
        size_of[scored] = self.sizes[scored]
        first_column_of[scored] = np.cumsum(self.sizes[scored]) - self.sizes[scored]
        sizes, first_columns = np.zeros((2, count, len(labels)), np.int64)
        cells, shares = [], []
        for place, each in enumerate(labels):
            sizes[each.segments, place] = size_of[each.articles]
            first_columns[each.segments, place] = first_column_of[each.articles]
            cells.append(each.segments[each.owner] * len(labels) + place)
            shares.append(_shares(each.owner))
        cell = np.concatenate(cells)
        kept = sizes.ravel()[cell] > 0
        return {
            "scored_steps": ranges(self.starts[scored], self.sizes[scored]),
            "sizes": sizes,
            "first_columns": first_columns,
            "label_cells": cell[kept],
            "label_ranks": np.concatenate([each.ranks for each in labels])[kept],
            "label_shares": np.concatenate(shares)[kept],
        }

    def _corpus_tasks(self, batch: Arrays, number: int, random: np.random.Generator) -> Arrays:
        rows, ids = batch[f"rows/{number}"], batch[f"labels/{number}"]
        kept = ~batch["aside"][rows]
        tasks = _with_a_sample(ids[kept], self.targets[number].classes, random)
        return {
            f"tasks/{number}": tasks,
            f"is_task/{number}": np.ones(len(tasks), bool),
            f"task_rows/{number}": rows[kept],
            f"task_columns/{number}": np.searchsorted(tasks, ids[kept]),
            f"task_shares/{number}": _shares(rows[kept]),
        }


class StepOfClass:
    """A node's or a task's step in a given article, else its first step."""

    def __init__(self, article_of_step: np.ndarray, class_of_step: np.ndarray) -> None:
        self.first = np.unique(class_of_step, return_index=True)[1]
        pairs = article_of_step * len(self.first) + class_of_step
        self.pairs, self.step_of_pair = np.unique(pairs, return_index=True)

    def __call__(self, classes: np.ndarray, articles: np.ndarray) -> np.ndarray:
        wanted = articles * len(self.first) + classes
        place = np.minimum(np.searchsorted(self.pairs, wanted), len(self.pairs) - 1)
        return np.where(self.pairs[place] == wanted, self.step_of_pair[place], self.first[classes])


def _with_a_sample(labels: np.ndarray, classes: int, random: np.random.Generator) -> np.ndarray:
    others = random.choice(classes, min(classes, SAMPLED_CLASSES), replace=False)
    return np.union1d(labels, others)


def _shares(owner: np.ndarray) -> np.ndarray:
    """A segment's labels share a weight of 1."""
    return (1 / np.bincount(owner)[owner]).astype(np.float32)


def _rounded_up(array: np.ndarray) -> np.ndarray:
    """With zeros after it. Never empty."""
    rows = ROUND_TO * max(1, -(-len(array) // ROUND_TO))
    padding = np.zeros((rows - len(array), *array.shape[1:]), array.dtype)
    return np.concatenate([array, padding])
