"""Fits the numbers of `ray_paprika/timelines/weights.py`: `python -m benchmarks.timeline_weights OUTPUT`.

It starts from the present ones, and makes the annotations of the videos of `held_out.py` as likely as it
can. Coarser, cut-off and simulated videos, and articles with invented steps, keep the numbers general.
"""

import functools
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from benchmarks.held_out import held_out_cases
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.timelines import histories
from ray_paprika.timelines.decoding import blended
from ray_paprika.timelines.evidence import NO_HABITS, evidence_of
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.moves import Moves, smooth
from ray_paprika.timelines.weights import FITTED, Blend, Cues, Manner, Merits, Recall

KEPT_MOVES = 400  # fewer than in use, for speed
NUDGES = {
    Cues: 0.2,
    Manner: 0.6,
    Recall: 0.6,
    Blend: 0.1,
}  # wide, since thinned histories make the loss rough
RIDGE = 0.5
STEP_WORTH = 3  # in segments
LEAST_CHANCE = 0.005
SIMULATED, WIDTH = 60, 128


@dataclass(frozen=True, eq=False)
class Sample:
    features: np.ndarray
    embeddings: np.ndarray
    preconditions: np.ndarray
    shown: np.ndarray  # (segments, steps)
    done: np.ndarray
    weight: float
    beliefs: np.ndarray | None = None
    habits: np.ndarray = field(default_factory=NO_HABITS.copy)
    whole: bool = True


def as_written(steps):
    return np.triu(np.ones((steps, steps), bool), 1)


def real(predictor, case, weight):
    guide, features = predictor.guide, case.video.features
    article = predictor.article_of(case.truth.task)
    steps = guide.steps(article)
    headlines = [guide.knowledge.headlines[step] for step in steps]
    return Sample(
        features,
        unit_rows(guide.knowledge.embeddings[steps]),
        guide.order.preconditions(article),
        np.array([[headline in names for headline in headlines] for names in case.names()]),
        np.isin(headlines, [step.name for step in case.truth.steps]),
        weight,
        guide.model.steps(features, steps)[0],
        guide.habits,
    )


def simulated(random):
    """Of a better encoder than the real sets have. Some keep no order, and some skip many steps."""
    steps, pace, pauses = random.integers(4, 14), random.choice([1, 2, 4, 8]), random.choice([0, 0.3])
    disorder, skipping = random.choice([0.4, 0.8, 0.8, 10]), random.choice([0.05, 0.1, 0.3])
    truth = []
    for step in np.argsort(np.arange(steps) + random.normal(0, disorder, steps)):
        if random.random() < pauses:
            truth += [-1] * random.integers(1, pace + 2)
        if random.random() > skipping:
            truth += [step] * (1 + random.poisson(pace))
    shown = np.array(truth)[:, None] == np.arange(steps)
    embeddings = unit_rows(random.standard_normal((steps, WIDTH), np.float32))
    setting = random.choice([0.1, 1, 3]) * random.standard_normal(WIDTH)
    noise = random.choice([0.05, 0.1, 0.15, 0.3]) * random.standard_normal((len(truth), WIDTH))
    features = (shown @ embeddings + setting + noise).astype(np.float32)
    return Sample(features, embeddings, as_written(steps), shown, shown.any(0), 0.5)


def coarser(sample):
    """Segments that are three times as long, read with the article alone."""
    count = len(sample.features) // 3
    features = sample.features[: 3 * count].reshape(count, 3, -1).mean(1)
    return replace(
        sample, features=features, shown=sample.shown[1::3][:count], beliefs=None, habits=NO_HABITS
    )


def with_invented(sample, knowledge, random):
    """Two steps of other articles are added to the article, which is read alone."""
    others = unit_rows(knowledge.embeddings)
    others = others[(others @ sample.embeddings.T).max(1) < 0.99]
    places = random.integers(0, len(sample.done) + 1, 2)
    return replace(
        sample,
        embeddings=np.insert(sample.embeddings, places, random.choice(others, 2, replace=False), 0),
        preconditions=as_written(len(sample.done) + 2),
        shown=np.insert(sample.shown, places, False, 1),
        done=np.insert(sample.done, places, False),
        beliefs=None,
        habits=NO_HABITS,
    )


def cut_off(sample, random):
    rows = slice(max(3, int(len(sample.features) * random.uniform(0.2, 1))))
    shown, beliefs = sample.shown[rows], None if sample.beliefs is None else sample.beliefs[rows]
    return replace(
        sample, features=sample.features[rows], shown=shown, done=shown.any(0), beliefs=beliefs, whole=False
    )


