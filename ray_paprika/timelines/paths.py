"""From chances to one step, or none, for each segment."""

import numpy as np

from ray_paprika.evaluation.localization import best_moments
from ray_paprika.timelines.decoding import IDLE
from ray_paprika.timelines.evidence import SEGMENTS_PER_STEP

IDLE_WORTH = 0.45  # a step that is missed costs a reader more than a pause that is missed
FAINT_STEP_POWER = 0.5  # a step that is nowhere clear would else lose all its segments to its neighbours
SWITCH_COST = 0.4  # in segments named right
ANCHOR_WORTH = 100
OUT_OF_PLACE = 0.2  # of its chance counts where a missing step would break the order


def worth_of(chances: np.ndarray) -> np.ndarray:
    """What naming each step, or none, is expected to be worth to a reader."""
    return chances * np.append(np.ones(chances.shape[-1] - 1), IDLE_WORTH)


def best_path(
    chances: np.ndarray, allowed: np.ndarray, required: np.ndarray, preconditions: np.ndarray
) -> np.ndarray:
    """An `allowed` step or IDLE for each segment: right as often as may be, with few switches.

    Each `required` step gets a segment, as long as there are enough.
    """
    worth = worth_of(chances)
    worth[:, :IDLE] /= (chances[:, :IDLE].max(0) + 0.05) ** FAINT_STEP_POWER
    worth[:, np.flatnonzero(~allowed)] = -np.inf
    switch_cost = SWITCH_COST * min(1, len(chances) / len(allowed) / SEGMENTS_PER_STEP)
    path = _viterbi(worth, switch_cost)

    missing = np.setdiff1d(np.flatnonzero(required), path)
    if len(missing):
        steps = [step for step in _in_sequence(chances, path, missing, preconditions) if required[step]]
        steps = _likeliest(chances, steps, len(chances))
        anchors = best_moments(np.log(chances[:, steps] + 1e-12))
        worth[anchors, steps] += ANCHOR_WORTH
        path = _without_splits(_viterbi(worth, switch_cost), missing, worth)
    return path


def _in_sequence(
    chances: np.ndarray, path: np.ndarray, missing: np.ndarray, preconditions: np.ndarray
) -> list[int]:
    """The path's steps and the missing ones, by their likeliest segments."""
    moments = {
        step: int((chances[:, step] * (path == step)).argmax()) for step in set(path.tolist()) - {IDLE}
    }
    segments = np.arange(len(path))
    for step in missing.tolist():
        first = max((at for other, at in moments.items() if preconditions[other, step]), default=0)
        last = min((at for other, at in moments.items() if preconditions[step, other]), default=len(path))
        is_in_place = (first <= segments) & (segments <= last)
        moments[step] = int((chances[:, step] * np.where(is_in_place, 1, OUT_OF_PLACE)).argmax())
    return sorted(moments, key=lambda step: (moments[step], step))


def _likeliest(chances: np.ndarray, steps: list[int], count: int) -> list[int]:
    """In their given sequence."""
    kept = np.argsort(-chances[:, steps].sum(0), kind="stable")[:count]
    return [steps[place] for place in sorted(kept)]


def _without_splits(path: np.ndarray, added: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """A step that was added within another's stretch takes the lesser side, lest that seem done twice."""
    runs = np.split(np.arange(len(path)), np.flatnonzero(np.diff(path)) + 1)
    for before, middle, after in zip(runs, runs[1:], runs[2:], strict=False):
        step, around = path[middle[0]], path[before[0]]
        if step in added and around == path[after[0]] and around != IDLE:
            path[min(before, after, key=lambda rows: worth[rows, around].sum())] = step
    return path


def _viterbi(worth: np.ndarray, switch_cost: float) -> np.ndarray:
    totals, leaders, switched = worth[0], [], []
    for row in worth[1:]:
        leaders.append(totals.argmax())
        switched.append(totals < totals.max() - switch_cost)
        totals = np.maximum(totals, totals.max() - switch_cost) + row
    path = [totals.argmax()]
    for leader, switches in zip(reversed(leaders), reversed(switched), strict=True):
        path.append(leader if switches[path[-1]] else path[-1])
    columns = np.array(path[::-1])
    return np.where(columns == worth.shape[1] - 1, IDLE, columns)
