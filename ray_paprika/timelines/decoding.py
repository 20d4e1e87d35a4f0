"""A video as a performance of one article: each step's chance at each segment, and of being done at all."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ray_paprika.timelines import histories
from ray_paprika.timelines.evidence import Evidence
from ray_paprika.timelines.histories import Histories
from ray_paprika.timelines.moves import FAITHFUL, LOOSE, UNFINISHED, Moves, smooth, with_one_idle

IDLE = -1  # in a path; also the last column of the chances
UNFINISHED_FAITH = 0.8
DECODER_POWER, MODEL_POWER = 0.9, 0.25
IDLE_WORTH = 0.5  # a step that is missed costs a reader more than a pause that is missed
SWITCH_COST = 0.2  # in segments named right


class Decoded(NamedTuple):
    chances: np.ndarray  # (segments, steps + 1)
    done: np.ndarray  # (steps,): the chance that each was performed
    histories: Histories  # at the end


def decode(evidence: Evidence, preconditions: np.ndarray, whole: bool, beliefs: np.ndarray | None) -> Decoded:
    """`beliefs` are a trained model's (segments, steps) chances."""
    of_states, at_end = histories.decode(Moves(evidence, FAITHFUL if whole else UNFINISHED), preconditions)
    loose = with_one_idle(smooth(Moves(evidence, LOOSE)).chances)
    # The clearer the article's order shows, the more likely the video follows it step by step.
    faith = expit(2.2 * evidence.in_order - 2.6) if whole else UNFINISHED_FAITH
    chances = faith * with_one_idle(of_states) + (1 - faith) * loose
    done = faith * (at_end.chances @ at_end.done) + (1 - faith) * (1 - np.prod(1 - loose[:, :IDLE], 0))
    if beliefs is not None:
        # The model reads no later segment, so it often sees a step one segment late.
        chances = with_beliefs(chances, np.sqrt(beliefs * np.vstack([beliefs[1:], beliefs[-1:]])))
    return Decoded(chances, np.clip(done, 0, 1), at_end)


def with_beliefs(chances: np.ndarray, beliefs: np.ndarray) -> np.ndarray:
    """Shares the chance of any step out anew."""
    steps = (chances[:, :IDLE] + 1e-12) ** DECODER_POWER * (beliefs + 0.1 / beliefs.shape[1]) ** MODEL_POWER
    busy = chances[:, :IDLE].sum(1, keepdims=True)
    return np.column_stack([busy * steps / steps.sum(1, keepdims=True), chances[:, IDLE]])


def worth_of(chances: np.ndarray) -> np.ndarray:
    """What naming each step, or none, is expected to be worth to a reader."""
    return chances * np.append(np.ones(chances.shape[-1] - 1), IDLE_WORTH)


def best_path(chances: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """An `allowed` step or IDLE for each segment: right as often as may be, with few switches."""
    worth = np.where(np.append(allowed, True), worth_of(chances), -np.inf)
    cost = SWITCH_COST * min(1, len(worth) / len(allowed) / 5)
    totals, leaders, switched = worth[0], [], []
    for row in worth[1:]:
        leaders.append(totals.argmax())
        switched.append(totals < totals.max() - cost)
        totals = np.maximum(totals, totals.max() - cost) + row
    path = [totals.argmax()]
    for leader, switches in zip(reversed(leaders), reversed(switched), strict=True):
        path.append(leader if switches[path[-1]] else path[-1])
    return np.where(np.array(path) == len(allowed), IDLE, path)[::-1]
