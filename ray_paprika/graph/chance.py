"""Whether step embeddings match the videos' features better than chance.

Vectors of two encoders are related as if one set had been turned at random. So the segments' mean cosine
with their nearest step is compared with what it is after random turns, which keep all else about both sets.
"""

import itertools
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel
from scipy import fft

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.matching import BLOCK_SCORES
from ray_paprika.readers.arrays import unit_rows

VIDEOS, SEGMENTS_PER_VIDEO = 64, 32
QUICK, THOROUGH = (128, 8), (2048, 48)  # segments and turns
THOROUGH_SCORES = 2e8  # fewer segments are taken where there are many steps
OBVIOUS, LIKELY, CHANCE = 10, 3, 2  # in standard deviations of the turned cosines
FEWEST_STEPS, FEWEST_SEGMENTS = 3, 12  # to measure
ENOUGH_VIDEOS, ENOUGH_SEGMENTS = 3, 48  # to stop a run
CLOSE = 0.9  # a cosine that leaves no doubt
ALIKE = 0.2  # the least cosine of neighbouring segments that shows more than noise
CROWDED = 0.35  # a million steps at width 512 reach about 0.2 by chance


class MatchQuality(BaseModel):
    cosine: float  # of a segment with its nearest step, once each set's mean is removed
    cosine_by_chance: float
    deviations: float  # how far above chance that is
    conclusive: bool  # whether a true match could not have been missed


def measure_match(videos: Iterable[np.ndarray], embeddings: np.ndarray) -> MatchQuality | None:
    """From the first videos, which come in a fixed random order. None if there is too little to measure."""
    random = np.random.default_rng(0)
    rows, likeness = [], []
    for video in itertools.islice(videos, VIDEOS):
        rows.append(video[random.permutation(len(video))[:SEGMENTS_PER_VIDEO]])
        likeness.append(_likeness_of_neighbours(video))
    if len(embeddings) < FEWEST_STEPS or sum(map(len, rows)) < FEWEST_SEGMENTS:
        return None
    sample = np.concatenate(rows)
    segments = random.permutation(unit_rows(sample - sample.mean(0)))
    steps = unit_rows(embeddings - embeddings.mean(0))

    cosine, by_chance, spread = _against_turns(segments[: QUICK[0]], steps, QUICK[1], random)
    if cosine - by_chance < OBVIOUS * spread:
        count = int(np.clip(THOROUGH_SCORES / THOROUGH[1] / len(steps), QUICK[0], THOROUGH[0]))
        cosine, by_chance, spread = _against_turns(segments[:count], steps, THOROUGH[1], random)
    enough = len(rows) >= ENOUGH_VIDEOS and len(sample) >= ENOUGH_SEGMENTS
    # Where steps crowd the space or it has very few dimensions, a random turn matches well too.
    crowded = len(steps) > steps.shape[1] and by_chance > CROWDED
    has_room = not crowded and by_chance + 2 * CHANCE * spread < CLOSE
    return MatchQuality(
        cosine=round(cosine, 3),
        cosine_by_chance=round(by_chance, 3),
        deviations=round((cosine - by_chance) / spread, 1),
        conclusive=bool(enough and np.mean(likeness) > ALIKE and has_room),
    )


def require_match(quality: MatchQuality | None, trusted: bool) -> None:
    """Stop where the match is at chance, and warn where it may be."""
    if quality is None or quality.deviations >= LIKELY or quality.cosine >= CLOSE:
        return
    how_much = "no" if quality.deviations < CHANCE else "hardly"
    text = (
        f"the step embeddings match the features {how_much} better than chance: a segment's cosine with its "
        f"nearest step is {quality.cosine:.3f}, and {quality.cosine_by_chance:.3f} after a random rotation"
    )
    if trusted or not quality.conclusive or quality.deviations >= CHANCE:
        console.warn(f"{text}. Check that both come from one encoder, and that the videos show these steps.")
        return
    raise UserError(
        f"Labels would be noise, since {text}. Embed the steps with the text side of the encoder that made "
        "the features. If they are already, set knowledge.trust_embeddings=true."
    )


def _likeness_of_neighbours(video: np.ndarray) -> float:
    rows = unit_rows(video - video.mean(0))
    return float((rows[1:] * rows[:-1]).sum() / len(rows))


def _against_turns(
    segments: np.ndarray, steps: np.ndarray, turns: int, random: np.random.Generator
) -> tuple[float, float, float]:
    """The mean nearest cosine, and its mean and standard deviation over random turns."""
    turned = [_nearest_cosine(_turn(segments, random), steps) for _ in range(turns)]
    return _nearest_cosine(segments, steps), float(np.mean(turned)), max(float(np.std(turned, ddof=1)), 1e-6)


def _turn(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Shuffles, signs and cosine transforms make a random rotation, with no (width, width) matrix."""
    width = rows.shape[1]
    for _ in range(2):
        signs = random.choice(np.array([-1, 1], np.float32), width)
        rows = fft.dct(rows[:, random.permutation(width)] * signs, norm="ortho")
    return rows


def _nearest_cosine(segments: np.ndarray, steps: np.ndarray) -> float:
    block = max(1, BLOCK_SCORES // len(segments))
    nearest = [(segments @ steps[start : start + block].T).max(1) for start in range(0, len(steps), block)]
    return float(np.max(nearest, axis=0).mean())
