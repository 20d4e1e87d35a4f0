"""Where an article's rival methods and its lists of variations begin.

How-to articles often run several methods together, and their steps come without headings. A place is cut when
its signs add up to more than `DOUBT`. The weights are a logistic regression on the `fit` articles of
benchmarks/plan_methods.csv and on YouCook2 plans, which have one method each. The words are English.
"""

import math
import re
from collections.abc import Sequence

import numpy as np

from ray_paprika.planning.alignment import prefix_scores
from ray_paprika.readers.arrays import unit_rows

NEVER_CUT = 8  # an article of so few steps is short enough as it is
LEAST_STEPS = 3  # of a method
LONGEST_COMPARED = 30  # steps; it bounds the time for a very long article
DOUBT = 2.8
RIVAL_LIKENESS = 0.25

CLOSES = re.compile(
    r"^\W*(finished|done|enjoy|serve|project completed)\b"
    r"|\b(and|then) (serve|enjoy)\b|before (serving|enjoying)",
    re.I,
)
OFTEN_LAST = re.compile(r"^\W*(store|garnish|repeat|wear)\b|\bdry\b", re.I)
OPENS = re.compile(r"^\W*(gather|buy|purchase|choose|select|find(?! out)|get|pick|preheat)\b", re.I)
VARIES = re.compile(
    r"^\W*(try|substitute|switch|experiment|alternatively|consider)\b|\bif you (want|prefer|like)\b"
    r"|\b(flavou?r|variations?|option|twist|alternative|favou?rite)\b"
    r"|\bfor (an? |some )?(extra|more|added)\b",
    re.I,
)


def method_bounds(steps: Sequence[str], vectors: np.ndarray) -> list[int]:
    """Method `m` has the steps from `bounds[m]` up to `bounds[m + 1]`."""
    if len(steps) <= NEVER_CUT:
        return [0, len(steps)]
    signs, bounds = _Signs(steps, vectors), [0]
    for place in range(LEAST_STEPS, len(steps) - 1):
        start = bounds[-1]
        if place - start < LEAST_STEPS or (here := signs.of_cut(start, place)) <= DOUBT:
            continue
        soon_after = range(place + 1, min(place + 4, len(steps) - 1))
        if all(here >= signs.of_cut(start, later) for later in soon_after):
            bounds.append(place)
    return [*bounds, len(steps)]


class _Signs:
    def __init__(self, steps: Sequence[str], vectors: np.ndarray) -> None:
        self.steps = steps
        self.actions = _actions(vectors)
        self.varies = np.array([bool(VARIES.search(step)) for step in steps])

    def of_cut(self, start: int, place: int) -> float:
        """That the method which began at `start` ends before `place`."""
        last, following, actions = self.steps[place - 1], self.steps[place], self.actions
        begins_alike = (actions[[0, start]] @ actions[place]).max()
        ends_alike = (actions[[-1, start - 1]] @ actions[place - 1]).max()
        runs_on = actions[place - 1] @ actions[place]
        varies_more = self.varies[place:].mean() - self.varies[start:place].mean()
        return float(
            3.7 * bool(CLOSES.search(last))
            + 1.8 * bool(OFTEN_LAST.search(last))
            - 3.6 * bool(CLOSES.search(following))
            + 3.4 * bool(OPENS.search(following))
            + 3.4 * varies_more
            + 1.8 * begins_alike
            + 2.4 * ends_alike
            - 1.8 * runs_on
            + 2.0 * self._done_again(start, place)
            - 1.1 * (place - start == LEAST_STEPS)
            - 2.3 * (len(self.steps) - place < LEAST_STEPS)
        )

    def _done_again(self, start: int, place: int) -> float:
        """How well the steps from `place` on align with those before it."""
        length = min(place - start, LONGEST_COMPARED)
        across = self.actions[start : start + length] @ self.actions[place : place + length + 3].T
        best_with_any_end = max(prefix_scores(across, gap=0.15)[-1])
        return max(best_with_any_end, 0) / math.sqrt(length)


def is_rival(vectors: np.ndarray, first: slice, later: slice) -> bool:
    """Whether a later stretch does the first method's work again. If not, it lists tips or variations."""
    actions = _actions(vectors)
    likeness = (actions[first] @ actions[later].T).max(1).mean()
    return len(actions[later]) >= LEAST_STEPS and likeness >= RIVAL_LIKENESS


def _actions(vectors: np.ndarray) -> np.ndarray:
    """An article's steps without their subject, which they all share."""
    return unit_rows(vectors - vectors.mean(0))
