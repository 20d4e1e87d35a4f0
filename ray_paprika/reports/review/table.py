"""Timelines as an annotation table. `table.js` writes the same from the page."""

from collections.abc import Iterator, Sequence

from ray_paprika.readers.annotation_formats import COLUMNS
from ray_paprika.readers.naming import video_id_of
from ray_paprika.reports.tables import as_csv
from ray_paprika.timelines.timeline import Row, Timeline

NOTE = "note"


def video_cell(video_id: str) -> str:
    """The id; or a file's name, where a reader would cut the id's end off."""
    return video_id if video_id_of(video_id.rstrip()) == video_id else f"{video_id}.mp4"


def own_stretches(timeline: Timeline) -> Iterator[Row]:
    """A table gives a video one task. So a step of another is no step there, and is named in a note."""
    for stretch in timeline.steps:
        step, note = stretch["headline"], ""
        if step is not None and stretch["task"] != timeline.task:
            step, note = None, f"{stretch['task']}: {step}"
        yield stretch | {"headline": step, NOTE: note}


def annotation_table(timelines: Sequence[Timeline]) -> bytes:
    rows = []
    for timeline in timelines:
        video = video_cell(timeline.video_id)
        for stretch in own_stretches(timeline):
            start, end = round(stretch["start"], 3), round(stretch["end"], 3)
            rows.append([video, timeline.task, stretch["headline"] or "", start, end, stretch[NOTE]])
    if any(row[-1] for row in rows):
        return as_csv(([*COLUMNS, NOTE], rows))
    return as_csv(([*COLUMNS], [row[:-1] for row in rows]))
