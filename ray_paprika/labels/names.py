"""From the names that users write to articles and steps."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np

from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.readers.annotations import Step

IDLE = -2  # in place of a step: none is going on
LEAST_LIKENESS = 0.6  # the cosine of two titles' letter groups
SLIP_LIKENESS = 0.97  # about one letter in thirty
BLOCK_SCORES = 1 << 24


def articles_of_tasks(knowledge: Knowledge, task_names: Sequence[str]) -> np.ndarray:
    """For each name, the first article of that title, else of the nearest title, else NONE."""
    titles = [plain_name(knowledge.titles[step]) for step in knowledge.article_bounds[:-1]]
    by_title = {title: article for article, title in reversed(list(enumerate(titles)))}
    names = [plain_name(name) for name in task_names]
    # An id such as 21 is not a misspelling of 12.
    worded = [name for name in dict.fromkeys(names) if name not in by_title and re.search(r"[^\W\d]", name)]
    by_title |= _nearest_titles(titles, worded) if worded else {}
    return np.array([by_title.get(name, NONE) for name in names], np.int32)


def _nearest_titles(titles: list[str], names: list[str]) -> dict[str, int]:
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

    # Hashing needs no vocabulary, so a word that no title has still counts against a name.
    count = HashingVectorizer(
        analyzer="char_wb", ngram_range=(3, 4), alternate_sign=False, norm=None
    ).transform
    weights = TfidfTransformer()
    known = weights.fit_transform(count(titles)).T.tocsr()
    nearest, block = {}, max(1, BLOCK_SCORES // len(titles))
    for start in range(0, len(names), block):
        some = names[start : start + block]
        likeness = (weights.transform(count(some)) @ known).toarray()
        for name, row in zip(some, likeness, strict=True):
            article = int(row.argmax())
            if row[article] >= LEAST_LIKENESS and _numbers(name) in ([], _numbers(titles[article])):
                nearest[name] = article
    return nearest


def article_with_steps(knowledge: Knowledge, article: int, steps: Sequence[Step]) -> int:
    """Where several articles have this one's title, the first that holds all these steps."""
    bounds, names = knowledge.article_bounds, {plain_name(step.name) for step in steps if step.name}

    def holds_all(other: int) -> bool:
        return names <= set(map(plain_name, knowledge.headlines[bounds[other] : bounds[other + 1]]))

    if article == NONE or holds_all(article):
        return article
    title = plain_name(knowledge.titles[bounds[article]])
    namesakes = (n for n, first in enumerate(bounds[:-1]) if plain_name(knowledge.titles[first]) == title)
    return next(filter(holds_all, namesakes), article)


def known_steps(knowledge: Knowledge, article: int, steps: Sequence[Step], times: np.ndarray) -> np.ndarray:
    """The annotated step that fills most of each segment, or NONE. Raises ValueError on an unknown name.

    A segment is IDLE if stretches with no name fill most of it, unless it is the best that a step has.
    """
    first, last = knowledge.article_bounds[article : article + 2]
    namesakes: dict[str, list[int]] = {}
    for step_id in range(first, last):
        namesakes.setdefault(plain_name(knowledge.headlines[step_id]), []).append(step_id)
    known, most = np.full(len(times), NONE, np.int32), np.zeros(len(times))
    idle_seconds, is_best = np.zeros(len(times)), np.zeros(len(times), bool)
    for step in sorted(steps):
        overlap = np.minimum(times[:, 1], step.end) - np.maximum(times[:, 0], step.start)
        if not step.name:
            idle_seconds += np.maximum(overlap, 0)
            continue
        ids = namesakes.get(as_spelt_in(step.name, namesakes))
        if not ids:
            [nearest] = difflib.get_close_matches(step.name, knowledge.headlines[first:last], 1, 0)
            raise ValueError(
                f"{step.name!r} is not a step of {knowledge.titles[first]!r}; the nearest is {nearest!r}"
            )
        # A step that an article repeats is taken in the article's order.
        known[overlap > most] = ids.pop(0) if len(ids) > 1 else ids[0]
        most = np.maximum(most, overlap)
        is_best |= (overlap > 0) & (overlap == overlap.max(initial=0))
    known[(idle_seconds > (times[:, 1] - times[:, 0]) / 2) & ~is_best] = IDLE
    return known


def as_spelt_in(name: str, known: Collection[str]) -> str:
    """The plain name, or the one among `known` that is only a slip of the pen away from it."""
    name = plain_name(name)
    if name in known:
        return name
    near = difflib.get_close_matches(name, known, 2, SLIP_LIKENESS)
    return near[0] if len(near) == 1 and _numbers(near[0]) == _numbers(name) else name


def plain_name(name: str) -> str:
    words = re.sub(r"[-_.,;:!?'\"()]", " ", unicodedata.normalize("NFKC", name).casefold()).split()
    return " ".join(words).removeprefix("how to ")


def _numbers(name: str) -> list[str]:
    return re.findall(r"\d+", name)
