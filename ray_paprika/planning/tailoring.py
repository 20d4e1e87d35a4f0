"""Edits a plan one step at a time, for as long as that makes it worth more.

A plan is worth its aBERT-Score against its peers (the plans of its objective), plus its keywords, less its
length and its stray words. No edit may repeat a step, lose a word that nearly all peers have, or put a step
where its own article's order forbids it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from ray_paprika.planning.agreement import Agreement
from ray_paprika.planning.alignment import REPEAT
from ray_paprika.planning.keywords import content_stems, stemmed, unused_keywords
from ray_paprika.planning.library import Method, Step
from ray_paprika.planning.methods import CLOSES
from ray_paprika.readers.arrays import unit_rows

# Worths and costs are in aBERT-Score.
ALL_KEYWORDS_WORTH = 0.11
STEP_COST = 0.003
MISPLACED_COST = 0.01  # of moving a step from one end of a plan to the other
LEAST_GAIN = 0.0005
HALF_TRUSTED_PEERS = 3  # few peers say little about what else a good plan may hold
KEYWORD_PULL = 0.5
TWIN = 0.7  # from this cosine on, a step of another article stands for the plan's step

Span = tuple[int, int]  # the steps that an edit takes out: one, or none


class Tailor:
    """Inside, a plan is a list of numbers of candidates."""

    def __init__(
        self,
        stray_costs: Mapping[Step, float],
        peers: Sequence[np.ndarray],
        keywords: Sequence[str],
        essential: Sequence[str],
        gap: float,
    ) -> None:
        """The candidates are the keys of `stray_costs`, and `peers` has each peer's step vectors."""
        self.steps = list(stray_costs)
        self.number_of = {step: number for number, step in enumerate(self.steps)}
        self.costs = np.array(list(stray_costs.values())) + STEP_COST
        self.vectors = np.stack([step.vector for step in self.steps])
        self.cosines = self.vectors @ self.vectors.T
        self.agreement = Agreement(self.vectors, peers, gap)
        self.trust = len(peers) / (len(peers) + HALF_TRUSTED_PEERS)
        self.may_take_out = len(peers) > 1  # nothing speaks against a step of a lone article
        self.keyword_worth = ALL_KEYWORDS_WORTH / max(len(keywords), 1)
        texts = [step.text for step in self.steps]
        self.has_keyword = np.array([[stemmed(k) in stemmed(text) for k in keywords] for text in texts], bool)
        self.has_essential = np.array([[w in content_stems(text) for w in essential] for text in texts], bool)
        self.is_variation = np.array([step.method.is_variations for step in self.steps])
        self.closes = np.array([bool(CLOSES.search(text)) for text in texts])
        self.own_place = np.array([(step.number + 0.5) / len(step.method.steps) for step in self.steps])

    def worth(self, steps: Sequence[Step]) -> float:
        plan = [self.number_of[step] for step in steps]
        return self.trust * self.agreement.of(plan) + self._besides_agreement(plan)

    def improve(self, steps: Sequence[Step], done: int = 0) -> list[Step]:
        """The first `done` steps stay as they are."""
        plan = [self.number_of[step] for step in steps]
        while (edited := self._best_edit(plan, done)) is not None:
            plan = edited
        return [self.steps[number] for number in plan]

    def _besides_agreement(self, plan: list[int]) -> float:
        return self.keyword_worth * self.has_keyword[plan].any(0).sum() - self.costs[plan].sum()

    def _best_edit(self, plan: list[int], done: int) -> list[int] | None:
        spans = [(at, at) for at in range(done, len(plan) + 1)]
        if self.may_take_out:
            spans += [(at, at + 1) for at in range(done, len(plan))]
        worths = self.trust * self.agreement.after_edits(plan, spans)
        worths += [self._edits_besides_agreement(plan, span) for span in spans]
        gains = worths - (self.trust * self.agreement.of(plan) + self._besides_agreement(plan))

        rows, candidates = np.nonzero(gains > LEAST_GAIN)
        for index in np.argsort(-gains[rows, candidates], kind="stable"):
            (start, stop), candidate = spans[rows[index]], int(candidates[index])
            head, tail = plan[:start], plan[stop:]
            if candidate == len(self.steps):
                return head + tail
            if self._order_allows(head, candidate, tail):
                return [*head, candidate, *tail]
        return None

    def _edits_besides_agreement(self, plan: list[int], span: Span) -> np.ndarray:
        """With each candidate in the span, then with nothing. A forbidden edit is worth minus infinity."""
        start, stop = span
        rest = plan[:start] + plan[stop:]
        is_unused = ~self.has_keyword[rest].any(0)
        added = self.keyword_worth * self.has_keyword[:, is_unused].sum(1) - self.costs
        added -= MISPLACED_COST * np.abs(self._usual_places(plan) - (start + 0.5) / (len(rest) + 1))

        is_lost = self.has_essential[plan].any(0) & ~self.has_essential[rest].any(0)
        is_forbidden = ~self.has_essential[:, is_lost].all(1)
        is_forbidden |= self.cosines[rest].max(0, initial=0) > REPEAT
        if start > 0 and stop == len(plan) and self.closes[plan[start - 1]]:
            is_forbidden |= ~self.closes  # nothing more is done after "Enjoy!"
        added[is_forbidden] = -np.inf
        dropped = -np.inf if is_lost.any() or not rest else 0.0
        return self._besides_agreement(rest) + np.append(added, dropped)

    def _usual_places(self, plan: list[int]) -> np.ndarray:
        """From 0 to 1. A variation belongs beside the step that it is most like."""
        beside_nearest = (self.cosines[plan].argmax(0) + 0.5) / (len(plan) + 1)
        return np.where(self.is_variation, beside_nearest, self.own_place)

    def _order_allows(self, head: list[int], candidate: int, tail: list[int]) -> bool:
        """Whether the preconditions of the candidate's own article hold, for the plan's steps that it has."""
        method, number = self.steps[candidate]
        comes_too_late = method.before[number, self._twins(head, method)].any()
        comes_too_early = method.before[self._twins(tail, method), number].any()
        return not (comes_too_late or comes_too_early)

    def _twins(self, plan: list[int], method: Method) -> np.ndarray:
        cosines = self.vectors[plan] @ method.vectors.T
        return cosines.argmax(1)[cosines.max(1) >= TWIN]


def with_keywords(peer: Method, contexts: Mapping[str, np.ndarray]) -> np.ndarray:
    """The peer's vectors as if it used every keyword: each pulls the steps that are nearest its context."""
    vectors = peer.vectors.copy()
    for keyword in unused_keywords(list(contexts), peer.steps):
        weights = np.exp(20 * peer.vectors @ contexts[keyword])
        vectors += KEYWORD_PULL * np.outer(weights / weights.sum(), contexts[keyword])
    return unit_rows(vectors)
