"""The articles of the authors' release: a list of articles, each a list of headlines."""

from typing import Any

from ray_paprika.errors import UserError
from ray_paprika.readers import tables
from ray_paprika.readers.articles.article import Article


def is_release(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(article, dict) for article in value)


def release_articles(path: str, listed: list[Any], titles: str | None) -> list[Article]:
    try:  # blank steps stay: the rows of the release's embeddings count them
        steps = [[step["headline"].strip() for step in article] for article in listed]
    except (TypeError, KeyError, AttributeError):
        raise UserError(f'{path} must be a list of articles, each a list of {{"headline": "..."}}.') from None
    if titles is None:
        return [Article(f"Article {index}", headlines) for index, headlines in enumerate(steps)]
    names = dict(cells for _, cells in tables.read_headerless(titles, 2))
    if missing := [index for index in range(len(steps)) if str(index) not in names]:
        raise UserError(f"{titles} has no title for article {missing[0]}. Add `{missing[0]}<TAB>title`.")
    return [Article(names[str(index)], headlines) for index, headlines in enumerate(steps)]
