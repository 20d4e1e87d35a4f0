"""The formats that annotations come in: COIN, CrossTask, or one table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.readers import splits, tables
from ray_paprika.readers.naming import video_id_of
from ray_paprika.readers.times import parse_seconds, unit_of
from ray_paprika.store import storage

COLUMNS = {
    "video": ["video_id", "video_name"],
    "task": [],
    "step": ["label"],
    "start": ["begin"],
    "end": ["stop"],
}
OPTIONAL_COLUMNS = {"split": ["subset"], "fps": ["frame_rate"]}


class Step(NamedTuple):
    start: float
    end: float
    key: str  # steps with one key are one class
    name: str


@dataclass
class AnnotatedVideo:
    task: str
    split: str = ""
    steps: list[Step] = field(default_factory=list)
    idle: list[tuple[float, float]] = field(default_factory=list)  # where no step is said to go on


def read_coin(path: str, fps: float | None) -> dict[str, AnnotatedVideo]:
    document = storage.read_json(path)
    videos, place = {}, path
    try:
        entries = document["database"]
        split_key = _coin_split_key(list(entries.values()), path)
        for name, entry in entries.items():
            place = f"{path}, video {name}"
            if video_id_of(name) in videos:
                raise UserError(f"{place} is listed twice, in two spellings. Remove one.")
            steps = []
            for step in entry["annotation"]:
                start, end = (float(time) / (fps or 1) for time in step["segment"][:2])
                steps.append(Step(start, end, str(step["id"]), step["label"]))
            split = splits.require_split(entry.get(split_key) or "", place)
            videos[video_id_of(name)] = AnnotatedVideo(str(entry["class"]), split, steps)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise UserError(
            f"{place}: not COIN's format ({error!r}). It is "
            '{"database": {video: {class, subset, annotation: [{id, segment, label}]}}}.'
        ) from None
    return videos


def _coin_split_key(entries: list[dict[str, Any]], path: str) -> str | None:
    if any(entry.get("subset") for entry in entries):
        return "subset"
    keys = sorted({key for entry in entries for key in entry} - {"class", "annotation"})
    columns = {key: [str(entry.get(key, "")) for entry in entries] for key in keys}
    return splits.find_split_column(columns, path)


def read_crosstask(folder: str) -> tuple[dict[str, AnnotatedVideo], dict[str, list[str]]]:
    """The videos, and each task's list of steps."""
    if storage.is_folder(f"{folder}/crosstask_release"):
        folder += "/crosstask_release"
    tasks: dict[str, tuple[str, list[str]]] = {}
    for path in (f"{folder}/tasks_primary.txt", f"{folder}/tasks_related.txt"):
        lines = [line.strip() for line in storage.read_text(path).split("\n") if line.strip()]
        if len(lines) % 5:
            raise UserError(f"{path} must have five lines per task: id, name, URL, step count, steps.")
        for first in range(0, len(lines), 5):
            task, name, _, _, steps = lines[first : first + 5]
            tasks[task] = name, steps.split(",")
    videos = {}
    for entry in storage.list_files(f"{folder}/annotations"):
        path = f"{folder}/annotations/{entry.name}"
        task_id, _, name = entry.name.removesuffix(".csv").partition("_")
        if task_id not in tasks:
            raise UserError(f"{path} must be named <task id>_<video id>.csv, with a listed task.")
        task, step_names = tasks[task_id]
        name = video_id_of(name)
        videos[name] = AnnotatedVideo(task)
        rows = list(tables.read_headerless(path, 3))
        times = iter(parse_seconds([(place, cell) for place, cells in rows for cell in cells[1:]]))
        for place, (number, *_) in rows:
            if not number.isdigit() or not 1 <= int(number) <= len(step_names):
                raise UserError(f"{place}: the step must be a number from 1 to {len(step_names)}.")
            step = step_names[int(number) - 1].strip()
            videos[name].steps.append(Step(next(times), next(times), step, step))
    for _, (task_id, name, _url) in tables.read_headerless(f"{folder}/videos.csv", 3):
        if task_id in tasks:  # videos of related tasks have no steps, but serve task recognition
            videos.setdefault(video_id_of(name), AnnotatedVideo(tasks[task_id][0]))
    return videos, {task: [step.strip() for step in steps] for task, steps in tasks.values()}


