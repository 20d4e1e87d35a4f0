"""A video's timeline as WebVTT chapters and as a picture."""

import html
import textwrap

from ray_paprika.timelines.timeline import Row, Timeline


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
    note = "NOTE No step was found.\n" if timeline.task else "NOTE This video fits no article.\n"
    return "\n".join(["WEBVTT\n", *(cues or [note])]).encode()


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
        figure.suptitle(
            f"{timeline.video_id}: {', then '.join(timeline.tasks) or 'fits no article'}", fontweight="bold"
        )
        if timeline.next_steps:
            figure.supxlabel(f"Likely next: {timeline.next_steps[0]['headline'][:140]}", color=GREY, size=9)
        return png(figure)
