"""Subtitle files → timed cues, and the words spoken during each segment."""

import math
import posixpath
import re
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.readers import large_json, tables, times
from ray_paprika.readers.captions import read_captions
from ray_paprika.readers.naming import video_id_of
from ray_paprika.store import storage

WHISPER_TSV = re.compile(r"start\tend\ttext(\n\d+\t\d+(\t[^\t\n]*)?)*\n*")
# No one speaks for 200 s a cue, at 10 s a letter. In milliseconds, all speech is slower than that.
LONGEST_CUE, SLOWEST_LETTER = 200, 10


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def read_all_cues(path: str) -> Iterator[tuple[str, list[Cue]]]:
    """HowTo100M's caption.json, which holds every video, one video at a time."""
    for video, fields in large_json.members(path):
        yield video_id_of(video), _from_json(f"{path}, video {video}", fields)


def read_cues(path: str) -> list[Cue]:
    suffix = posixpath.splitext(path)[1].lower()
    if suffix == ".xlsx":
        return _from_table(path)
    text = storage.read_text(path)
    if not text.strip():
        return []
    if suffix in (".json", ".json3"):
        return _from_json(path, storage.read_json(path))
    if suffix in (".srt", ".vtt", ".sbv"):
        return _cues(path, read_captions(path, text))
    if WHISPER_TSV.fullmatch(text):  # Whisper leaves quotation marks as they are, which a table may not
        rows = [(*line.split("\t"), "")[:3] for line in text.split("\n")[1:] if line]
        return _in_seconds(_cues(path, rows))
    return _from_table(path)


def _cues(place: str, rows: Any) -> list[Cue]:
    """From (start, end, text), leaving out those with no words."""
    return [
        Cue(_time(place, start), _time(place, end), " ".join(text.split()))
        for start, end, text in rows
        if isinstance(text, str) and text.strip()
    ]


def _time(place: str, value: Any) -> float:
    if isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    return times.parse_seconds([(place, str(value))])[0]


def _in_seconds(cues: list[Cue]) -> list[Cue]:
    """For times with no stated unit. Whisper's tables hold milliseconds, and HowTo100M's seconds."""
    if not cues or any(cue.start % 1 or cue.end % 1 for cue in cues):
        return cues
    duration = statistics.median(cue.end - cue.start for cue in cues)
    letters = statistics.median(len(cue.text) for cue in cues)
    if duration < max(LONGEST_CUE, SLOWEST_LETTER * letters):
        return cues
    return [Cue(cue.start / 1000, cue.end / 1000, cue.text) for cue in cues]


def _from_table(path: str) -> list[Cue]:
    table = tables.read_tables(path, {"start": [], "end": [], "text": []})[0]
    rows = [(place, table.pick(cells)) for place, cells in table.lines]
    headings = table.heading("start"), table.heading("end")
    units = {times.unit_of(heading) for heading in headings} - {None}
    if len(units) > 1:
        raise UserError(f"{path} gives start and end in different units. Use one.")
    cells = [(place, row[column]) for place, row in rows for column in ("start", "end")]
    seconds = times.parse_seconds(cells, " ".join(headings))
    cues = _cues(path, zip(seconds[::2], seconds[1::2], [row["text"] for _, row in rows], strict=True))
    return cues if units or any(":" in text for _, text in cells) else _in_seconds(cues)


def _from_json(place: str, document: Any) -> list[Cue]:
    try:
        return _in_seconds(_cues(place, _json_rows(document)))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise UserError(
            f"{place} must hold lists of one length named start, end and text, or a transcript with times "
            "as Whisper or YouTube writes it."
        ) from None


def _json_rows(document: Any) -> Any:
    match document:
        case {"start": list(starts), "end": list(ends), "text": list(texts)}:  # HowTo100M
            return zip(starts, ends, texts, strict=True)
        case {"segments": list(items)} | {"chunks": list(items)} | {"transcription": list(items)} | [*items]:
            return map(_json_row, items)
        case {"events": list(events)}:
            return (_json_row(event) for event in events if "segs" in event)
    raise ValueError


def _json_row(item: Any) -> tuple[Any, Any, Any]:
    match item:
        case {"start": start, "end": end, "text": text}:  # Whisper, faster-whisper, WhisperX
            return start, end, text
        case {"timestamp": [start, end], "text": text}:  # transformers, whose last chunk may have no end
            return start, start + 1 if end is None else end, text
        case {"offsets": {"from": start, "to": end}, "text": text}:  # whisper.cpp
            return start / 1000, end / 1000, text
        case {"start": start, "duration": duration, "text": text}:  # youtube-transcript-api
            return start, float(start) + float(duration), text
        case {"tStartMs": start, "segs": parts}:  # YouTube's json3
            end = start + item.get("dDurationMs", 0)
            return start / 1000, end / 1000, "".join(part["utf8"] for part in parts)
    raise ValueError


def spoken_during(cues: list[Cue], spans: np.ndarray) -> list[str]:
    """Cues are matched to segments by time, so either may run longer than the other."""
    cues = sorted(cue for cue in cues if cue.text)
    starts, ends = np.array([cue.start for cue in cues]), np.array([cue.end for cue in cues])
    return [
        " ".join(cues[index].text for index in np.flatnonzero((starts < end) & (ends > start)))
        for start, end in spans
    ]