def samples_of(kitchen, narration):
    """Whole videos, and unfinished ones."""
    random = np.random.default_rng(0)
    seen = [real(*pair, weight=1) for pair in kitchen]
    spoken = [real(*pair, weight=0.5) for pair in narration]
    clean = [simulated(random) for _ in range(SIMULATED)]
    whole = [*seen, *spoken[::3], *clean]
    whole += [with_invented(coarser(one), kitchen[0][0].knowledge, random) for one in seen]
    whole += [with_invented(one, narration[0][0].knowledge, random) for one in spoken[1::3]]
    return whole, [cut_off(one, random) for one in [*seen, *spoken[2::3], *clean]]


# A nudge to one weight leaves most of these as they were.
@functools.lru_cache(1000)
def _evidence(sample, cues):
    return evidence_of(sample.features, sample.embeddings, sample.whole, cues, habits=sample.habits)


@functools.lru_cache(1000)
def _faithful(sample, cues, manner, recall):
    return histories.decode(Moves(_evidence(sample, cues), manner), recall, sample.preconditions, KEPT_MOVES)


@functools.lru_cache(1000)
def _loose(sample, cues, manner):
    return smooth(Moves(_evidence(sample, cues), manner)).chances


def losses(sample, weights):
    """Of each segment's true steps or pause, and of each step's being done or not."""
    cues, (manner, recall, blend) = weights.cues, weights.for_video(sample.whole)
    decoders = _faithful(sample, cues, manner, recall), _loose(sample, cues, weights.loose)
    chances, done, _ = blended(_evidence(sample, cues), *decoders, sample.beliefs, blend)
    of_segments = (chances * np.column_stack([sample.shown, ~sample.shown.any(1)])).sum(1)
    of_steps = np.where(sample.done, done, 1 - done)
    return sample.weight * np.append(_surprise(of_segments), STEP_WORTH * _surprise(of_steps))


def _surprise(chances):
    return -np.log(LEAST_CHANCE + (1 - 2 * LEAST_CHANCE) * chances)


def fit(weights, groups, samples, rounds):
    """Damped Newton steps over some fields of `weights`, with the slopes' products for the curvature."""

    def with_numbers(numbers):
        left = iter(numbers.tolist())
        old = {name: getattr(weights, name) for name in groups}
        return weights._replace(**{name: one._make(next(left) for _ in one) for name, one in old.items()})

    def all_losses(numbers):
        tried = with_numbers(numbers)
        return np.concatenate([losses(sample, tried) for sample in samples])

    def total(numbers):
        return all_losses(numbers).sum() + RIDGE / 2 * numbers @ numbers

    fields = [getattr(weights, name) for name in groups]
    numbers, nudges = np.concatenate(fields), np.array([NUDGES[type(one)] for one in fields for _ in one])
    unit = np.eye(len(numbers))
    for _ in range(rounds):
        changes = [all_losses(numbers + nudge) - all_losses(numbers - nudge) for nudge in nudges * unit]
        slopes = np.array(changes) / (2 * nudges[:, None])
        gradient, curvature = slopes.sum(1) + RIDGE * numbers, slopes @ slopes.T
        steps = [np.linalg.solve(curvature + damping * unit, gradient) for damping in (3, 30)]
        tries = [numbers - length * step for step in steps for length in (0.25, 0.5, 1, 2)]
        numbers = min([numbers, *tries], key=total)
        print(f"{', '.join(groups)}: {total(numbers):.0f}", flush=True)
    return with_numbers(numbers.round(2))


def fit_merits(cases, guide_of):
    """Makes the true article likeliest among the candidates."""
    guide_of, choices = functools.cache(guide_of), []
    for predictor, case in cases:
        signs, candidates, _ = guide_of(predictor).chooser.survey(case.video.features, whole=True)
        choices.append((signs[candidates], candidates == predictor.article_of(case.truth.task)))

    def loss(merits):
        surprise = -sum(log_softmax(signs @ merits) @ is_true for signs, is_true in choices)
        return surprise + 0.01 * merits @ merits

    return Merits(*minimize(loss, np.zeros(len(Merits._fields))).x.round(2).tolist())


def main(output):
    kitchen, narration = (held_out_cases(name, Path(output).absolute()) for name in ("kitchen", "narration"))
    whole, unfinished = samples_of(kitchen, narration)
    weights = FITTED._replace(
        merits=fit_merits(kitchen + narration, lambda predictor: Guide(predictor.knowledge)),
        merits_with_model=fit_merits(kitchen + narration, lambda predictor: predictor.guide),
    )
    weights = fit(weights, ["loose", "blend"], whole, rounds=2)  # these are quick
    weights = fit(weights, ["cues", "loose", "faithful", "recall", "blend"], whole, rounds=2)
    weights = fit(weights, ["unfinished", "unfinished_recall", "unfinished_blend"], unfinished, rounds=3)
    print(f"FITTED = {weights}")


if __name__ == "__main__":
    main(*sys.argv[1:])
