"""How a video moves between an article's steps.

Of n steps, state j < n is step j, and state n + j is a pause after step j.
"""

import math
from typing import NamedTuple

import numpy as np

from ray_paprika.graph.walks import IMPOSSIBLE, both_passes, shares
from ray_paprika.timelines.evidence import Evidence
from ray_paprika.timelines.weights import Manner


class Moves:
    """The weights of one video's paths through the states."""

    def __init__(self, evidence: Evidence, manner: Manner) -> None:
        self.steps = evidence.steps.shape[1]
        ranks, same = np.arange(self.steps), np.eye(self.steps)
        to_others = jumps(self.steps, manner)
        after_pause = math.exp(manner.after_pause) * to_others + math.exp(manner.resume) * same
        self.matrix = np.block([[to_others, math.exp(manner.pause) * same], [after_pause, 0 * same]])
        self.rates = np.exp(manner.move + manner.slow * evidence.pace + manner.at_change * evidence.change)

        lateness = np.log1p(ranks) - np.log1p(ranks).mean()
        self.start = np.append(np.exp(manner.move + manner.late_start * lateness) / self.steps, ranks == 0)

        idle = np.repeat(evidence.idle[:, None], self.steps, 1)
        odds = np.hstack([evidence.steps + manner.setting * evidence.setting, idle])
        self.likelihood = np.exp(np.maximum(odds - odds.max(1, keepdims=True), IMPOSSIBLE))


def jumps(steps: int, manner: Manner) -> np.ndarray:
    """(from, to): the chance of each other step."""
    ahead: np.ndarray = np.arange(steps) - np.arange(steps)[:, None]
    weights = np.exp(manner.follow * (ahead == 1)) * np.maximum(np.abs(ahead), 1) ** manner.distance
    np.fill_diagonal(weights, 0)
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-9)


class Smoothed(NamedTuple):
    """Each is (segments, states)."""

    chances: np.ndarray
    entries: np.ndarray  # the chance that the state begins at that segment
    future: np.ndarray  # the weight of all later segments, given the state


def smooth(moves: Moves, entry_weight: float = 1) -> Smoothed:
    """Forward-backward, which forgets what has been done. Every entry into a step gets `entry_weight`."""
    bonus = np.repeat([entry_weight, 1], moves.steps)
    matrix, rates = moves.matrix * bonus, moves.rates
    past, future = both_passes(
        moves.likelihood,
        moves.start * bonus,
        lambda now, segment: now + rates[segment] * (now @ matrix),
        lambda later, segment: later + rates[segment] * (matrix @ later),
    )
    chances = shares(past * future)
    entering = rates[1:, None] * (past[:-1] @ matrix)
    entries = chances.copy()
    entries[1:] *= entering / np.maximum(past[:-1] + entering, 1e-300)
    return Smoothed(chances, entries, future)


def with_one_idle(chances: np.ndarray) -> np.ndarray:
    """From (segments, states) to (segments, steps + 1), whose last column is all pauses."""
    steps, pauses = np.hsplit(chances, 2)
    return np.column_stack([steps, pauses.sum(1)])
