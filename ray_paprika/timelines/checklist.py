"""What was done, skipped or out of order, and what may come next. Steps are ranks in their article."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.timelines.histories import Histories
from ray_paprika.timelines.moves import jumps
from ray_paprika.timelines.order import Order
from ray_paprika.timelines.weights import FITTED

DONE, SKIPPED, OUT_OF_ORDER = "done", "skipped", "out_of_order"
NEXT_STEPS, LEAST_NEXT_CHANCE = 3, 0.05
ASKED_HISTORIES = 30
AGAINST_WRITTEN_ORDER = 0.4
SURELY_PLACED = 0.5  # a step that is nowhere likelier than this is never called out of order


class Check(NamedTuple):
    status: str
    rows: slice | None  # its main stretch
    precondition: int | None  # the step that it clashes with
    due: bool  # false if an unfinished video may yet come to it


def check_steps(
    order: Order, article: int, chances: np.ndarray, path: np.ndarray, whole: bool
) -> list[Check]:
    """One for each step. A step is skipped exactly if the `path` does not show it."""
    preconditions = order.preconditions(article)
    is_shown = np.isin(np.arange(len(preconditions)), path)
    shown = np.flatnonzero(is_shown).tolist()
    stretches = {step: _main_stretch(chances[:, step], path == step) for step in shown}
    placed = [step for step, rows in stretches.items() if chances[rows, step].max() >= SURELY_PLACED]
    broken = order.violations(article, sorted(placed, key=lambda step: stretches[step].start))
    is_due = whole | is_shown | preconditions @ is_shown

    checks = []
    for step, due in enumerate(is_due.tolist()):
        status = OUT_OF_ORDER if step in broken else DONE if step in stretches else SKIPPED
        checks.append(Check(status, stretches.get(step), broken.get(step), due))
    return checks


def _main_stretch(chances: np.ndarray, is_shown: np.ndarray) -> slice:
    """The stretch that holds most of a step's chance."""
    edges = np.flatnonzero(np.diff(is_shown, prepend=False, append=False)).tolist()
    stretches = [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
    return max(stretches, key=lambda rows: chances[rows].sum())


def likely_next(
    order: Order, article: int, histories: Histories, shown: Sequence[int] = ()
) -> list[tuple[int, float]]:
    """Steps whose preconditions are met, with their chances; but none that a timeline has `shown` already."""
    steps = histories.done.shape[1]
    # Histories that differ only in their state have the same steps to choose from.
    _, firsts, group = np.unique(histories.hashes, return_index=True, return_inverse=True)
    of_groups = np.bincount(group, histories.chances)
    asked = np.argsort(-of_groups)[:ASKED_HISTORIES]
    is_free = np.zeros((len(firsts), steps), bool)
    for number in asked:
        is_free[number, order.may_come_next(article, np.flatnonzero(histories.done[firsts[number]]))] = True

    freedom = is_free[group].astype(float)
    if np.array_equal(order.preconditions(article), np.triu(np.ones((steps, steps), bool), 1)):
        # The written order is only one of many, so it rules nothing out.
        freedom += AGAINST_WRITTEN_ORDER * (~histories.done & np.isin(group, asked)[:, None])
    weights = (jumps(steps, FITTED.unfinished)[histories.states % steps] + 1e-9) * freedom
    shares = weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)
    chances = histories.chances @ shares / of_groups[asked].sum()
    chances[list(shown)] = 0
    best = np.argsort(-chances)[:NEXT_STEPS]
    return [
        (int(step), min(float(chances[step]), 1.0)) for step in best if chances[step] >= LEAST_NEXT_CHANCE
    ]
