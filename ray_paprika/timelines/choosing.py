"""Which article a video follows, and how well."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.graph.walks import places
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.timelines.evidence import HIGHEST_SCORE, SHARED_SHARE, centred, noise_of
from ray_paprika.timelines.examples import Examples
from ray_paprika.timelines.weights import FITTED

if TYPE_CHECKING:
    from ray_paprika.timelines.trained import Trained

MOST_ROWS = 200  # a longer video is averaged down to these
SHORTLIST = 32
NOISE_STEPS = 1024
TYPICAL_STEPS = 10
POSITION_PENALTY = 5.0  # per squared gap between a place in the video and one in the article
BACKWARDS_PENALTY = 0.3
UNFINISHED_EXTENTS, UNFINISHED_PENALTY = (0.25, 0.5, 0.75), 0.2
LEAST_BELIEF = 0.002  # the model may never have seen a video of the right article
BELIEF_BONUS = 0.15  # of the fit: a video may be of a task and yet stray far from its article
FEWEST_SEGMENTS = 10  # to judge whether an article fits


class Choice(NamedTuple):
    article: int
    chance: float
    fit: float | None  # about 1 where the article scores no better than chance; None if too short to tell
    merits: np.ndarray  # of every article, in log odds

    def lead_over(self, other: "Choice") -> float:
        return float(self.merits[self.article] - self.merits[other.article])


class Survey(NamedTuple):
    signs: np.ndarray  # (articles, the fields of `Merits`)
    candidates: np.ndarray  # the articles whose steps were looked for near their places
    by_chance: float  # the coverage that the best of so many unrelated articles would reach


class Chooser:
    def __init__(
        self, embeddings: np.ndarray, bounds: np.ndarray, model: "Trained | None", examples: Examples | None
    ) -> None:
        """`embeddings` have length 1. Article `a` has the steps from `bounds[a]` up to `bounds[a + 1]`."""
        self.bounds, self.sizes, self.model = bounds, np.diff(bounds), model
        self.weights = np.array(FITTED.merits_with_model if model else FITTED.merits)
        self.steps = unit_rows(embeddings - np.float32(SHARED_SHARE) * embeddings.mean(0))
        self.centres = unit_rows(np.add.reduceat(self.steps - self.steps.mean(0), bounds[:-1]))
        if examples:
            left = 1 - np.linalg.norm(examples.decoded, axis=1, keepdims=True)
            self.steps[examples.steps] = unit_rows(left * self.steps[examples.steps] + examples.decoded)

    def choose(self, features: np.ndarray, whole: bool, among: np.ndarray | None = None) -> Choice:
        signs, candidates, by_chance = self.survey(features, whole, among)
        merits = signs @ self.weights
        chances = softmax(merits[candidates])
        winner = int(candidates[chances.argmax()])
        coverage, _, _, log_belief = signs[winner]
        fit = float(coverage / by_chance * (1 + BELIEF_BONUS * math.exp(log_belief)))
        return Choice(winner, float(chances.max()), fit if len(features) >= FEWEST_SEGMENTS else None, merits)

    def survey(self, features: np.ndarray, whole: bool, among: np.ndarray | None = None) -> Survey:
        scaled = self._scaled_looks(features)
        explained, best = self._rough_scores(scaled)
        beliefs = self.model.articles(features) if self.model else np.zeros(len(self.sizes))
        rough = _steadied(best, best.mean(), self.sizes)
        signs = np.column_stack(
            [rough, explained.mean(0), self._settings(features), np.log(beliefs + LEAST_BELIEF)]
        )

        allowed = np.argsort(-(signs @ self.weights), kind="stable") if among is None else among
        candidates = allowed[:SHORTLIST]
        coverages, shown = np.array([self._coverage(scaled, article, whole) for article in candidates]).T
        signs[candidates, 0] = _steadied(coverages, float(np.median(coverages)), shown)
        return Survey(signs, candidates, _coverage_by_chance(unit_rows(scaled), len(allowed)))

    def explained(self, features: np.ndarray) -> np.ndarray:
        """(at most `MOST_ROWS`, articles): how well each article explains each part of the video."""
        return self._rough_scores(self._scaled_looks(features))[0]

    def _scaled_looks(self, features: np.ndarray) -> np.ndarray:
        """Their scores with unrelated steps have a standard deviation of 1."""
        looks = unit_rows(centred(_averaged_down(features)))
        noise = noise_of(looks @ self.steps[:: math.ceil(len(self.steps) / NOISE_STEPS)].T)
        return looks / np.float32(noise)

    def _rough_scores(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How well each article explains each segment, and the mean of its steps' best scores."""
        explained, best = [], np.full(len(self.steps), -np.inf, np.float32)
        rows = max(1, BLOCK_SCORES // len(self.steps))
        for start in range(0, len(scaled), rows):
            scores = np.clip(scaled[start : start + rows] @ self.steps.T, -HIGHEST_SCORE, HIGHEST_SCORE)
            best = np.maximum(best, scores.max(0))
            odds = np.add.reduceat(np.exp(scores), self.bounds[:-1], 1)
            explained.append(np.log(odds / self.sizes.astype(np.float32)))
        return np.concatenate(explained), np.add.reduceat(best, self.bounds[:-1]) / self.sizes

    def _settings(self, features: np.ndarray) -> np.ndarray:
        scores = self.centres @ features.mean(0)
        return (scores - scores.mean()) / (scores.std() + 1e-9)

    def _coverage(self, scaled: np.ndarray, article: int, whole: bool) -> tuple[float, int]:
        """The mean of the steps' best scores near their places, and of how many steps that is."""
        first, last = self.bounds[article : article + 2]
        scores = scaled @ self.steps[first:last].T
        scores, size = np.minimum(scores, HIGHEST_SCORE), scores.shape[1]
        found = [(_near_places(scores, 1), size), (_near_places(scores[::-1], 1) - BACKWARDS_PENALTY, size)]
        for extent in () if whole else UNFINISHED_EXTENTS:
            shown = max(1, round(extent * size))
            found.append((_near_places(scores[:, :shown], extent) - UNFINISHED_PENALTY * (1 - extent), shown))
        return max(found)


def _steadied(coverages: np.ndarray, typical: float, steps: np.ndarray) -> np.ndarray:
    """The mean of a few steps is noisy, so short articles are pulled towards the typical one."""
    return typical + (coverages - typical) * np.sqrt(np.minimum(steps / TYPICAL_STEPS, 1))


def _averaged_down(features: np.ndarray) -> np.ndarray:
    if len(features) <= MOST_ROWS:
        return features
    starts = np.arange(MOST_ROWS) * len(features) // MOST_ROWS
    lengths = np.diff(starts, append=len(features)).astype(np.float32)
    return np.add.reduceat(features, starts) / lengths[:, None]


def _near_places(scores: np.ndarray, extent: float) -> float:
    gaps = places(len(scores))[:, None] - places(scores.shape[1])
    return float((scores - POSITION_PENALTY * extent * gaps**2).max(0).mean())


def _coverage_by_chance(looks: np.ndarray, articles: int) -> float:
    """Segments that look alike count as fewer."""
    alike = np.clip((looks[1:] * looks[:-1]).sum() / len(looks), 0, 0.6)
    independent = max(len(looks) * (1 - alike) / (1 + alike), 4)
    # The best of n chance scores is about sqrt(2 ln n).
    return math.sqrt(2 * math.log(independent)) * (0.9 + 0.08 * math.sqrt(2 * math.log(articles)))
