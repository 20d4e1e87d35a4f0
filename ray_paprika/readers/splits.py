"""Which annotated videos train, validate and test."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.readers.listing import shuffle_key

SPLITS = ("train", "validation", "test")
SPLIT_NAMES = dict.fromkeys(["train", "training"], "train") | dict.fromkeys(["test", "testing"], "test")
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "validate", "dev"], "validation")
SPLIT_HEADING = re.compile(
    r"split|subset|partition|h[oe]ld.?out|^(cv.?|k.?)?fold\b"
    r"|^((is|in|for).?)?(train|training|test|testing|val|valid|validation|eval)(.?set)?$"
)
MOST_SPLIT_VALUES = 12  # folds, say


def split_named(text: str) -> str | None:
    """The split that a cell names, '' if it is blank, and None if it names none."""
    plain = re.sub(r"[\W_]*(set|data|split)?\W*$", "", unicodedata.normalize("NFKC", text).casefold())
    return SPLIT_NAMES.get(plain) if text else ""


def require_split(text: str, place: str) -> str:
    split = split_named(text)
    if split is None:
        raise UserError(f"{place}: unknown split {text!r}. Write train, validation or test.")
    return split


def find_split_column(columns: Mapping[str, Sequence[str]], place: str) -> str | None:
    """Among columns of no known meaning, by heading: the one that holds the splits. Asks if unsure."""
    found = {heading: cells for heading, cells in columns.items() if _looks_like_splits(heading, cells)}
    if not found:
        return None
    heading = next(iter(found))
    readings = {tuple(map(split_named, cells)) for cells in found.values()}
    named = set(next(iter(readings)))
    if len(readings) > 1 or None in named or (named <= {"", "test", "validation"} and "" in named):
        values = ", ".join(sorted(set(found[heading]) - {""})[:4])
        raise UserError(
            f"{place}: {' and '.join(map(repr, found))} may give the splits ({values}). If so, name one "
            "column `split` and write train, validation or test in it. If not, remove the column."
        )
    console.say_once(f"{place}: the splits are taken from {heading!r}")
    return heading


def _looks_like_splits(heading: str, cells: Sequence[str]) -> bool:
    values = set(cells) - {""}
    if not values or len(values) > MOST_SPLIT_VALUES:
        return False
    names = {value for value in values if split_named(value)}
    if names == values or (sum(cell in names for cell in cells) > len(cells) / 10 and len(values) <= 4):
        return True
    return len(set(cells)) > 1 and bool(SPLIT_HEADING.search(heading.casefold().replace("_", " ")))


def draw(task_of: Mapping[str, str], share: float, seed: int, first: Container[str] = ()) -> list[str]:
    """A share of these videos, evenly over their tasks, by a hash of their ids; those in `first` first."""

    def order(name: str) -> tuple[bool, bytes]:
        return name not in first, shuffle_key(name, seed)

    by_task = defaultdict(list)
    for name in sorted(task_of, key=order):
        by_task[task_of[name]].append(name)
    # A task's last video has place 1, so it is the last to leave training.
    place = {name: (i + 1) / len(names) for names in by_task.values() for i, name in enumerate(names)}
    ranked = sorted(place, key=lambda name: (name not in first, place[name], order(name)))
    wanted = max(1, round(share * len(ranked)))
    return ranked[: min(wanted, len(ranked) - 1)]
