"""Steps of related articles that mention a keyword, and what each would drag into a plan."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ray_paprika.planning.choosing import Search
from ray_paprika.planning.keywords import content_stems, words
from ray_paprika.planning.library import Method, Step
from ray_paprika.planning.plans import Plan
from ray_paprika.readers.arrays import unit_rows

LEAST_RELATED = 0.6  # the cosine of a lending article's mean step with that of the objective's plans
LEAST_ON_TOPIC = 0.5  # the cosine of a borrowed step with the nearest step of those plans
# A lone article has no peers to show what else belongs in it, and none of its steps can make way.
LEAST_TITLE_COSINE, MOST_WORDS_REPEATED = 0.4, 3
PER_KEYWORD = 8
# In aBERT-Score, for each word of a step that the objective's plans do not use.
STRAY_COST, STRAY_COST_IF_UNRELATED = 0.002, 0.008
MOST_STRAY_COST = 0.016
NEARNESS_WORTH = 0.12  # about what one step's cosine is to a plan's score
ESSENTIAL_SHARE = 0.75


class Vocabulary:
    """The words of an objective's plans."""

    def __init__(self, request: Plan, peers: Sequence[Method]) -> None:
        uses = Counter(stem for peer in peers for stem in content_stems(" ".join(peer.steps)))
        self._share = {stem: count / len(peers) for stem, count in uses.items()}
        self.essential = sorted(stem for stem, share in self._share.items() if share >= ESSENTIAL_SHARE)
        self._share |= dict.fromkeys(content_stems(" ".join([request.objective, *request.keywords])), 1.0)

    def has_all(self, stems: frozenset[str]) -> bool:
        return self._share.keys() >= stems

    def stray_cost(self, step: str, title_cosine: float) -> float:
        """Of things that nobody asked for, such as the mussels in "add mussels and lemon grass"."""
        strays = sum((1 - self._share.get(stem, 0)) ** 4 for stem in sorted(content_stems(step)))
        return strays * (STRAY_COST + STRAY_COST_IF_UNRELATED * (1 - title_cosine))


def borrowed_steps(search: Search, peers: Sequence[Method], vocabulary: Vocabulary) -> dict[Step, float]:
    """The most promising few for each keyword, with their stray costs."""
    library, own_vectors = search.library, np.concatenate([peer.vectors for peer in peers])
    own_topic = unit_rows(own_vectors.mean(0, keepdims=True))[0]
    may_lend = search.is_allowed & (library.topics @ own_topic >= LEAST_RELATED)
    if len(peers) == 1:
        may_lend &= search.title_cosines >= LEAST_TITLE_COSINE
    found: dict[Step, float] = {}
    for keyword in search.request.keywords:
        rows = library.rows_mentioning(keyword)
        rows = rows[may_lend[library.entry_of_row[rows]]]
        nearness = (library.vectors[rows] @ own_vectors.T).max(1)
        title_cosines = search.title_cosines[library.entry_of_row[rows]]
        texts = [library.steps[row] for row in rows]
        costs = np.array(list(map(vocabulary.stray_cost, texts, title_cosines.tolist())))
        ranked = np.argsort(costs - NEARNESS_WORTH * nearness, kind="stable")
        fitting = ranked[(nearness[ranked] >= LEAST_ON_TOPIC) & (costs[ranked] <= MOST_STRAY_COST)]
        priced = ((library.step_at(rows[index]), costs[index]) for index in fitting)
        offers = ((step, cost) for step, cost in priced if _can_be_lent(step, peers, vocabulary))
        found |= itertools.islice(offers, PER_KEYWORD)
    return found


def _can_be_lent(step: Step, peers: Sequence[Method], vocabulary: Vocabulary) -> bool:
    title = step.method.title or ""
    # Such as "Make rainbow pancakes" at the end of Make Pancakes.
    names_an_article = step.method.is_variations and words(step.text)[:1] == words(title)[:1]
    # Such as "Soak the sponge in lemon water" from Clean a Sponge, for a plan to clean a microwave.
    has_another_subject = not vocabulary.has_all(content_stems(step.text) & content_stems(title))
    # Such as "Whisk milk, cinnamon, vanilla extract and nutmeg" beside a step that adds the first three.
    repeated = (len(content_stems(step.text) & content_stems(own)) for own in peers[0].steps)
    does_it_twice = len(peers) == 1 and max(repeated) > MOST_WORDS_REPEATED
    return not (step.method in peers or names_an_article or has_another_subject or does_it_twice)


def keyword_contexts(search: Search) -> dict[str, np.ndarray]:
    """For each keyword that the library knows, the mean vector of the steps that mention it."""
    library, contexts = search.library, {}
    for keyword in search.request.keywords:
        rows = library.rows_mentioning(keyword)
        entries = library.entry_of_row[rows]
        is_allowed = search.is_allowed[entries]
        rows = rows[is_allowed]
        if len(rows):
            contexts[keyword] = library.vectors[rows].mean(0)
    return contexts
