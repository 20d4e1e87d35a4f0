"""What reading gives."""

from typing import NamedTuple


class Article(NamedTuple):
    title: str
    steps: list[str]


class Reading(NamedTuple):
    """The articles of one file."""

    articles: list[Article]
    doubt: str = ""  # why they may be wrong, and the cure


def has_words(text: str) -> bool:
    return any(character.isalnum() for character in text)


def one_line(text: str) -> str:
    return " ".join(text.split())
