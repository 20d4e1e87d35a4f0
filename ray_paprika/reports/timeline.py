"""A video's timeline as WebVTT chapters and as a picture."""

import html
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Timeline:
    video_id: str
    task: str | None  # None where no article fits
    nearest_task: str
    fit: float | None  # None where the video is too short to tell
    segments: list[dict[str, Any]]  # segment, start, end, step_id, headline, confidence
    next_steps: list[dict[str, Any]]  # step_id, headline, confidence

    @property
    def steps(self) -> list[dict[str, Any]]:
        """Runs of segments that show one step."""
        runs = [list(run) for _, run in itertools.groupby(self.segments, lambda segment: segment["step_id"])]
        return [
            {key: run[0][key] for key in ("step_id", "headline", "start")}
            | {"end": run[-1]["end"], "confidence": sum(segment["confidence"] for segment in run) / len(run)}
            for run in runs
            if self.task is not None
        ]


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
        for number, step in enumerate(timeline.steps, 1)
    ]
    return "\n".join(["WEBVTT\n", *(cues or ["NOTE This video fits no article.\n"])]).encode()


def picture(timeline: Timeline) -> bytes:
    from ray_paprika.reports.pictures import BLUE, GREY, drawing, png

    steps: Sequence[Mapping[str, Any]] = timeline.steps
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
