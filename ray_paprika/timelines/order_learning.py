"""One task's preconditions, from annotated recordings, decoded videos and its article."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.timelines.order import reduction
from ray_paprika.timelines.order_model import Likelihood, log_prior
from ray_paprika.timelines.order_pairs import best_by_pairs, count_recorded
from ray_paprika.timelines.order_search import search

REVERSED_SHARE = 0.15  # of the videos may show two steps the other way round, and their order still holds
ARTICLE_VOTES = 6  # in decoded videos; enough that one of those alone frees no pair
RECORDING_VOTES = 3
DECODED_WEIGHT = 0.5  # the most that all decoded videos say about a pair, in log odds beside recordings
MOST_STEPS = 300
MOST_SEARCHED_STEPS = 40  # the search takes time in the third power of the steps
MOST_SEARCHED_RECORDINGS = 60


class Evidence(NamedTuple):
    steps: int
    recordings: Sequence[Sequence[int]]  # the ranks of the annotated steps in time order, each once
    decoded: np.ndarray  # (ranks, ranks): the decoded videos in which the row's step came first
    has_article: bool  # whether the ranks are a valid order, and not just numbers

    @property
    def is_searched(self) -> bool:
        return bool(self.recordings) and 1 < self.steps <= MOST_SEARCHED_STEPS


def learn(evidence: Evidence) -> np.ndarray:
    """The direct preconditions, as (pairs, 2) ranks. They never contradict an article."""
    steps, recordings, decoded, has_article = evidence
    backwards = np.tri(steps, dtype=bool) if has_article else np.eye(steps, dtype=bool)
    votes = decoded + RECORDING_VOTES * count_recorded(recordings, steps)
    gains = REVERSED_SHARE * (votes + votes.T + ARTICLE_VOTES * has_article) - votes.T
    counted = reduction(best_by_pairs(np.where(backwards, -np.inf, gains)))
    if not evidence.is_searched:
        return np.argwhere(counted)

    written = [range(steps)] if has_article else []
    likelihood = Likelihood([*written, *_evenly(recordings, MOST_SEARCHED_RECORDINGS)], steps)
    # The decoder repeats its mistakes, so that no number of its videos amounts to certainty.
    lean = DECODED_WEIGHT * np.tanh(REVERSED_SHARE * (decoded + decoded.T) - decoded.T)
    lean[backwards] = -np.inf

    def score(direct: np.ndarray, closed: np.ndarray) -> np.ndarray:
        return log_prior(direct) + likelihood(direct, closed) + np.where(closed, lean, 0).sum((1, 2))

    return np.argwhere(search(score, counted))


def _evenly(recordings: Sequence[Sequence[int]], most: int) -> list[Sequence[int]]:
    count = min(most, len(recordings))
    return [recordings[number * len(recordings) // count] for number in range(count)]