def read_table(path: str, fps: float | None) -> dict[str, AnnotatedVideo]:
    if storage.is_folder(path):
        raise UserError(
            f"{path} is not a table. For CrossTask's release, set the benchmark's `format` to crosstask."
        )
    found = tables.read_tables(path, COLUMNS, OPTIONAL_COLUMNS)
    rows = [row for table in found for row in table_rows(table, path, fps, len(found) > 1)]
    task_spelling = tables.one_spelling(cells["task"] for _, cells, _ in rows)
    step_spelling = tables.one_spelling(cells["step"] for _, cells, _ in rows)
    videos: dict[str, AnnotatedVideo] = {}
    for place, cells, span in rows:
        name, task = video_id_of(cells["video"]), task_spelling[cells["task"]]
        split = splits.require_split(cells["split"], place)
        if not name or not (task or name in videos):
            raise UserError(f"{place}: the video or its task is blank. Fill it in.")
        video = videos.setdefault(name, AnnotatedVideo(task))
        video.split = video.split or split
        if task not in ("", video.task) or split not in ("", video.split):
            raise UserError(f"{place}: video {name!r} has a second task or split. Give it one of each.")
        if span and not cells["step"]:
            video.idle.append(span)
        elif span:
            step = step_spelling[cells["step"]]
            video.steps.append(Step(*span, step, step))
    return videos


def table_rows(
    table: tables.Table, path: str, fps: float | None, one_of_several: bool
) -> Iterator[tuple[str, dict[str, str], tuple[float, float] | None]]:
    """Each row's place, its cells, and its start and end in seconds if it has a step or is idle."""
    lines = list(table.lines)
    rows = [tables.Row(place, table.pick(cells)) for place, cells in lines]
    for row in rows:
        row.cells.update(
            {column: tables.unguarded(row.cells[column]) for column in ("video", "task", "step")}
        )
    if not any(row.cells["split"] for row in rows):
        unused = [at for at in range(len(table.header)) if at not in table.positions.values()]
        others = {table.header[at] or f"column {at + 1}": [cells[at] for _, cells in lines] for at in unused}
        if one_of_several and splits.split_named(table.sheet):
            others = {"the sheets' names": [table.sheet] * len(rows)}
        if heading := splits.find_split_column(others, path):
            for row, split in zip(rows, others[heading], strict=True):
                row.cells["split"] = split
    spans = iter(_spans(table, [row for row in rows if _is_timed(row.cells)], fps))
    for place, cells in rows:
        yield place, cells, next(spans) if _is_timed(cells) else None


def _is_timed(cells: dict[str, str]) -> bool:
    """A row with neither step nor times only gives its video's task."""
    return bool(cells["step"]) or all(re.search(r"\d", cells[edge]) for edge in tables.TIME_COLUMNS)


def _spans(table: tables.Table, rows: list[tables.Row], fps: float | None) -> list[tuple[float, float]]:
    headings = [table.heading(edge) for edge in tables.TIME_COLUMNS]
    units = {unit_of(heading) for heading in headings} - {None}
    if len(units) > 1:
        raise UserError(f"The columns {' and '.join(headings)} have different units. Give both the same.")
    heading = " ".join(headings) + (" frames" if fps and not units else "")
    cells = [(place, cells[edge]) for place, cells in rows for edge in tables.TIME_COLUMNS]
    rates = [_rate(row) or fps for row in rows for _ in tables.TIME_COLUMNS]
    seconds = parse_seconds(cells, heading, rates)
    return list(zip(seconds[::2], seconds[1::2], strict=True))


def _rate(row: tables.Row) -> float | None:
    """The number in a row's `fps` column."""
    try:
        numerator, _, denominator = row.cells["fps"].replace(",", ".").partition("/")
        rate = float(numerator) / float(denominator or 1)
    except (ValueError, ZeroDivisionError):
        return None
    return rate if 0 < rate < 1e6 else None
