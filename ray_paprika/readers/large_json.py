"""A JSON object too large for memory, such as HowTo100M's caption.json, one member at a time.

It is parsed by Python's own decoder, since such files hold NaN, which streaming libraries refuse.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from ray_paprika.errors import UserError
from ray_paprika.store import storage

CHUNK = 1 << 22
LONGEST_MEMBER = 1 << 26  # characters
KEY = re.compile(r'\s*([{,])\s*("(?:[^"\\]|\\.)*")\s*:\s*')


def members(path: str) -> Iterator[tuple[str, Any]]:
    """The names and values of an object whose values are objects or lists."""
    with storage.open_file(path) as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        try:
            yield from _members(io.TextIOWrapper(file, encoding))
        except ValueError as error:
            raise UserError(f"{path} is not one JSON object in Unicode ({error}). Export it again.") from None


def _members(source: io.TextIOBase) -> Iterator[tuple[str, Any]]:
    decoder, text, at, opener = json.JSONDecoder(), "", 0, "{"
    while True:
        try:
            key = KEY.match(text, at)
            if not key or key[1] != opener:
                raise ValueError(f"no name follows at {text[at : at + 40]!r}")
            value, at = decoder.raw_decode(text, key.end())
        except ValueError:
            more = source.read(CHUNK)
            if not more and "".join(text[at:].split()) == ("{}" if opener == "{" else "}"):
                return
            if not more or len(text) - at > LONGEST_MEMBER:
                raise
            text, at = text[at:] + more, 0
        else:
            opener = ","
            yield json.loads(key[2]), value
