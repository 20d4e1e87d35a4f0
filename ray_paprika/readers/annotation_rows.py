"""Annotations as the rows of a table with times in seconds, to be written again with nothing lost."""

from typing import Any

from ray_paprika.readers import tables
from ray_paprika.readers.annotation_formats import COLUMNS, OPTIONAL_COLUMNS, table_rows
from ray_paprika.readers.label_studio import is_export, read_label_studio

Row = dict[str, Any]


def annotation_rows(path: str, fps: float | None) -> list[Row]:
    """Each has `COLUMNS`, and any others that the file has. A blank is ''."""
    if is_export(path):
        return _rows_of_export(path, fps)
    found, rows = tables.read_tables(path, COLUMNS, OPTIONAL_COLUMNS), []
    for table in found:
        lines = list(table.lines)
        others = [at for at in range(len(table.header)) if at not in table.positions.values()]
        read = table_rows(table._replace(lines=iter(lines)), path, fps, len(found) > 1)
        for (_, cells, span), (_, line) in zip(read, lines, strict=True):
            row = _row(cells["video"], cells["task"], cells["step"], *(span or ("", "")))
            if cells["split"]:
                row["split"] = cells["split"]
            for at in others:
                if line[at]:
                    row.setdefault(table.header[at] or f"column {at + 1}", tables.unguarded(line[at]))
            rows.append(row)
    return rows


def _rows_of_export(path: str, fps: float | None) -> list[Row]:
    rows = []
    for name, video in read_label_studio(path, fps).items():
        spans = [(step.start, step.end, step.name) for step in video.steps]
        spans += [(start, end, "") for start, end in video.idle]
        timed = [_row(name, video.task, step, start, end) for start, end, step in sorted(spans)]
        for row in timed or [_row(name, video.task, "", "", "")]:
            rows.append(row | ({"split": video.split} if video.split else {}))
    return rows


def _row(*cells: Any) -> Row:
    return dict(zip(COLUMNS, cells, strict=True))
