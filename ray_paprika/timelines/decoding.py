"""Reading a whole video as a walk through one article. Nothing is trained, and no score scale is assumed.

The constants were chosen on the kitchen data's training and validation videos.
"""

import math
from typing import NamedTuple

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.readers.arrays import unit_rows

ARTICLE_POSITION_PENALTY = 6.0  # per squared gap between a place in the video and one in the article
STEP_POSITION_SPREAD = 0.4
SCORE_WEIGHT = 2.0
STAY, NEXT = 0.75, 0.2  # of the moves, NEXT follows the article's edge; the rest may go to any of its steps
BALANCE_PASSES, BALANCE_RATE = 3, 0.25
TYPICAL_STEPS = 10
UNFINISHED_EXTENTS, UNFINISHED_PENALTY = (0.25, 0.5, 0.75, 1.0), 0.2
FEWEST_SEGMENTS = 10  # to judge whether an article fits
NOISE_SEGMENTS = 256
NEXT_STEPS = 3


class Decoded(NamedTuple):
    fit: float | None  # about 1 where the article scores no better than chance; None if too short to tell
    steps: np.ndarray  # per segment
    confidence: np.ndarray
    next_steps: list[tuple[int, float]]


class Decoder:
    def __init__(self, knowledge: Knowledge, unfinished: bool = False) -> None:
        """With `unfinished`, a video may stop part of the way through its article."""
        self.embeddings, self.bounds = unit_rows(knowledge.embeddings), knowledge.article_bounds
        self.sizes, self.extents = np.diff(self.bounds), UNFINISHED_EXTENTS if unfinished else (1.0,)
        self.rank = np.arange(len(self.embeddings)) - np.repeat(self.bounds[:-1], self.sizes)

    def __call__(self, features: np.ndarray) -> Decoded:
        # The video's mean is mostly its setting. Shrinking it leaves a lone segment something to match.
        looks = unit_rows(features - features.sum(0) / np.float32(len(features) + 1 / len(features)))
        noise = self._noise(looks)
        _, coverage, article, shown = max(self._best_article(looks, noise, extent) for extent in self.extents)
        first, last = self.bounds[article : article + 2]
        posterior = _step_posterior(looks @ self.embeddings[first:last].T, shown)
        following = [(int(first + step), chance) for step, chance in _likely_next(posterior)]
        # The best of T chance scores is about sqrt(2 ln T).
        fit = coverage / math.sqrt(2 * math.log(len(looks))) if len(looks) >= FEWEST_SEGMENTS else None
        return Decoded(fit, first + posterior.argmax(1), posterior.max(1), following)

    def _noise(self, looks: np.ndarray) -> float:
        """The spread of chance scores, from the negative ones, which matches do not inflate."""
        scores = looks[:: math.ceil(len(looks) / NOISE_SEGMENTS)] @ self.embeddings.T
        measured, of_random_steps = np.sqrt(2 * np.mean(np.minimum(scores, 0) ** 2)), looks.shape[1] ** -0.5
        # The video's own article does not score by chance, which matters when there are few others.
        return float(measured + (of_random_steps - measured) / len(self.sizes))

    def _best_article(self, looks: np.ndarray, noise: float, extent: float) -> tuple[float, float, int, int]:
        """The article whose first steps show up near their places: merit, coverage, article, steps."""
        shown = np.maximum(1, np.round(extent * self.sizes))
        step_places = ((self.rank + 0.5) / np.repeat(shown, self.sizes)).astype(np.float32)
        best, places = np.full(len(self.embeddings), -np.inf), _places(len(looks))[:, None]
        rows = max(1, BLOCK_SCORES // len(self.embeddings))
        for start in range(0, len(looks), rows):
            scores = looks[start : start + rows] @ self.embeddings.T / noise
            scores -= ARTICLE_POSITION_PENALTY * extent * (places[start : start + rows] - step_places) ** 2
            best = np.maximum(best, scores.max(0))
        coverage = np.add.reduceat(np.where(step_places < 1, best, 0), self.bounds[:-1]) / shown
        # The mean of a few steps is noisy, so short articles are pulled towards the typical step.
        typical = best[step_places < 1].mean()
        coverage = typical + (coverage - typical) * np.sqrt(np.minimum(shown / TYPICAL_STEPS, 1))
        article = int(coverage.argmax())
        merit = coverage[article] - UNFINISHED_PENALTY * (1 - extent)
        return merit, float(coverage[article]), article, int(shown[article])


def _places(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count


def _step_posterior(scores: np.ndarray, shown: int) -> np.ndarray:
    """The video is expected to span the article's first `shown` steps."""
    step_places = (np.arange(scores.shape[1]) + 0.5) / shown
    evidence = SCORE_WEIGHT * scores.astype(float) / max(scores.std(), 1e-12)
    evidence -= 0.5 * ((_places(len(scores))[:, None] - step_places) / STEP_POSITION_SPREAD) ** 2
    for _ in range(BALANCE_PASSES):  # nudges each of those steps towards an equal share of the video
        share = shown * forward_backward(evidence).mean(0)
        evidence -= BALANCE_RATE * np.log(share + np.where(step_places < 1, 0.1, 1))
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
    """Steps not yet done, above all those just ahead. The chance that is left over is "finished"."""
    steps = np.arange(posterior.shape[1] + 1)
    ahead = steps - steps[:-1, None]
    nearness = np.where(ahead > 0, 0.5 ** np.maximum(ahead - 1, 0), 0.1 * (ahead < 0))
    not_done = np.append(1 - 0.9 * posterior.max(0), 1)
    chances = posterior[-1] @ nearness * not_done
    chances = (chances / chances.sum())[:-1]
    return [(int(s), float(chances[s])) for s in np.argsort(-chances)[:NEXT_STEPS] if chances[s] >= 0.05]
