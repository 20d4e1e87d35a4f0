"""Which article a video follows, how well, and where a recording passes from one task to another."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.graph.walks import places
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.timelines.evidence import HIGHEST_SCORE, SHARED_SHARE, centred, noise_of

if TYPE_CHECKING:
    from ray_paprika.timelines.trained import Trained

MOST_ROWS = 200  # a longer video is averaged down to these
SHORTLIST = 32
NOISE_STEPS = 1024
TYPICAL_STEPS = 10
POSITION_PENALTY = 5.0  # per squared gap between a place in the video and one in the article
BACKWARDS_PENALTY = 0.3
UNFINISHED_EXTENTS, UNFINISHED_PENALTY = (0.25, 0.5, 0.75), 0.2
COVERAGE_WEIGHT, EXPLAINED_WEIGHT, SETTING_WEIGHT = 3.6, 6.0, 0.4
WITH_MODEL, MODEL_WEIGHT, LEAST_BELIEF = 0.4, 1.0, 0.002
BELIEF_BONUS = 0.15  # of the fit: a video may be of a task and yet stray far from its article
FEWEST_SEGMENTS = 10  # to judge whether an article fits
# To cut a recording in two, each side's article must lead the other's there, and the fit must hardly fall.
LEAST_LEAD, MOST_LOSS = 0.2, 0.1


class Choice(NamedTuple):
    article: int
    chance: float
    fit: float | None  # about 1 where the article scores no better than chance; None if too short to tell
    explained: np.ndarray  # how well each article explains the segments

    def lead_over(self, other: "Choice") -> float:
        return float(self.explained[self.article] - self.explained[other.article])


class Part(NamedTuple):
    rows: slice
    choice: Choice


class Chooser:
    def __init__(self, embeddings: np.ndarray, bounds: np.ndarray, model: "Trained | None") -> None:
        """`embeddings` have length 1. Article `a` has the steps from `bounds[a]` up to `bounds[a + 1]`."""
        self.bounds, self.sizes, self.model = bounds, np.diff(bounds), model
        mean = embeddings.mean(0)
        self.steps = unit_rows(embeddings - np.float32(SHARED_SHARE) * mean)
        self.centres = unit_rows(np.add.reduceat(self.steps - self.steps.mean(0), bounds[:-1]))

    def parts(self, features: np.ndarray, whole: bool, min_fit: float) -> list[Part]:
        """The recording's tasks in their order. Only the last one may be unfinished."""
        return self._split(
            features, Part(slice(0, len(features)), self.choose(features, whole)), whole, min_fit
        )

    def choose(self, features: np.ndarray, whole: bool, among: np.ndarray | None = None) -> Choice:
        scaled = self._scaled_looks(features)
        explained, best = self._rough_scores(scaled)
        merits = EXPLAINED_WEIGHT * explained.mean(0) + SETTING_WEIGHT * self._settings(features)
        coverage_weight, beliefs = COVERAGE_WEIGHT, None
        if self.model and among is None:
            beliefs = self.model.articles(features)
            merits = WITH_MODEL * merits + MODEL_WEIGHT * np.log(beliefs + LEAST_BELIEF)
            coverage_weight *= WITH_MODEL

        if among is None:
            rough = merits + coverage_weight * self._steadied(best, best.mean(), self.sizes)
            candidates = np.argsort(-rough, kind="stable")[:SHORTLIST]
        else:
            candidates = among[:SHORTLIST]
        coverages, shown = np.array([self._coverage(scaled, article, whole) for article in candidates]).T
        steadied = self._steadied(coverages, float(np.median(coverages)), shown)
        chances = softmax(merits[candidates] + coverage_weight * steadied)
        winner = int(chances.argmax())

        tried = len(self.sizes if among is None else among)
        fit = float(steadied[winner]) / _coverage_by_chance(unit_rows(scaled), tried)
        if beliefs is not None:
            fit *= 1 + BELIEF_BONUS * float(beliefs[candidates[winner]])
        judged = len(features) >= FEWEST_SEGMENTS
        return Choice(
            int(candidates[winner]), float(chances[winner]), fit if judged else None, explained.mean(0)
        )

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
        scores = scaled @ self.steps[self.bounds[article] : self.bounds[article + 1]].T
        scores, size = np.minimum(scores, HIGHEST_SCORE), scores.shape[1]
        found = [(_near_places(scores, 1), size), (_near_places(scores[::-1], 1) - BACKWARDS_PENALTY, size)]
        for extent in () if whole else UNFINISHED_EXTENTS:
            shown = max(1, round(extent * size))
            found.append((_near_places(scores[:, :shown], extent) - UNFINISHED_PENALTY * (1 - extent), shown))
        return max(found)

    @staticmethod
    def _steadied(coverages: np.ndarray, typical: float, steps: np.ndarray) -> np.ndarray:
        """The mean of a few steps is noisy, so short articles are pulled towards the typical one."""
        return typical + (coverages - typical) * np.sqrt(np.minimum(steps / TYPICAL_STEPS, 1))

    def _split(self, features: np.ndarray, part: Part, whole: bool, min_fit: float) -> list[Part]:
        start, stop = part.rows.start, part.rows.stop
        if stop - start < 2 * FEWEST_SEGMENTS or len(self.sizes) == 1:
            return [part]
        best, least = None, (part.choice.fit or 0) - (MOST_LOSS if whole else 0)
        for cut in self._likely_cuts(features[part.rows]):
            before, after = slice(start, start + cut), slice(start + cut, stop)
            first, second = self.choose(features[before], True), self.choose(features[after], whole)
            lead = min(first.lead_over(second), second.lead_over(first))
            fits = np.array([first.fit, second.fit])
            if lead >= LEAST_LEAD and fits.min() >= min_fit and fits.mean() > least:
                best, least = (Part(before, first), Part(after, second)), fits.mean()
        if best is None:
            return [part]
        return self._split(features, best[0], True, min_fit) + self._split(features, best[1], whole, min_fit)

    def _likely_cuts(self, features: np.ndarray) -> list[int]:
        """Where the setting changes most, and where two articles explain the two sides best."""
        count, differences = len(features), centred(features)
        cuts = np.arange(FEWEST_SEGMENTS, count - FEWEST_SEGMENTS + 1)
        drift = np.cumsum(differences, 0)[cuts - 1]
        by_setting = (drift**2).sum(1) / (cuts * (count - cuts))

        so_far = np.cumsum(self._rough_scores(self._scaled_looks(features))[0], 0)
        both_sides = so_far.max(1) + (so_far[-1] - so_far).max(1)
        by_articles = both_sides[cuts * len(so_far) // count - 1]
        return sorted({int(cuts[by_setting.argmax()]), int(cuts[by_articles.argmax()])})


def _averaged_down(features: np.ndarray) -> np.ndarray:
    if len(features) <= MOST_ROWS:
        return features
    starts = np.arange(MOST_ROWS) * len(features) // MOST_ROWS
    return np.add.reduceat(features, starts) / np.diff(starts, append=len(features))[:, None].astype(
        np.float32
    )


def _near_places(scores: np.ndarray, extent: float) -> float:
    gaps = places(len(scores))[:, None] - places(scores.shape[1])
    return float((scores - POSITION_PENALTY * extent * gaps**2).max(0).mean())


def _coverage_by_chance(looks: np.ndarray, articles: int) -> float:
    """What the best of so many unrelated articles reaches. Segments that look alike count as fewer."""
    alike = np.clip((looks[1:] * looks[:-1]).sum() / len(looks), 0, 0.6)
    independent = max(len(looks) * (1 - alike) / (1 + alike), 4)
    # The best of n chance scores is about sqrt(2 ln n).
    return math.sqrt(2 * math.log(independent)) * (0.9 + 0.08 * math.sqrt(2 * math.log(articles)))
