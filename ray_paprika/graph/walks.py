"""Reading whole videos as walks through their articles' steps, many videos at a time.

Arrays are padded to (videos, segments, steps). Nothing is trained, and no scale of scores is assumed.
The constants were chosen on the training and validation videos of the kitchen and the narration data.
"""

from collections.abc import Callable

import numpy as np

STAY = 0.75
FOLLOW = 0.2  # of the moves; the rest may go to any other step
SCORE_WEIGHT = 1.5
LOWEST_SCORE = -0.5  # in standard deviations: a poor score says little, since the step may be out of view
NEIGHBOUR_WEIGHT = 0.3
SETTING_WEIGHT = 0.5
POSITION_SPREAD = 0.5
BALANCE_RATE = 0.25
IMPOSSIBLE = -60.0

Move = Callable[[np.ndarray, int], np.ndarray]


def evidence_of(scores: np.ndarray, setting: np.ndarray) -> np.ndarray:
    """One video's (segments, steps) log evidence.

    `scores` are those of its segments less their mean, and `setting` those of that mean.
    """
    # The mean is mostly the room and the light, so it may favour a step only so far.
    prior = SETTING_WEIGHT * np.tanh((setting - setting.mean()) / _spread(scores))
    smooth = scores.copy()
    smooth[1:] += NEIGHBOUR_WEIGHT * scores[:-1]
    smooth[:-1] += NEIGHBOUR_WEIGHT * scores[1:]
    standard = np.maximum(smooth / _spread(smooth), LOWEST_SCORE)
    gaps = places(len(scores))[:, None] - places(scores.shape[1])
    return SCORE_WEIGHT * (standard + prior) - 0.5 * (gaps / POSITION_SPREAD) ** 2


def places(count: int) -> np.ndarray:
    """The middles of `count` equal parts of a video or an article, from 0 to 1."""
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def posteriors(evidence: list[np.ndarray]) -> list[np.ndarray]:
    """For each video, the chance of each step at each segment. Videos of like shape pad least."""
    lengths, sizes = np.array([one.shape for one in evidence]).T
    padded = np.zeros((len(evidence), int(lengths.max()), int(sizes.max())))
    for video, one in enumerate(evidence):
        padded[video, : len(one), : one.shape[1]] = one - one.max(1, keepdims=True)
    is_segment = (np.arange(lengths.max()) < lengths[:, None])[:, :, None]
    is_step = (np.arange(sizes.max()) < sizes[:, None])[:, None]
    likelihood = np.exp(np.maximum(padded, IMPOSSIBLE)) * is_step

    # A second pass nudges each step towards an equal share of its video.
    held = (forward_backward(likelihood, sizes) * is_segment).sum(1) * (sizes / lengths)[:, None]
    balance = np.where(is_segment, (held[:, None] + 0.1) ** -BALANCE_RATE, 1)
    chances = forward_backward(likelihood * balance, sizes)
    return [chances[video, : len(one), : one.shape[1]] for video, one in enumerate(evidence)]


def forward_backward(likelihood: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The moves are to stay, to follow the article or to jump, so the time is linear in the steps."""
    steps = np.arange(likelihood.shape[2])
    is_step, has_next = steps < sizes[:, None], steps + 1 < sizes[:, None]
    follow = (1 - STAY) * FOLLOW * has_next
    jump = (1 - STAY - follow) / np.maximum(sizes - 1, 1)[:, None] * (sizes > 1)[:, None]
    stay = STAY - jump  # a jump never lands where it started

    def onwards(now: np.ndarray, _: int) -> np.ndarray:
        ahead = stay * now + (jump * now).sum(1, keepdims=True)
        ahead[:, 1:] += (follow * now)[:, :-1]
        return ahead

    def backwards(later: np.ndarray, _: int) -> np.ndarray:
        behind = stay * later + jump
        behind[:, :-1] += follow[:, :-1] * later[:, 1:]
        return behind

    past, future = both_passes(likelihood.swapaxes(0, 1), is_step, onwards, backwards)
    return shares(past * future).swapaxes(0, 1)


def both_passes(
    likelihood: np.ndarray, start: np.ndarray, onwards: Move, backwards: Move
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's chance given the segments so far, and the weight of all later ones given the state.

    The first axis is the segments, and the last the states. `onwards` carries chances into the segment whose
    number it is given, and `backwards` out of it.
    """
    past, future = np.empty_like(likelihood), np.ones_like(likelihood)
    past[0] = shares(start * likelihood[0])
    for segment in range(1, len(likelihood)):
        past[segment] = shares(onwards(past[segment - 1], segment) * likelihood[segment])
    for segment in range(len(likelihood) - 1, 0, -1):
        future[segment - 1] = backwards(shares(future[segment] * likelihood[segment]), segment)
    return past, future


def shares(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(-1, keepdims=True)


def _spread(scores: np.ndarray) -> float:
    return max(float(np.sqrt(np.vdot(scores, scores) / scores.size)), 1e-12)
