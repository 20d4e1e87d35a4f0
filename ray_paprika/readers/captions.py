"""SRT, WebVTT and SBV: what is on screen → what is said, each phrase once."""

import html
import io
import itertools
import re
from typing import NamedTuple

import webvtt

from ray_paprika.errors import UserError
from ray_paprika.readers.times import parse_seconds

TIMING_LINE = re.compile(r"^[\d:.,]+ *-+> *[\d:.,]+", re.MULTILINE)
# YouTube opens a cue with a line of one space, and editors trim that to an empty line, which ends a cue.
GAP_BEFORE_TEXT = re.compile(r"^(\d[\d:.]* *-->.*\n)\n+(?=.)(?!NOTE|.*-->|.*\n.*-->)", re.MULTILINE)
WORD_TIME = re.compile(r"<((?:\d+:)?\d\d:\d\d\.\d+)>")
POSITION_TAG = re.compile(r"\{\\[^{}]*\}")  # such as {\an8}
LAST_WORD_SECONDS = 2.0
FLASH_SECONDS = 0.05  # YouTube shows a finished line alone for 10 ms, while it scrolls up


class Caption(NamedTuple):
    start: float
    end: float
    lines: list[list[str]]  # the words of each


def read_captions(path: str, text: str) -> list[tuple[float, float, str]]:
    captions = _parse(path, text)
    if _is_rolling(captions):
        captions = [captions[0], *itertools.starmap(_new_part, itertools.pairwise(captions))]
    return [(caption.start, caption.end, " ".join(_words(caption.lines))) for caption in captions]


def _parse(path: str, text: str) -> list[Caption]:
    text = "\n".join(line.strip() for line in text.strip().split("\n")) + "\n"
    # Downloaders often save one kind under the other's suffix.
    if text.startswith("WEBVTT"):
        kind = "vtt"
    elif "-->" in text:
        kind = "srt"
    else:
        kind = path.rpartition(".")[2].lower()
    try:
        cues = webvtt.from_buffer(io.StringIO(GAP_BEFORE_TEXT.sub(r"\1", text)), format=kind).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        raise UserError(f"{path} is not SRT, WebVTT or SBV ({error}). Export it again.") from None
    if len(cues) < (written := len(TIMING_LINE.findall(text))):
        raise UserError(
            f"{path}: only {len(cues):,} of its {written:,} cues are valid {kind.upper()}. Export it again."
        )
    return [_caption(path, cue) for cue in cues]


def _caption(path: str, cue: webvtt.Caption) -> Caption:
    last_word = WORD_TIME.findall(cue.raw_text)[-1:]
    start, end, *last_word_start = parse_seconds([(path, time) for time in (cue.start, cue.end, *last_word)])
    if last_word_start and last_word_start[0] >= start:  # a line stays on screen until the next is spoken
        end = min(end, last_word_start[0] + LAST_WORD_SECONDS)
    lines = html.unescape(POSITION_TAG.sub("", cue.text)).split("\n")
    return Caption(start, end, [line.split() for line in lines if line.strip()])


def _words(lines: list[list[str]]) -> list[str]:
    return [word for line in lines for word in line]


def _repeated_words(before: Caption, caption: Caption) -> int:
    """How many of a caption's first words are the last lines of the one before."""
    words = _words(caption.lines)
    for line_count in range(min(len(before.lines), 4), 0, -1):
        repeated = _words(before.lines[-line_count:])
        if words[: len(repeated)] == repeated:
            return len(repeated)
    return 0


def _is_rolling(captions: list[Caption]) -> bool:
    """Whether captions scroll as a rule, unlike the odd phrase that is said twice."""
    pairs = [(before, caption) for before, caption in itertools.pairwise(captions) if caption.lines]
    repeating = [(before, caption) for before, caption in pairs if _repeated_words(before, caption)]
    scrolls = any(
        _is_flash(caption) or (caption.lines != before.lines and caption.start - before.end < FLASH_SECONDS)
        for before, caption in repeating
    )
    return scrolls and len(repeating) >= len(pairs) / 3


def _is_flash(caption: Caption) -> bool:
    return caption.end - caption.start < FLASH_SECONDS


def _new_part(before: Caption, caption: Caption) -> Caption:
    new_words = _words(caption.lines)[_repeated_words(before, caption) :]
    said_again = not new_words and not _is_flash(caption) and caption.start - before.end > FLASH_SECONDS
    return caption if said_again else caption._replace(lines=[new_words])
