"""Scores of predicted plans against reference plans."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from ray_paprika.errors import UserError, listing
from ray_paprika.planning.alignment import REPEAT, StepSimilarity, abert
from ray_paprika.planning.judge import match_steps, rate_relevance
from ray_paprika.planning.keywords import keyword_coverage
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.prompts import Chat
from ray_paprika.settings.planning import ScoreSettings

Pair = tuple[Plan, Plan]  # a reference and its prediction
Scores = dict[str, float | None]  # None where the judge's reply could not be read
ORDER_METRICS = ("a_sr", "a_macc", "a_miou")


def pair_by_id(references: Sequence[Plan], predictions: Sequence[Plan]) -> list[Pair]:
    predicted = {plan.id: plan for plan in predictions}
    if missing := [plan.id for plan in references if plan.id not in predicted]:
        raise UserError(
            f"These references have no prediction:{listing(missing)}\n"
            'Add one for each, with "steps": [] where there is no plan.'
        )
    return [(plan, predicted[plan.id]) for plan in references]


def nearest_steps(similarity: np.ndarray, threshold: float) -> list[int | None]:
    """For each predicted step, the most similar reference step, if it is similar enough."""
    matches: list[int | None] = []
    for cosines in similarity.T.tolist():
        best = max(cosines, default=-math.inf)
        matches.append(cosines.index(best) if best >= threshold else None)
    return matches


def repeated_steps(cosines: np.ndarray) -> float:
    """The percentage of a plan's steps that say what an earlier one said, given their cosines."""
    repeats = np.tril(cosines > REPEAT, -1).any(1)
    return 100 * int(repeats.sum()) / max(len(cosines), 1)


def scaled_abert(score: float, references: int, predictions: int) -> float:
    if not references and not predictions:
        return 1.0
    perfect = max(references, 1) / (references + 1) * max(predictions, 1) / (predictions + 1)
    return score / math.sqrt(perfect)


def order_scores(reference: list[str], predicted: list[str], matches: Sequence[int | None]) -> Scores:
    """a-SR, a-mAcc and a-mIoU of one plan, in percent. Steps with the same text are the same step."""
    if not reference and not predicted:
        return dict.fromkeys(ORDER_METRICS, 100.0)
    # An unmatched step is wrapped, so that it equals no reference step.
    mapped = [
        (step,) if match is None else reference[match] for step, match in zip(predicted, matches, strict=True)
    ]
    right = sum(ours == theirs for ours, theirs in zip(mapped, reference, strict=False))
    return {
        "a_sr": 100.0 * (mapped == reference),
        "a_macc": 100 * right / max(len(reference), len(mapped)),
        "a_miou": 100 * len({*mapped} & {*reference}) / len({*mapped, *reference}),
    }


def score_pairs(
    pairs: Sequence[Pair], similarity: StepSimilarity, settings: ScoreSettings, judge: Chat | None = None
) -> list[Scores]:
    """Every metric that applies, for each pair."""
    judged = match_steps(pairs, judge) if judge and settings.matcher == "judge" else None
    rows = []
    for row, (reference, predicted) in enumerate(pairs):
        cosines = similarity(reference.steps, predicted.steps)
        score = abert(cosines, settings.gap)
        scores: Scores = {"abert": score, "abert_scaled": scaled_abert(score, *cosines.shape)}
        matches = judged[row] if judged else nearest_steps(cosines, settings.match_threshold)
        if matches is None:
            scores |= dict.fromkeys(ORDER_METRICS)
        else:
            scores |= order_scores(reference.steps, predicted.steps, matches)
        scores["repeated_steps"] = repeated_steps(similarity(predicted.steps, predicted.steps))
        if keywords := reference.keywords or predicted.keywords:
            scores["keyword_coverage"] = 100 * keyword_coverage(keywords, predicted.steps)
        rows.append(scores)
    if judge:
        asked = {row: ref.with_steps(pred.steps) for row, (ref, pred) in enumerate(pairs) if ref.objective}
        for row, rating in zip(asked, rate_relevance(list(asked.values()), judge), strict=True):
            rows[row]["a_relevance"] = rating
    return rows


def summarise(rows: Sequence[Scores]) -> dict[str, float]:
    """Each metric's mean over the plans that have it, and a count of the judge's unreadable replies."""
    summary: dict[str, float] = {"plans": len(rows)}
    for name in dict.fromkeys(name for row in rows for name in row):
        given = [row[name] for row in rows if name in row]
        if values := [value for value in given if value is not None]:
            summary[name] = fmean(values)
        if len(values) < len(given):
            summary[f"{name}_unparsed"] = len(given) - len(values)
    return summary
