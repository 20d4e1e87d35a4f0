"""Scoring 10,000 pairs of plans beyond the embedding, against the recurrence written out in NumPy."""

import time
from pathlib import Path

import numpy as np

from benchmarks.harness import report
from ray_paprika.planning.alignment import StepSimilarity
from ray_paprika.planning.metrics import Pair, pair_by_id, score_pairs, summarise
from ray_paprika.planning.plans import Plan
from ray_paprika.settings.planning import ScoreSettings

PAIRS, WIDTH = 10_000, 768


def random_plans(rng: np.random.Generator) -> list[Plan]:
    """Of YouCook2's shape: 4 to 12 steps of 8 words, nearly all distinct, and 8 keywords."""

    def words() -> list[str]:
        return [f"word{number}" for number in rng.integers(2000, size=8)]

    return [
        Plan(id=str(row), keywords=words(), steps=[" ".join(words()) for _ in range(rng.integers(4, 13))])
        for row in range(PAIRS)
    ]


def plain_abert(pair: Pair, similarity: StepSimilarity, gap: float) -> float:
    cosines = similarity(pair[0].steps, pair[1].steps)
    table = -gap * np.add.outer(*(np.arange(length + 1.0) for length in cosines.shape))
    for i, j in np.ndindex(cosines.shape):
        table[i + 1, j + 1] = max(table[i, j] + cosines[i, j], table[i, j + 1] - gap, table[i + 1, j] - gap)
    return table[-1, -1] / np.sqrt(table.size)


def plan_scoring(_: Path) -> None:
    rng, settings = np.random.default_rng(0), ScoreSettings()
    references, predictions = random_plans(rng), random_plans(rng)
    vectors = rng.standard_normal((24 * PAIRS, WIDTH), np.float32)
    vectors /= WIDTH**0.5

    start = time.process_time()
    pairs = pair_by_id(references, predictions)
    similarity = StepSimilarity(
        (p.steps for pair in pairs for p in pair), lambda steps: vectors[: len(steps)]
    )
    scores = summarise(score_pairs(pairs, similarity, settings))
    ours = time.process_time() - start

    start = time.process_time()
    expected = np.mean([plain_abert(pair, similarity, settings.gap) for pair in pairs])
    plain = time.process_time() - start

    assert np.isclose(scores["abert"], expected)
    report(
        "Scoring 10,000 pairs of plans", f"{ours:.2f} s", f"aBERT-Score alone in plain NumPy: {plain:.2f} s"
    )
