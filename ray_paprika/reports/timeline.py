"""A video's timeline as WebVTT chapters and as a picture."""

import html
import itertools
import textwrap
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]


@dataclass(frozen=True)
class Timeline:
    """Where no step is going on, `step_id` and `headline` are None, and `confidence` is the chance of that.

    The checklist has a row for each step of the video's articles: `step_id`, `headline`, `task`, `status`
    (done, skipped or out_of_order; pending in an unfinished video), `chance_done`, `start` and `end` (None
    unless performed), and `precondition_id` and `precondition`: the step that should have come before it.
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


def _performed(timeline: Timeline) -> list[Row]:
    return [step for step in timeline.steps if step["step_id"] is not None]


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes}:{second:02d}"


def chapters(timeline: Timeline) -> bytes:
    def stamp(seconds: float) -> str:
        second, milliseconds = divmod(round(1000 * max(seconds, 0)), 1000)
        return f"{second // 3600:02d}:{second // 60 % 60:02d}:{second % 60:02d}.{milliseconds:03d}"

    cues = [
        f"{number}\n{stamp(step['start'])} --> {stamp(step['end'])}\n"
        f"{html.escape(' '.join(step['headline'].split()), quote=False)}\n"
        for number, step in enumerate(_performed(timeline), 1)
    ]
    return "\n".join(["WEBVTT\n", *(cues or ["NOTE This video fits no article.\n"])]).encode()


def picture(timeline: Timeline) -> bytes:
    from ray_paprika.reports.pictures import BLUE, GREY, drawing, png

    steps = _performed(timeline)
    names = dict(sorted({step["step_id"]: step["headline"] for step in steps}.items()))
    with drawing(11, min(0.36 * len(names) + 1.7, 60)) as figure:
        axes = figure.subplots()
        for step in steps:
            row, minutes = list(names).index(step["step_id"]), (step["end"] - step["start"]) / 60
            axes.barh(
                row, minutes, 0.7, step["start"] / 60, color=BLUE, alpha=0.15 + 0.85 * step["confidence"]
            )
        axes.set_yticks(range(len(names)), [textwrap.fill(name, 58, max_lines=2) for name in names.values()])
        axes.set(xlabel="Minutes (darker is more confident)", xlim=(0, timeline.segments[-1]["end"] / 60))
        axes.invert_yaxis()
        axes.grid(axis="y", alpha=0.2)
        axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(f"{timeline.video_id}: {timeline.task or 'fits no article'}", fontweight="bold")
        if timeline.next_steps:
            figure.supxlabel(f"Likely next: {timeline.next_steps[0]['headline'][:140]}", color=GREY, size=9)
        return png(figure)
