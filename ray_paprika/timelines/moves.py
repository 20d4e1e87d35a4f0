"""How a video moves between an article's steps.

Of n steps, state j < n is step j, and state n + j is a pause after step j.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ray_paprika.timelines.evidence import Evidence

IMPOSSIBLE = -60.0


@dataclass(frozen=True)
class Manner:
    """Log weights, against 0 for staying."""

    move: float
    slow: float  # per unit of the video's pace
    at_change: float  # per standard deviation of change in the picture
    pause: float
    after_pause: float
    resume: float  # the step before the pause
    follow: float  # the step that is written next
    distance: float  # per log distance in the article
    late_start: float  # per log rank of the first step
    setting: float
    first_time: float = 0  # a step that is not yet done
    late: float = 0  # a step that a done one needed
    many_skipped: float = 0  # per log factorial of the steps left undone


# Each step about once, and after its preconditions.
FAITHFUL = Manner(
    move=-4.3,
    slow=-0.67,
    at_change=0.55,
    pause=2.7,
    after_pause=1.0,
    resume=-1.55,
    follow=0.5,
    distance=-0.17,
    late_start=-1.1,
    setting=0.06,
    first_time=5.2,
    late=-1.4,
    many_skipped=-1.05,
)
UNFINISHED = replace(
    FAITHFUL,
    slow=-0.05,
    follow=0.66,
    distance=-0.8,
    late_start=-2.3,
    first_time=2.7,
    late=-0.5,
    many_skipped=0,
)
# Any steps, any number of times: the video is another version of the task than the article.
LOOSE = Manner(
    move=-1.7,
    slow=-0.67,
    at_change=-0.5,
    pause=1.35,
    after_pause=0.25,
    resume=-1.1,
    follow=-1.0,
    distance=-0.4,
    late_start=-0.6,
    setting=0.5,
)


class Moves:
    """The weights of one video's paths through the states."""

    def __init__(self, evidence: Evidence, manner: Manner) -> None:
        self.manner, self.steps = manner, evidence.steps.shape[1]
        ranks, same = np.arange(self.steps), np.eye(self.steps)
        self.jumps = jumps(self.steps, manner)
        after_pause = math.exp(manner.after_pause) * self.jumps + math.exp(manner.resume) * same
        self.matrix = np.block([[self.jumps, math.exp(manner.pause) * same], [after_pause, 0 * same]])
        self.rates = np.exp(manner.move + manner.slow * evidence.pace + manner.at_change * evidence.change)

        lateness = np.log1p(ranks) - np.log1p(ranks).mean()
        self.start = np.append(np.exp(manner.move + manner.late_start * lateness) / self.steps, ranks == 0)

        idle = np.repeat(evidence.idle[:, None], self.steps, 1)
        odds = np.hstack([evidence.steps + manner.setting * evidence.setting, idle])
        self.likelihood = np.exp(np.maximum(odds - odds.max(1, keepdims=True), IMPOSSIBLE))


def jumps(steps: int, manner: Manner) -> np.ndarray:
    """(from, to): the chance of each other step."""
    ahead = np.arange(steps) - np.arange(steps)[:, None]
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
    matrix, likelihood = moves.matrix * bonus, moves.likelihood
    past, fresh, future = np.empty_like(likelihood), np.empty_like(likelihood), np.ones_like(likelihood)
    before = np.zeros(len(bonus))
    for segment, rate in enumerate(moves.rates):
        entering = rate * (before @ matrix) if segment else moves.start * bonus
        fresh[segment] = entering / np.maximum(before + entering, 1e-300)
        weights = (before + entering) * likelihood[segment]
        before = past[segment] = weights / weights.sum()
    for segment in range(len(likelihood) - 1, 0, -1):
        staying = future[segment] * likelihood[segment]
        weights = staying + moves.rates[segment] * (matrix @ staying)
        future[segment - 1] = weights / weights.sum()
    chances = past * future
    chances /= chances.sum(1, keepdims=True)
    return Smoothed(chances, chances * fresh, future)


def with_one_idle(chances: np.ndarray) -> np.ndarray:
    """From (segments, states) to (segments, steps + 1), whose last column is all pauses."""
    steps, pauses = np.hsplit(chances, 2)
    return np.column_stack([steps, pauses.sum(1)])
