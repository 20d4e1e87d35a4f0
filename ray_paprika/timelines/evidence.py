"""What a video's segments say about the steps of one article. No scale of scores is assumed."""

from typing import NamedTuple

import numpy as np

from ray_paprika.graph.walks import places
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.timelines.weights import Cues

TINY = 1e-9
SHARED_SHARE = 0.5  # of what an article's steps have in common, which tells none of them apart
SEGMENTS_PER_STEP = 5
HIGHEST_SCORE = 20
PEAK, CLEAR = 1.5, 3.5  # in standard deviations of chance scores
POSITION_SPREAD = 0.3
OWN_VOTES = 3  # in corpus videos, for what is usual
NO_HABITS = np.empty((0, 2))


class Evidence(NamedTuple):
    steps: np.ndarray  # (segments, steps): log odds
    idle: np.ndarray  # (segments,): the log odds of no step
    change: np.ndarray  # (segments,): how unlike the one before each is, in standard deviations
    setting: np.ndarray  # (steps,): how well each matches the video's mean, from -1 to 1
    shortfall: np.ndarray  # (steps,): how far each stays from the whole video, from 0 to 1
    faintness: np.ndarray  # (steps,): how far its best score stays under the others', from 0 to 3
    clarity: float  # how far most steps stand out at their best, from 0 to 3
    in_order: float  # above 0 where the steps show up as written rather than backwards
    pace: float  # the logarithm of the segments per step, 0 at five
    usual_order: float  # the same two for the corpus's videos, or this one's without a corpus
    usual_pace: float

    @property
    def habit(self) -> tuple[float, float]:
        return self.in_order, self.pace


def centred(features: np.ndarray) -> np.ndarray:
    """The video's mean is mostly its setting. Shrinking it leaves a lone segment something to match."""
    return features - features.sum(0) / np.float32(len(features) + 1 / len(features))


def noise_of(scores: np.ndarray) -> float:
    """The spread of chance scores, from the negative ones, which matches do not inflate."""
    return max(float(np.sqrt(2 * np.mean(np.minimum(scores, 0) ** 2))), 0.01 * _size(scores))


def evidence_of(
    features: np.ndarray,
    embeddings: np.ndarray,
    whole: bool,
    cues: Cues,
    examples: np.ndarray | None = None,
    habits: np.ndarray = NO_HABITS,
) -> Evidence:
    """`embeddings` are one article's, of length 1. A `whole` video spans its article.

    `examples` are the steps' looks in annotated videos, and `habits` the `habit` of some corpus videos.
    """
    steps = unit_rows(embeddings - np.float32(SHARED_SHARE) * embeddings.mean(0))
    differences = centred(features)
    looks = unit_rows(differences)
    cosines = (looks @ steps.T).astype(float)
    if examples is not None:
        cosines = _with_examples(cosines, looks, examples)
    scores = np.minimum(cosines / noise_of(cosines), HIGHEST_SCORE)
    pace = float(np.clip(np.log(len(features) / len(steps) / SEGMENTS_PER_STEP), -2, 2.5))

    usual_peak = float(np.median(scores.max(0)))
    clarity = min(max(usual_peak - CLEAR, 0), 3)
    # Where most steps stand out clearly at some moment, one that never does is absent.
    faintness = np.clip(usual_peak - 1.7 - scores.max(0), 0, 3)

    odds = (cues.score + cues.fine_segments * pace) * _by_own_spread(cosines)
    odds += (cues.peak + cues.clear_peak * clarity) * np.maximum(scores - PEAK, 0)
    odds += cues.neighbours * _of_neighbours(np.clip(scores, -3, 3))
    odds += cues.distinct * _without_what_others_explain(cosines, steps)
    odds -= faintness
    if whole:
        odds += cues.position * (np.abs(_gaps(scores)) - POSITION_SPREAD)

    idle = cues.idle - cues.plain_look * _standard(np.linalg.norm(differences, axis=1))
    # Where steps stand out clearly, a segment that shows none is idle.
    idle += np.clip(np.quantile(scores.max(1), 0.75) - 4, 0, 1.5)
    change = np.concatenate([[0.0], -_standard((looks[1:] * looks[:-1]).sum(1))])

    of_mean = features.mean(0) @ steps.T
    setting = np.tanh((of_mean - of_mean.mean()) / _size(differences @ steps.T))
    shortfall = _shortfall(unit_rows(features) @ embeddings.T)
    in_order = (_near_their_places(scores) - _near_their_places(scores[::-1])) / np.sqrt(len(steps))
    usual = (habits.sum(0) + OWN_VOTES * np.array([in_order, pace])) / (len(habits) + OWN_VOTES)
    return Evidence(
        odds, idle, change, setting, shortfall, faintness, clarity, in_order, pace, *usual.tolist()
    )


def _with_examples(cosines: np.ndarray, looks: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """An example's length is its share. Its scores are brought to the scale of the steps' own."""
    shares = np.linalg.norm(examples, axis=1)
    scores = looks @ unit_rows(examples).T
    scores *= noise_of(cosines) / noise_of(scores[:, shares > 0])
    return ((1 - shares) * cosines + shares * scores) / np.sqrt(1 - shares * (1 - shares))


def _by_own_spread(cosines: np.ndarray) -> np.ndarray:
    """Some steps' scores swing more than others', whatever is shown."""
    squares = cosines**2
    return cosines / np.sqrt(0.8 * squares.mean(0) + 0.2 * squares.mean() + TINY**2)


def _of_neighbours(scores: np.ndarray) -> np.ndarray:
    padded = np.pad(scores, ((1, 1), (0, 0)))
    return padded[:-2] + padded[2:]


def _without_what_others_explain(cosines: np.ndarray, steps: np.ndarray) -> np.ndarray:
    own = np.linalg.solve(steps @ steps.T + 0.5 * np.eye(len(steps)), cosines.T).T
    return np.minimum(own / noise_of(own), HIGHEST_SCORE)


def _shortfall(cosines: np.ndarray) -> np.ndarray:
    """How far each step's best plain cosine stays under the other steps' best.

    With the mean removed, a step that is not in the video wins whenever all others are out of view.
    Plain cosines tell that apart, but only with an encoder under which they are high for all that is related.
    """
    spread, best = _size(cosines - cosines.mean(0)), cosines.max(0)
    telling = np.clip(np.median(cosines) / spread - 0.5, 0, 1)
    return telling * np.clip((np.median(best) - best) / spread - 0.5, 0, 1)


def _near_their_places(scores: np.ndarray) -> float:
    """The log chance that the steps' best moments lie near their places in the article."""
    moments = np.exp(2 * np.clip(scores, -10, 10))
    nearness = np.exp(-0.5 * (_gaps(scores) / POSITION_SPREAD) ** 2)
    return float(np.log((moments * nearness).sum(0) / moments.sum(0) + 0.05).sum())


def _gaps(scores: np.ndarray) -> np.ndarray:
    return places(len(scores))[:, None] - places(scores.shape[1])


def _standard(values: np.ndarray) -> np.ndarray:
    if not len(values):
        return values
    deviations = values.astype(float) - values.mean()
    return np.clip(deviations / _size(deviations), -4, 4)


def _size(values: np.ndarray) -> float:
    return max(float(np.sqrt(np.mean(values.astype(float) ** 2))), TINY)
