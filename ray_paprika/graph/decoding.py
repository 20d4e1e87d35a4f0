"""Reading a whole video as a walk through one article. Nothing is trained, and no score scale is assumed.

The constants were chosen on the kitchen data's training and validation videos.
"""

from typing import NamedTuple

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.graph.nodes import unit_rows

ARTICLE_POSITION_PENALTY = 6.0  # per squared gap between a place in the video and one in the article
STEP_POSITION_SPREAD = 0.4
SCORE_WEIGHT = 2.0
STAY, NEXT = 0.75, 0.2  # of the moves, NEXT follows the article's edge; the rest may go to any of its steps
BALANCE_PASSES, BALANCE_RATE = 3, 0.25
TYPICAL_STEPS = 10
NEXT_STEPS = 3


class Decoded(NamedTuple):
    article: int
    fit: float  # about 1 where the article's steps score no better than noise would
    steps: np.ndarray  # per segment
    confidence: np.ndarray
    next_steps: list[tuple[int, float]]


class Decoder:
    def __init__(self, knowledge: Knowledge) -> None:
        self.embeddings, self.bounds = unit_rows(knowledge.embeddings), knowledge.article_bounds
        self.sizes = np.diff(self.bounds)
        self.places = np.concatenate([_places(size) for size in self.sizes])

    def __call__(self, features: np.ndarray) -> Decoded:
        # The video's mean is mostly its setting. Shrinking it leaves a lone segment something to match.
        looks = unit_rows(features - features.sum(0) / np.float32(len(features) + 1 / len(features)))
        article, fit = self._choose_article(looks)
        first, last = self.bounds[article : article + 2]
        posterior = _step_posterior(looks @ self.embeddings[first:last].T)
        following = [(int(first + step), chance) for step, chance in _likely_next(posterior)]
        return Decoded(article, fit, first + posterior.argmax(1), posterior.max(1), following)

    def _choose_article(self, looks: np.ndarray) -> tuple[int, float]:
        """The article whose steps each show up somewhere near their place."""
        rows = max(1, BLOCK_SCORES // len(self.embeddings))
        noise = _noise(looks[:: -(-len(looks) // min(rows, 256))] @ self.embeddings.T)
        best, places = np.full(len(self.embeddings), -np.inf), _places(len(looks))[:, None]
        for start in range(0, len(looks), rows):
            scores = looks[start : start + rows] @ self.embeddings.T / noise
            scores -= ARTICLE_POSITION_PENALTY * (places[start : start + rows] - self.places) ** 2
            best = np.maximum(best, scores.max(0))
        coverage = np.add.reduceat(best, self.bounds[:-1]) / self.sizes
        # The mean of a few steps is noisy, so short articles are pulled towards the typical step.
        coverage = best.mean() + (coverage - best.mean()) * np.sqrt(np.minimum(self.sizes / TYPICAL_STEPS, 1))
        best_of_noise = np.sqrt(2 * np.log(max(len(looks), 2)))
        return int(coverage.argmax()), float(coverage.max() / best_of_noise)


def _noise(scores: np.ndarray) -> float:
    """The spread of chance scores, from the negative ones, which matches do not inflate."""
    return max(float(np.sqrt(2 * np.mean(np.minimum(scores, 0) ** 2))), 1e-6)


def _places(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def _step_posterior(scores: np.ndarray) -> np.ndarray:
    segments, steps = scores.shape
    gap = _places(segments)[:, None] - _places(steps)
    evidence = SCORE_WEIGHT * scores.astype(float) / max(scores.std(), 1e-12)
    evidence -= 0.5 * (gap / STEP_POSITION_SPREAD) ** 2
    for _ in range(BALANCE_PASSES):  # nudges every step towards an equal share of the video
        evidence -= BALANCE_RATE * np.log(steps * forward_backward(evidence).mean(0) + 0.1)
    return forward_backward(evidence)


def transitions(steps: int) -> np.ndarray:
    if steps == 1:
        return np.ones((1, 1))
    move = (1 - NEXT) * (1 - np.eye(steps)) / (steps - 1) + NEXT * np.eye(steps, k=1)
    return STAY * np.eye(steps) + (1 - STAY) * move / move.sum(1, keepdims=True)


def forward_backward(evidence: np.ndarray) -> np.ndarray:
    """(segments, steps) probabilities, from log evidence of the same shape."""
    emission, transition = np.exp(evidence - evidence.max(1, keepdims=True)), transitions(evidence.shape[1])
    posterior, belief = np.empty_like(emission), np.ones(emission.shape[1])
    for segment, likelihood in enumerate(emission):
        posterior[segment] = belief * likelihood / (belief @ likelihood)
        belief = posterior[segment] @ transition
    belief = np.ones(emission.shape[1])
    for segment in range(len(emission) - 2, -1, -1):
        belief = transition @ (emission[segment + 1] * belief)
        belief /= belief.sum()
        posterior[segment] *= belief
    return posterior / posterior.sum(1, keepdims=True)


def _likely_next(posterior: np.ndarray) -> list[tuple[int, float]]:
    """Steps not yet done, above all those just after the current one. What is missing from 1 is "finished"."""
    steps = np.arange(posterior.shape[1] + 1)
    ahead = steps - steps[:-1, None]
    nearness = np.where(ahead > 0, 0.5 ** np.maximum(ahead - 1, 0), 0.1 * (ahead < 0))
    not_done = np.append(1 - 0.9 * posterior.max(0), 1)
    chances = posterior[-1] @ nearness * not_done
    chances = (chances / chances.sum())[:-1]
    return [(int(s), float(chances[s])) for s in np.argsort(-chances)[:NEXT_STEPS] if chances[s] >= 0.05]
