"""Subtitles as HowTo100M CSV or JSON, SRT or WebVTT, and the words spoken during each segment."""

import html
import io
import posixpath
import re
from typing import NamedTuple

import numpy as np
import webvtt

from ray_paprika.errors import UserError
from ray_paprika.readers import tables
from ray_paprika.readers.naming import video_id_of
from ray_paprika.readers.times import parse_seconds
from ray_paprika.store import storage

SUFFIXES = (".csv", ".tsv", ".json", ".srt", ".vtt")


class Cue(NamedTuple):
    start: float
    end: float
    text: str


def find_subtitles(folder: str) -> dict[str, storage.Entry]:
    """Each video's file: `<video>.srt`, or with a language, `<video>.en.srt`."""
    entries = [entry for entry in storage.list_files(folder) if entry.name.lower().endswith(SUFFIXES)]
    exact = {video_id_of(posixpath.basename(entry.name).rpartition(".")[0]): entry for entry in entries}
    return {re.sub(r"\.en(-\w+)?$", "", name): entry for name, entry in exact.items()} | exact


def read_all_cues(path: str) -> dict[str, list[Cue]]:
    """HowTo100M's caption.json, which holds every video."""
    document = storage.read_json(path)
    if not isinstance(document, dict):
        raise UserError(f"{path} must map each video id to lists named start, end and text.")
    return {video: _from_json(f"{path}, video {video}", fields) for video, fields in document.items()}


def read_cues(path: str) -> list[Cue]:
    suffix = posixpath.splitext(path)[1].lower()
    text = "\n".join(line.strip() for line in storage.read_text(path).strip().split("\n"))
    if not text:
        return []
    if suffix == ".json":
        return _from_json(path, storage.read_json(path))
    if suffix in (".srt", ".vtt"):
        try:
            captions = webvtt.from_buffer(io.StringIO(text + "\n"), format=suffix[1:]).captions
        except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
            raise UserError(f"{path} is not {suffix[1:].upper()} ({error}). Export it again.") from None
        heading = ""
        rows = [(path, caption.start, caption.end, html.unescape(caption.text)) for caption in captions]
    else:
        found = tables.read_tables(path, {"start": [], "end": [], "text": []})[0]
        table = [(place, found.pick(cells)) for place, cells in found.lines]
        heading = found.heading("start")
        rows = [(place, cells["start"], cells["end"], cells["text"]) for place, cells in table]
    times = iter(parse_seconds([(row[0], time) for row in rows for time in row[1:3]], heading))
    return [Cue(next(times), next(times), " ".join(row[3].split())) for row in rows]


def _from_json(place: str, fields: dict) -> list[Cue]:
    try:
        rows = zip(fields["start"], fields["end"], fields["text"], strict=True)
        return [
            Cue(float(start), float(end), text if isinstance(text, str) else "") for start, end, text in rows
        ]
    except (KeyError, TypeError, ValueError):
        raise UserError(f"{place} must hold lists of one length named start, end and text.") from None


def spoken_during(cues: list[Cue], times: np.ndarray) -> list[str]:
    """Cues are matched to segments by time, so either may run longer than the other."""
    cues = sorted(cue for cue in cues if cue.text)
    starts, ends = np.array([cue.start for cue in cues]), np.array([cue.end for cue in cues])
    return [
        " ".join(cues[index].text for index in np.flatnonzero((starts < end) & (ends > start)))
        for start, end in times
    ]
