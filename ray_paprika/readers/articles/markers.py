"""Bullets and numbers that a writer typed: "•", "2)", "3.1", "Step 4:", "第五步"."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ray_paprika.readers.articles.vocabulary import NOT_STEP_WORDS, ROLES, STEP_WORDS, plain

CHINESE_DIGITS = "一二三四五六七八九十"
ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"]
SPELT = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"]
CLOSER = r"[:.)\-\u2013\u2014\u3001\uff1a\uff0e\uff09\uff0c]"  # with dashes and full-width forms
BULLET = re.compile(r"[•·◦▪●○■□☐‣・✓➢\uf0b7\uf0a7\u2013\u2014]\s*|[-*+]\s+")
NUMBER = re.compile(
    r"[(\uff08]?(\d{1,4})(?:[)\uff09\u3001]|\.\)|\.?\t|[.\uff0e](?![\d.])|\s?[-\u2013:]\s(?!\d))\s*"
)
CIRCLED = re.compile(r"([①-⑳])\s*")
LETTER = re.compile(r"\(?([a-z])[.)]\s+")
OUTER = re.compile(rf"({'|'.join(ROMAN)}|[A-H]|[{CHINESE_DIGITS}]+)(?:[.)]\s+|、\s*)")
DOTTED = re.compile(r"(\d{1,2}(?:\.\d{1,3}){1,4})[.)]?\s+(?![a-z])")  # but not "1.5 cups"
NAMED = re.compile(rf"([^\W\d]{{2,12}}) ?#?(\d{{1,4}})(?:\.\d+)?(?: of \d+)?(\s*{CLOSER}+\s*|\s+(?![a-z])|$)")
ORDINAL = re.compile(
    rf"(?:第\s*(\d{{1,4}}|[{CHINESE_DIGITS}]+)\s*步|(\d{{1,4}})\s*단계"
    rf"|(?i:step ({'|'.join(SPELT)})\b))\s*{CLOSER}?\s*"
)


class Marker(NamedTuple):
    number: tuple[int, ...]  # (3, 1) for 3.1; a bullet has none
    rest: str  # the line without the marker
    says_step: bool = False
    is_outer: bool = False  # "A.", "II." and "三、" number sections as often as steps


class Markers:
    """Finds the markers of one document. A form that may be plain text counts only beside its neighbour."""

    def __init__(self, lines: Iterable[str]) -> None:
        candidates = (_candidate(line) for line in lines)
        self.seen = {(series, marker.number) for series, marker in filter(None, candidates)}

    def find(self, line: str) -> Marker | None:
        if not (candidate := _candidate(line)):
            return None
        series, marker = candidate
        if not series:
            return marker
        *parent, last = marker.number
        neighbours = (*parent, last - 1), (*parent, last + 1), tuple(parent)
        return marker if any((series, number) in self.seen for number in neighbours) else None


def _candidate(line: str) -> tuple[str, Marker] | None:
    """The marker, and the series in which it needs a neighbour, if it does."""
    line = line.strip()
    if found := BULLET.match(line):
        return "", Marker((), line[found.end() :])
    if found := DOTTED.match(line):
        return "dotted", Marker(tuple(map(int, found[1].split("."))), line[found.end() :])
    if found := NUMBER.match(line):
        return "numbers", Marker((int(found[1]),), line[found.end() :])
    if found := CIRCLED.match(line):
        return "", Marker((ord(found[1]) - ord("①") + 1,), line[found.end() :])
    if found := LETTER.match(line):
        return "letters", Marker((ord(found[1]) - ord("a") + 1,), line[found.end() :])
    if found := OUTER.match(line):
        return "outer", Marker((_value(found[1]),), line[found.end() :], is_outer=True)
    if found := ORDINAL.match(line):
        return "", Marker((_value(found[1] or found[2] or found[3]),), line[found.end() :], says_step=True)
    if found := NAMED.match(line):
        word, marker = plain(found[1]), Marker((int(found[2]),), line[found.end() :], says_step=True)
        if word in STEP_WORDS:
            return "", marker
        if found[3].strip() and word not in NOT_STEP_WORDS and word not in ROLES:
            return word, marker._replace(says_step=False)  # "step" in a language that is not listed
    return None


def _value(numeral: str) -> int:
    if numeral.isdecimal():
        return int(numeral)
    if numeral in ROMAN:
        return ROMAN.index(numeral) + 1
    if numeral.lower() in SPELT:
        return SPELT.index(numeral.lower()) + 1
    if numeral.isascii():
        return ord(numeral) - ord("A") + 1
    tens, ten, ones = numeral.rpartition("十")
    return 10 * max(bool(ten), _chinese_digit(tens)) + _chinese_digit(ones)


def _chinese_digit(text: str) -> int:
    return CHINESE_DIGITS.find(text) + 1 if text else 0
