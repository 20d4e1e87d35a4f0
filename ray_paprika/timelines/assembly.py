"""From one video's features to its timeline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.readers.features import Video
from ray_paprika.settings.schema import Predict
from ray_paprika.timelines.checklist import SKIPPED, check_steps, likely_next
from ray_paprika.timelines.choosing import Choice
from ray_paprika.timelines.cutting import Part, parts_of
from ray_paprika.timelines.decoding import IDLE, decode
from ray_paprika.timelines.evidence import Evidence
from ray_paprika.timelines.guide import Guide
from ray_paprika.timelines.paths import best_path
from ray_paprika.timelines.timeline import Row, Timeline
from ray_paprika.timelines.weights import FITTED

# Of `Evidence.in_order`.
LEANS_BACKWARDS, BACKWARDS = -0.2, -1.0
# Where enough videos show that the corpus hardly keeps order, one that runs backwards is only warned of.
LOOSE_CORPUS, FEWEST_HABITS = 1.0, 20


class Reading(NamedTuple):
    """Of one task's part of a recording."""

    segments: list[Row]
    checklist: list[Row]
    next_steps: list[Row]


def timeline_of(
    guide: Guide, video: Video, settings: Predict, given: int | None, source: str | None
) -> Timeline:
    """A video that is `given` an article is never refused."""
    features, whole = video.features, not settings.unfinished
    if given is None:
        parts = parts_of(guide.chooser, features, whole, settings.min_fit)
    else:
        parts = [Part(slice(0, len(features)), guide.chooser.choose(features, whole, guide.namesakes(given)))]
    wholes = [True] * (len(parts) - 1) + [whole]
    evidence = [
        guide.evidence(features[part.rows], part.choice.article, is_whole)
        for part, is_whole in zip(parts, wholes, strict=True)
    ]
    main = int(np.argmax([part.rows.stop - part.rows.start for part in parts]))
    choice = parts[main].choice
    task, doubt = guide.title(choice.article), _doubt(guide, choice, evidence[main], settings.min_fit)

    if doubt and given is None:
        nothing = dict.fromkeys(("task", "step_id", "headline", "confidence"))
        warning = f"{doubt}. If it does show a known task, name that in predict.tasks"
        segments = _with_times([nothing] * len(features), video.times)
        return Timeline(video.id, None, task, choice.fit, segments, [], [], source, warning)

    readings = [
        _read(guide, video, settings, *of_part) for of_part in zip(parts, evidence, wholes, strict=True)
    ]
    segments = _with_times([row for reading in readings for row in reading.segments], video.times)
    checklist = _each_step_once([row for reading in readings for row in reading.checklist])
    caution, next_steps = doubt or _caution(evidence[main], wholes[main]), readings[-1].next_steps
    return Timeline(video.id, task, task, choice.fit, segments, next_steps, checklist, source, caution)


def _doubt(guide: Guide, choice: Choice, evidence: Evidence, min_fit: float) -> str | None:
    """Why the article does not fit."""
    if choice.fit is None or min_fit <= 0:
        return None
    if choice.fit < min_fit:
        return f"Its fit is {choice.fit:.3f}, under predict.min_fit={min_fit:g}"
    is_loose = len(guide.habits) >= FEWEST_HABITS and evidence.usual_order < LOOSE_CORPUS
    if evidence.in_order < BACKWARDS and not is_loose:
        return (
            f"Its steps run backwards, though its fit of {choice.fit:.3f} passes predict.min_fit={min_fit:g}"
        )
    return None


def _caution(evidence: Evidence, whole: bool) -> str | None:
    """Why the checklist may mislead, though the article fits."""
    segments, steps = evidence.steps.shape
    if whole and segments < steps:
        return (
            f"It has {segments} segments for {steps} steps, so some steps count as skipped for lack of room. "
            "Shorten corpus.segment_seconds"
        )
    if whole and evidence.in_order < LEANS_BACKWARDS:
        return "Its steps show more backwards than in the article's order"
    return None


def _read(
    guide: Guide, video: Video, settings: Predict, part: Part, evidence: Evidence, whole: bool
) -> Reading:
    article, times = part.choice.article, video.times[part.rows]
    task = guide.title(article)
    beliefs = guide.model.steps(video.features[part.rows], guide.steps(article))[0] if guide.model else None
    preconditions = guide.order.preconditions(article)
    decoded = decode(evidence, preconditions, whole, beliefs, FITTED)
    # Where a step usually gets only a segment or two, the lack of a stretch says little.
    room = min(math.exp(evidence.usual_pace), 1)
    sure = settings.min_chance_done + room * max(settings.sure_chance_done - settings.min_chance_done, 0)
    path = best_path(
        decoded.chances, decoded.done >= settings.min_chance_done, decoded.done >= sure, preconditions
    )

    segments = []
    for step, chances in zip(path.tolist(), decoded.chances, strict=True):
        if step == IDLE:
            named, chance = guide.named(article, None), chances[IDLE]
        else:
            named, chance = guide.named(article, step), chances[step] * part.choice.chance
        segments.append({"task": task, **named, "confidence": min(float(chance), 1.0)})

    checklist = []
    for step, check in enumerate(check_steps(guide.order, article, decoded.chances, path, whole)):
        clash = guide.named(article, check.precondition)
        checklist.append(
            guide.named(article, step)
            | {
                "task": task,
                "status": check.status,
                "chance_done": float(decoded.done[step]),
                "start": float(times[check.rows][0, 0]) if check.rows else None,
                "end": float(times[check.rows][-1, 1]) if check.rows else None,
                "precondition_id": clash["step_id"],
                "precondition": clash["headline"],
                "due": check.due,
            }
        )
    following = likely_next(guide.order, article, decoded.histories, path[path != IDLE].tolist())
    next_steps = [guide.named(article, step) | {"confidence": chance} for step, chance in following]
    return Reading(segments, checklist, next_steps)


def _with_times(segments: Sequence[Row], times: np.ndarray) -> list[Row]:
    rows = enumerate(zip(times.tolist(), segments, strict=True))
    return [{"segment": number, "start": start, "end": end} | row for number, ((start, end), row) in rows]


def _each_step_once(checklist: list[Row]) -> list[Row]:
    """A recording may come back to a task. The part that most likely shows a step speaks for it."""
    best: dict[int, Row] = {}
    for row in checklist:
        rival = best.setdefault(row["step_id"], row)
        best[row["step_id"]] = max(rival, row, key=lambda one: (one["status"] != SKIPPED, one["chance_done"]))
    return list(best.values())
