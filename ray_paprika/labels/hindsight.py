"""Labels with hindsight: each video is decoded, whole, against its article."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ray_paprika.graph import walks
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.labels.names import IDLE
from ray_paprika.readers.arrays import unit_rows

VERSION = 1  # covers the constants here, in names.py and in graph/walks.py
SHARED_SHARE = 0.5  # of what an article's steps have in common, which tells none of them apart
SHORTLIST = 8
NOISE_STEPS = 64
POSITION_PENALTY = 3.0
TYPICAL_STEPS = 10
LEAST_FIT = 0.9
BLOCK_SCORES = 1 << 18


class Hindsight:
    def __init__(self, knowledge: Knowledge) -> None:
        self.bounds = knowledge.article_bounds
        self.article_of_step = knowledge.article_of_step
        self.steps = unit_rows(knowledge.embeddings)
        sizes = np.diff(self.bounds)
        self.shared = np.add.reduceat(self.steps, self.bounds[:-1]) / sizes[:, None].astype(np.float32)
        self.unrelated = self.steps[:: math.ceil(len(self.steps) / NOISE_STEPS)]

    def __call__(
        self,
        features: np.ndarray,
        lengths: Sequence[int] | np.ndarray,
        articles: Sequence[int] | np.ndarray,
        best_steps: np.ndarray,
        known: np.ndarray | None = None,
    ) -> dict[str, np.ndarray]:
        """The `step` of each segment of a shard's videos, and its `chance`.

        An article of NONE is looked for among those of the video's `best_steps`; if none fits, the video's
        steps are NONE. Where `known` is not NONE, that is the step; IDLE gives NONE with a chance of 1.
        """
        step, chance = np.full(len(features), NONE, np.int32), np.zeros(len(features), np.float32)
        pending = []
        for end, length, article in zip(np.cumsum(lengths), lengths, articles, strict=True):
            rows = slice(end - length, end)
            video = features[rows]
            if article == NONE:
                article = self.article_of(video, best_steps[rows])
            if article != NONE:
                evidence = self._evidence(video, article, None if known is None else known[rows])
                pending.append((rows, self.bounds[article], evidence))
        for block in _blocks_of_like_shape(pending):
            decoded = walks.posteriors([evidence for _, _, evidence in block])
            for (rows, first_step, _), chances in zip(block, decoded, strict=True):
                step[rows] = first_step + chances.argmax(1)
                chance[rows] = chances.max(1)
        if known is not None:
            step[known == IDLE], chance[known == IDLE] = NONE, 1
        return {"step": step, "chance": chance}

    def _evidence(self, video: np.ndarray, article: int, known: np.ndarray | None) -> np.ndarray:
        first, last = self.bounds[article : article + 2]
        steps = unit_rows(self.steps[first:last] - np.float32(SHARED_SHARE) * self.shared[article])
        scores = video @ steps.T
        setting = scores.mean(0)
        evidence = walks.evidence_of(scores - setting, setting)
        if known is not None:
            rows = np.flatnonzero((known >= first) & (known < last))
            evidence[rows] = walks.IMPOSSIBLE
            evidence[rows, known[rows] - first] = 0
            evidence[known == IDLE] = 0
        return evidence

    def article_of(self, video: np.ndarray, best_steps: np.ndarray) -> int:
        """The article whose steps each show up near their place in the video, or NONE."""
        article, fit = self.nearest_article(video, best_steps)
        return article if fit >= LEAST_FIT else NONE

    def nearest_article(self, video: np.ndarray, best_steps: np.ndarray) -> tuple[int, float]:
        """And its fit, which is about 0.8 where its steps score no better than chance."""
        matched = np.unique(best_steps[best_steps != NONE])
        articles, votes = np.unique(self.article_of_step[matched], return_counts=True)
        articles = articles[np.argsort(-votes, kind="stable")[:SHORTLIST]]
        sizes = self.bounds[articles + 1] - self.bounds[articles]
        starts = np.cumsum(sizes) - sizes
        ranks = np.arange(sizes.sum()) - np.repeat(starts, sizes)
        steps = self.steps[np.repeat(self.bounds[articles], sizes) + ranks]

        looks = video - video.mean(0)
        # Matches do not inflate the negative scores.
        noise = np.sqrt(2 * np.mean(np.minimum(looks @ self.unrelated.T, 0) ** 2))
        if not noise:
            return NONE, 0.0
        gaps = walks.places(len(video))[:, None] - (ranks + 0.5) / np.repeat(sizes, sizes)
        best = (looks @ steps.T / noise - POSITION_PENALTY * gaps**2).max(0)
        coverage = np.add.reduceat(best, starts) / sizes
        # The mean of a few steps is noisy, so short articles are pulled towards the typical step.
        trust = np.sqrt(np.minimum(sizes / TYPICAL_STEPS, 1))
        coverage = best.mean() + trust * (coverage - best.mean())
        best_of_chance = math.sqrt(2 * math.log(len(video)))
        return int(articles[coverage.argmax()]), float(coverage.max()) / best_of_chance


Pending = tuple[slice, int, np.ndarray]


def _blocks_of_like_shape(videos: list[Pending]) -> Iterator[list[Pending]]:
    """One long video or article must not pad all the others."""
    block: list[Pending] = []
    widest = 0
    for video in sorted(videos, key=lambda video: video[2].shape):
        length, steps = video[2].shape
        if block and (len(block) + 1) * length * max(widest, steps) > BLOCK_SCORES:
            yield block
            block, widest = [], 0
        block.append(video)
        widest = max(widest, steps)
    if block:
        yield block
