"""Lines the steps up with the rows of embeddings that the user made."""

import re

import numpy as np

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.readers.arrays import read_step_vectors, unit_rows
from ray_paprika.readers.articles.article import Article, has_words
from ray_paprika.readers.articles.collection import Survey

SAME_COSINE = 0.999  # of the rows of one text, allowing for half precision


def articles_by_row(survey: Survey, path: str | None, order: str | None) -> list[Article]:
    """The articles whose steps, in order, are the rows at `path`. `order` is knowledge.file_order."""
    by_characters = [(name, _worded(article)) for name, article in survey.written]
    vectors = None
    if path:
        vectors, counts_wordless = _read_rows(survey, path)
        by_characters = survey.written if counts_wordless else by_characters
    by_characters = [(name, article) for name, article in by_characters if article.steps]
    natural = sorted(by_characters, key=lambda entry: _natural_key(entry[0]))
    orders = {"characters": [a for _, a in by_characters], "natural": [a for _, a in natural]}
    if order or vectors is None or orders["characters"] == orders["natural"]:
        return orders[order or "characters"]

    evidence = {name: _repeats_agree(articles, vectors) for name, articles in orders.items()}
    if set(evidence.values()) == {True, False}:
        order = next(name for name, agrees in evidence.items() if agrees)
        if order == "natural":
            console.say_once(f"The rows of {path} follow the files in natural order, so the steps do too.")
        return orders[order]
    first, second = next((a, b) for (a, _), (b, _) in zip(by_characters, natural, strict=True) if a != b)
    raise UserError(
        f"In which order are the rows of {path}? If {first} comes before {second}, as Python's sorted() and "
        f"ray_paprika.read_articles have it, set knowledge.file_order: characters. If {second} comes first, "
        "as in a file manager, set knowledge.file_order: natural."
    )


def _read_rows(survey: Survey, path: str) -> tuple[np.ndarray, bool]:
    """The rows, and whether the steps with no words have rows too."""
    worded = sum(len(article.steps) for article in survey.articles)
    written = sum(len(article.steps) for _, article in survey.written)
    try:
        return read_step_vectors(path, worded)[0], False
    except UserError as error:
        try:
            return read_step_vectors(path, written)[0], True
        except UserError as second_error:
            if str(second_error) == str(error) or "NaN" in str(second_error):
                raise second_error from None
        raise UserError(f"{error} With the steps that have no words there are {written:,}.") from None


def _worded(article: Article) -> Article:
    return Article(article.title, list(filter(has_words, article.steps)))


def _natural_key(name: str) -> str:
    """Numbers count by their value, and letter case does not count."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())


def _repeats_agree(articles: list[Article], vectors: np.ndarray) -> bool:
    """Whether steps with the same text have the same row, as they do in the right order."""
    first_row: dict[str, int] = {}
    steps = (step for article in articles for step in article.steps)
    firsts = np.array([first_row.setdefault(step, row) for row, step in enumerate(steps)])
    repeats = np.flatnonzero(firsts != np.arange(len(firsts)))
    originals = firsts[repeats]
    gaps = unit_rows(vectors[repeats]) - unit_rows(vectors[originals])
    distances = np.square(gaps).sum(1)
    return bool((distances / 2 < 1 - SAME_COSINE).all())
