"""A video as a performance of one article: each step's chance at each segment, and of being done at all."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ray_paprika.graph.walks import shares
from ray_paprika.timelines import histories
from ray_paprika.timelines.evidence import Evidence
from ray_paprika.timelines.histories import Histories
from ray_paprika.timelines.moves import Moves, smooth, with_one_idle
from ray_paprika.timelines.weights import Blend, Weights

IDLE = -1  # in a path; also the last column of the chances
SUREST = 0.999  # that a decoder is taken to be of a step


class Decoded(NamedTuple):
    chances: np.ndarray  # (segments, steps + 1)
    done: np.ndarray  # (steps,): the chance that each was performed
    histories: Histories  # at the end


def decode(
    evidence: Evidence, preconditions: np.ndarray, whole: bool, beliefs: np.ndarray | None, weights: Weights
) -> Decoded:
    """`beliefs` are a trained model's (segments, steps) chances."""
    manner, recall, blend = weights.for_video(whole)
    faithful = histories.decode(Moves(evidence, manner), recall, preconditions)
    loose = smooth(Moves(evidence, weights.loose)).chances
    return blended(evidence, faithful, loose, beliefs, blend)


def blended(
    evidence: Evidence,
    faithful: tuple[np.ndarray, Histories],
    loose: np.ndarray,
    beliefs: np.ndarray | None,
    blend: Blend,
) -> Decoded:
    """The clearer the steps and their order show, the more likely the video follows them one by one."""
    of_states, at_end = faithful
    faith = expit(
        blend.faith
        + blend.faith_in_order * evidence.in_order
        + blend.faith_usual_order * max(evidence.usual_order, 0)
        + blend.faith_clarity * evidence.clarity
    )
    chances = with_one_idle(faith * of_states + (1 - faith) * loose)
    if beliefs is not None:
        # The model reads no later segment, so it often sees a step one segment late.
        one_later = np.vstack([beliefs[1:], beliefs[-1:]])
        chances = with_beliefs(chances, np.sqrt(beliefs * one_later), blend)

    if_faithful = blend.faithful_scale * _log_odds(at_end.chances @ at_end.done) + blend.faithful_shift
    never_shown = np.prod(1 - with_one_idle(loose)[:, :IDLE], 0)
    if_loose = blend.loose_scale * _log_odds(1 - never_shown) + blend.loose_shift
    if_loose += blend.loose_setting * evidence.setting
    absence = blend.shortfall * evidence.shortfall + blend.faintness * evidence.faintness
    done = faith * expit(if_faithful + absence) + (1 - faith) * expit(if_loose + absence)
    return Decoded(chances, done, at_end)


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(np.clip(chances, 1 - SUREST, SUREST))


def with_beliefs(chances: np.ndarray, beliefs: np.ndarray, blend: Blend) -> np.ndarray:
    """Shares the chance of any step out anew."""
    steps = (chances[:, :IDLE] + 1e-12) ** blend.decoder_power
    steps *= (beliefs + 0.1 / beliefs.shape[1]) ** blend.model_power
    busy = chances[:, :IDLE].sum(1, keepdims=True)
    return np.column_stack([busy * shares(steps), chances[:, IDLE]])
