"""The method that a plan starts from, and the other plans of the same objective."""

from collections.abc import Sequence

import numpy as np

from ray_paprika.errors import UserError, listing
from ray_paprika.planning.alignment import Encoder
from ray_paprika.planning.keywords import keyword_coverage, subject_words, unused_keywords
from ray_paprika.planning.library import Library, Method
from ray_paprika.planning.plans import Plan

# What using every keyword adds to a title's cosine: enough to choose among like articles, and no more.
KEYWORD_BONUS = 0.2
# Titles such as "Grow an Onion" come near "make onion soup". One whose article lacks a word must be nearer.
MISSING_WORD_DOUBT = 0.2
MOST_PEERS = 32
NEAREST_SHOWN = 3


class NoArticleFits(UserError):
    pass


class Search:
    """The library as one request sees it."""

    def __init__(self, library: Library, request: Plan, encoder: Encoder, is_allowed: np.ndarray) -> None:
        self.library, self.request, self.is_allowed = library, request, is_allowed
        wordings = [request.objective, *(f"{request.objective} with {word}" for word in request.keywords)]
        cosines = library.title_vectors @ encoder(wordings).T
        self.title_cosines = cosines[:, 0]  # with the objective, by entry
        self._title_fit = cosines.max(1)
        self._subject = subject_words(request.objective)

    def best(self, threshold: float) -> tuple[int, Method]:
        """The entry whose title fits, and that of its methods which uses most keywords."""
        near = np.flatnonzero(self.is_allowed & (self.title_cosines >= threshold)).tolist()
        fitting = [entry for entry in near if self._fits(entry, threshold)]
        if not fitting:
            raise NoArticleFits(
                f"No article fits {self.request.objective!r}. The nearest are:{listing(self._nearest())}\n"
                f"Reword the objective, add an article, or lower plan.article_threshold from {threshold}."
            )
        # Keywords choose among articles on the same subject: vanilla must not turn iced coffee into tea.
        nearest = max(fitting, key=lambda entry: self.title_cosines[entry])
        alike = [entry for entry in fitting if self._not_in_title(entry) <= self._not_in_title(nearest)]
        least_fit = self._title_fit[alike].max() - KEYWORD_BONUS
        choices = [
            (entry, method)
            for entry in alike
            if self._title_fit[entry] >= least_fit
            for method in self.library.methods(entry)
            if not method.is_variations
        ]
        return max(choices, key=lambda one: self._title_fit[one[0]] + KEYWORD_BONUS * self._coverage(one[1]))

    def peers(self, entry: int, method: Method) -> list[Method]:
        """The method, and the main methods of the other entries of its title."""
        library = self.library
        if method is not library.methods(entry)[0]:
            return [method]
        allowed = np.flatnonzero(self.is_allowed).tolist()
        namesakes = [one for one in allowed if one != entry and library.entries[one].title == method.title]
        others = sorted((library.methods(one)[0] for one in namesakes), key=self._coverage, reverse=True)
        return [method, *others][:MOST_PEERS]

    def _fits(self, entry: int, threshold: float) -> bool:
        return self.title_cosines[entry] >= threshold + MISSING_WORD_DOUBT or not self._missing_words(entry)

    def _missing_words(self, entry: int) -> list[str]:
        title, steps = self.library.entries[entry]
        return unused_keywords(self._subject, [title, *steps])

    def _not_in_title(self, entry: int) -> set[str]:
        return set(unused_keywords(self._subject, [self.library.entries[entry].title]))

    def _coverage(self, method: Method) -> float:
        keywords = self.request.keywords
        return keyword_coverage(keywords, [method.title or "", *method.steps]) if keywords else 0.0

    def _nearest(self) -> Sequence[str]:
        lines: dict[str, str] = {}
        for entry in np.argsort(-self.title_cosines):
            title = self.library.entries[entry].title
            if self.is_allowed[entry] and title not in lines:
                lines[title] = f"{title} ({self.title_cosines[entry]:.2f})"
                if missing := self._missing_words(entry):
                    lines[title] += f", which never mentions: {', '.join(missing)}"
            if len(lines) == NEAREST_SHOWN:
                break
        return list(lines.values())
