"""Times as people write them in tables: the unit in a column's heading, and the text in its cells."""

import math
import re
import unicodedata
from collections.abc import Sequence

from ray_paprika.errors import UserError

SECONDS_PER = {"microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1.0, "minutes": 60.0, "hours": 3600.0}
UNIT_WORDS = {
    "frames": r"frames?|fr|frm",
    "microseconds": r"[uμ]s|usecs?|microseconds?",
    "milliseconds": r"ms|msecs?|millis|millisecs?|millise[ck]\w+",
    "seconds": r"s|secs?|se[ckg][ou]nd\w*|秒",
    "minutes": r"m|mins?|minut\w+|分|分钟",
    "hours": r"h|hrs?|hours?",
}
FILLER_WORDS = {"in", "time", "timestamp", "idx", "index", "number", "no"}
CLOCK_FORMAT = re.compile(r"\b(h+:)?m+:s+([.,:]\w+)?|\bh+:m+")
RATE = re.compile(r"(?:at)?\s*(\d+(?:\.\d+)?)\s*fps")

CLOCK = re.compile(r"(\d+:)?\d+:\d\d([.,]\d+)?")
TIMECODE = re.compile(r"(\d+:\d\d:\d\d)[:;](\d\d)")
NUMBER_AND_UNIT = re.compile(r"(\d+(?:\.\d+)?) ?([^\W\d]+) ?")
# A space between thousands, or a point or comma that the other mark shows to be grouping them.
GROUPING = re.compile(r"(?<=\d)([\s'’](?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")  # noqa: RUF001
MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")


def _words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()
    return re.findall(r"[^\W_]+", RATE.sub(" frames ", CLOCK_FORMAT.sub(" ", spaced)))


def _unit_named(word: str) -> str | None:
    return next((unit for unit, words in UNIT_WORDS.items() if re.fullmatch(words, word)), None)


def unit_of(heading: str) -> str | None:
    """The unit in a heading such as `Start (ms)`, `start_frame` or `startSec`."""
    return next(filter(None, map(_unit_named, _words(heading))), None)


def without_unit(heading: str) -> str:
    """`start`, from `Start time in ms` or `frame_start`."""
    kept = [word for word in _words(heading) if word not in FILLER_WORDS and not _unit_named(word)]
    return "".join(kept).removesuffix("time")


def parse_seconds(
    cells: Sequence[tuple[str, str]], heading: str = "", rates: Sequence[float | None] | None = None
) -> list[float]:
    """Seconds from each (place, text): a clock time, or a number in the unit that `heading` names.

    `rates` gives each cell's frames per second, for frame numbers and timecodes.
    """
    unit = unit_of(heading) or "seconds"
    in_heading = RATE.search(heading.casefold())
    rates = [float(in_heading[1])] * len(cells) if in_heading else rates or [None] * len(cells)
    clock_format = found[0] if (found := CLOCK_FORMAT.search(heading.casefold())) else ""
    cells = [(place, unicodedata.normalize("NFKC", text)) for place, text in cells]  # full-width digits
    decimal_marks = _decimal_marks([text for _, text in cells])
    seconds = []
    for (place, text), rate in zip(cells, rates, strict=True):
        try:
            if ":" in text:
                seconds.append(_clock(text, clock_format, rate))
            elif text and not NUMBER_AND_UNIT.sub("", text):
                seconds.append(_with_units(text, rate))
            else:
                seconds.append(_in_seconds(_number(text, unit, decimal_marks), unit, rate))
        except ValueError as error:
            raise UserError(f"{place}: {text!r} {error}.") from None
    return seconds


def _decimal_marks(texts: list[str]) -> set[str]:
    numbers = [text for text in texts if ":" not in text and not MAYBE_THOUSANDS.fullmatch(text)]
    return {text[max(text.rfind("."), text.rfind(","))] for text in numbers if re.search("[.,]", text)}


def _not_a_time() -> ValueError:
    return ValueError("is not a time. Write seconds (83.5) or a clock time (1:23.5)")


def _number(text: str, unit: str, decimal_marks: set[str]) -> float:
    if grouped := MAYBE_THOUSANDS.fullmatch(text):
        mark = grouped[1]
        usually_whole = unit in ("frames", "milliseconds", "microseconds")
        if grouped[2] or (usually_whole and mark not in decimal_marks):
            return float(text.replace(mark, ""))
        if {mark} != (decimal_marks or {"."}):
            raise ValueError("may be thousands or a decimal. Write times like 1234.5")
    try:
        number = float(GROUPING.sub("", text).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise _not_a_time() from None
    if not math.isfinite(number):
        raise _not_a_time()
    return number


def _in_seconds(number: float, unit: str, rate: float | None) -> float:
    if unit != "frames":
        return number if unit == "seconds" else round(number * SECONDS_PER[unit], 6)
    if not rate:
        raise ValueError("counts frames, at an unknown rate. Add a column fps, or set annotation_fps")
    return round(number / rate, 6)


def _with_units(text: str, rate: float | None) -> float:
    """From `1500 ms` or `1m30s`."""
    parts = [(float(number), _unit_named(word.casefold())) for number, word in NUMBER_AND_UNIT.findall(text)]
    if not all(unit for _, unit in parts):
        raise _not_a_time()
    return sum(_in_seconds(number, str(unit), rate) for number, unit in parts)


def _clock(text: str, clock_format: str, rate: float | None) -> float:
    if timecode := TIMECODE.fullmatch(text):
        return _clock(timecode[1], "", None) + _in_seconds(float(timecode[2]), "frames", rate)
    if re.search(r"[AP]M$", text, re.IGNORECASE):
        raise ValueError("is a time of day, which a spreadsheet may have made of m:ss. Write seconds (83.5)")
    if not CLOCK.fullmatch(text):
        raise _not_a_time()
    parts = [float(part) for part in text.replace(",", ".").split(":")]
    if clock_format.startswith("m") and parts[2:] == [0]:
        parts.pop()  # a spreadsheet made 1:02:00 of 1:02
    elif clock_format.endswith("m") and "s" not in clock_format and len(parts) == 2:
        parts.append(0)
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))
