"""All that a plan can be made from: articles and known plans, with their sentence embeddings."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ray_paprika.planning.alignment import Encoder
from ray_paprika.planning.keywords import stemmed
from ray_paprika.planning.methods import is_rival, method_bounds
from ray_paprika.planning.plans import Plan
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.readers.articles.article import Article, has_words
from ray_paprika.timelines.order import Order


@dataclass(frozen=True, eq=False)
class Method:
    """One way to reach an objective: a stretch of an article, a known plan, or a planner's draft."""

    title: str | None  # None where no article is behind it
    steps: list[str]
    vectors: np.ndarray
    ranks: list[int]  # each step's place in its article, from 0
    before: np.ndarray  # (steps, steps): whether the row's step must come before the column's
    plan_id: str | None = None
    is_variations: bool = False  # separate ideas, which have no order
    left_out: int = 0  # the other steps of its article

    @classmethod
    def written(cls, steps: list[str], encoder: Encoder) -> Self:
        return cls(None, steps, encoder(steps), list(range(len(steps))), _as_written(len(steps)))

    def __iter__(self) -> Iterator["Step"]:
        return (Step(self, number) for number in range(len(self.steps)))


class Step(NamedTuple):
    method: Method
    number: int  # within the method, from 0

    @property
    def text(self) -> str:
        return self.method.steps[self.number]

    @property
    def vector(self) -> np.ndarray:
        return self.method.vectors[self.number]

    @property
    def rank(self) -> int:
        return self.method.ranks[self.number]


def in_order(method: Method) -> list[Step]:
    """As written, except that a step waits for its preconditions."""
    is_left, steps = np.ones(len(method.steps), bool), []
    while is_left.any():
        number = int(np.argmax(is_left & ~method.before[is_left].any(0)))
        steps.append(Step(method, number))
        is_left[number] = False
    return steps


def texts_to_embed(articles: Sequence[Article], known: Sequence[Plan]) -> list[str]:
    texts = {text for article in articles for text in (article.title, *article.steps)}
    texts |= {text for plan in known for text in (plan.objective, *plan.steps)}
    return sorted(texts, key=lambda text: (len(text), text))  # like lengths pad least


class Library:
    """Entries are the articles, then the known plans. A row is a step's place among all entries' steps."""

    def __init__(
        self,
        articles: Sequence[Article],
        known: Sequence[Plan],
        vector_of: Mapping[str, np.ndarray],
        order: Order | None = None,
    ) -> None:
        """`order` has the articles' learnt preconditions. Without it, steps keep their written order."""
        self.articles, self._order = len(articles), order
        self.entries = [*articles, *(Article(plan.objective, plan.steps) for plan in known)]
        self.plan_ids: list[str | None] = [*[None] * len(articles), *(plan.id for plan in known)]
        self.title_vectors = np.stack([vector_of[entry.title] for entry in self.entries])
        self.steps = [step for entry in self.entries for step in entry.steps]
        self.vectors = np.stack([vector_of[step] for step in self.steps])
        lengths = [len(entry.steps) for entry in self.entries]
        self.bounds = np.cumsum([0, *lengths])
        self.entry_of_row = np.repeat(np.arange(len(lengths)), lengths)
        self.topics = unit_rows(np.add.reduceat(self.vectors, self.bounds[:-1]))  # each entry's mean step
        self._rows_of_stem = defaultdict(list)
        for row, step in enumerate(self.steps):
            for stem in set(stemmed(step).split()):
                self._rows_of_stem[stem].append(row)
        self.methods = cache(self._methods)

    def rows_mentioning(self, keyword: str) -> np.ndarray:
        stems = stemmed(keyword)
        rows = self._rows_of_stem.get(stems.split()[0], []) if stems.strip() else []
        return np.array([row for row in rows if stems in stemmed(self.steps[row])], np.intp)

    def step_at(self, row: int) -> Step:
        entry = int(self.entry_of_row[row])
        rank = row - self.bounds[entry]
        method = next(method for method in self.methods(entry) if rank in method.ranks)
        return Step(method, method.ranks.index(rank))

    def whole(self, entry: int) -> Method:
        ranks = [rank for rank, step in enumerate(self.entries[entry].steps) if has_words(step)]
        return self._stretch(entry, ranks, is_variations=False)

    def _methods(self, entry: int) -> list[Method]:
        """The first is the entry's main method. A known plan is one method."""
        whole = self.whole(entry)
        if entry >= self.articles:
            return [whole]
        bounds = method_bounds(whole.steps, whole.vectors)
        first, *later = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        methods = [self._stretch(entry, whole.ranks[first], is_variations=False)]
        for stretch in later:
            is_variations = not is_rival(whole.vectors, first, stretch)
            methods.append(self._stretch(entry, whole.ranks[stretch], is_variations))
        return methods

    def _stretch(self, entry: int, ranks: list[int], is_variations: bool) -> Method:
        title, all_steps = self.entries[entry]
        steps = [all_steps[rank] for rank in ranks]
        if is_variations:
            before = np.zeros((len(steps), len(steps)), bool)
        elif self._order and entry < self.articles:
            before = self._order.preconditions(entry)[np.ix_(ranks, ranks)]
        else:
            before = _as_written(len(steps))
        vectors = self.vectors[self.bounds[entry] + np.array(ranks, np.intp)]
        left_out = sum(map(has_words, all_steps)) - len(steps)
        return Method(title, steps, vectors, ranks, before, self.plan_ids[entry], is_variations, left_out)


def _as_written(steps: int) -> np.ndarray:
    return np.triu(np.ones((steps, steps), bool), 1)
