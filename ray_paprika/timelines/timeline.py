"""What a prediction says about one video."""

import itertools
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Timeline:
    """Where no step is going on, `step_id` and `headline` are None, and `confidence` is the chance of that.

    The checklist has a row for each step of the video's articles: `step_id`, `headline`, `task`, `status`
    (done, skipped or out_of_order), `chance_done`, `start` and `end` (None if skipped), `precondition_id`
    and `precondition` (the step that it clashes with), and `due` (false if an unfinished video may yet
    come to it).
    """

    video_id: str
    task: str | None  # the one that takes longest; None where no article fits
    nearest_task: str
    fit: float | None  # None where the video is too short to tell
    segments: list[Row]  # segment, start, end, task, step_id, headline, confidence
    next_steps: list[Row]  # step_id, headline, confidence
    checklist: list[Row]
    source: str | None = None  # the video or feature file
    warning: str | None = None  # why no article fits, or why the timeline is in doubt

    @property
    def tasks(self) -> list[str]:
        """In the order in which the recording shows them."""
        return list(dict.fromkeys(segment["task"] for segment in self.segments if segment["task"]))

    @property
    def steps(self) -> list[Row]:
        """The stretches of one step, or of none: task, step_id, headline, start, end, confidence."""
        if self.task is None:
            return []
        runs = itertools.groupby(self.segments, lambda segment: (segment["task"], segment["step_id"]))
        return [_stretch(list(run)) for _, run in runs]


def _stretch(segments: list[Row]) -> Row:
    named = {key: segments[0][key] for key in ("task", "step_id", "headline", "start")}
    confidence = sum(segment["confidence"] for segment in segments) / len(segments)
    return named | {"end": segments[-1]["end"], "confidence": confidence}
