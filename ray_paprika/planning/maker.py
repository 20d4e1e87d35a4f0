"""From a request to a plan whose every step has a source. Needs no language model, but can use its drafts."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ray_paprika.planning.alignment import Encoder
from ray_paprika.planning.borrowing import Vocabulary, borrowed_steps, keyword_contexts
from ray_paprika.planning.choosing import NoArticleFits, Search
from ray_paprika.planning.library import Library, Method, Step, in_order
from ray_paprika.planning.plans import Plan
from ray_paprika.planning.tailoring import Tailor, with_keywords
from ray_paprika.settings.planning import PlanSettings


@dataclass(frozen=True)
class Outline:
    """A plan in the making."""

    search: Search
    peers: list[Method]  # the plans of its objective; the first is the one that was chosen
    steps: list[Step] = field(default_factory=list)  # none until one of the peers is taken up
    done: int = 0  # so many of the steps lie in the past

    @property
    def past(self) -> list[Step]:
        return self.steps[: self.done]

    @property
    def remaining(self) -> list[Step]:
        return self.steps[self.done :]


class PlanMaker:
    def __init__(self, library: Library, encoder: Encoder, settings: PlanSettings) -> None:
        self.library, self.encoder, self.settings = library, encoder, settings

    def search(self, request: Plan, without: str | None = None, articles_only: bool = False) -> Search:
        """`without` is the id of a known plan to leave out."""
        is_allowed = np.array([plan_id is None or plan_id != without for plan_id in self.library.plan_ids])
        if articles_only:
            is_allowed[self.library.articles :] = False
        return Search(self.library, request, self.encoder, is_allowed)

    def outline(self, search: Search, whole: bool = False) -> Outline:
        """Raises NoArticleFits. With `whole`, the article is not cut into methods."""
        if generic := search.request.generic:
            return Outline(search, [Method.written(generic, self.encoder)])
        entry, method = search.best(self.settings.article_threshold)
        return Outline(search, [self.library.whole(entry)] if whole else search.peers(entry, method))

    def tailor(self, outline: Outline, drafts: Sequence[Method] = ()) -> Outline:
        """A planner's drafts count as more plans of the objective, and their steps may be taken."""
        search, request = outline.search, outline.search.request
        peers = [*outline.peers, *drafts]
        if not peers:
            return outline
        vocabulary = Vocabulary(request, peers)
        candidates = {step: vocabulary.stray_cost(step.text, 1) for peer in peers for step in peer}
        candidates |= borrowed_steps(search, peers, vocabulary)
        for step in outline.steps:
            candidates.setdefault(step, 0.0)
        contexts = keyword_contexts(search)
        targets = [with_keywords(peer, contexts) for peer in peers]
        tailor = Tailor(candidates, targets, request.keywords, vocabulary.essential, self.settings.score.gap)
        steps = outline.steps or max(map(in_order, peers), key=tailor.worth)
        return Outline(search, outline.peers, tailor.improve(steps, outline.done), outline.done)

    def with_drafts(self, start: Outline, drafts: Sequence[list[str]]) -> Outline:
        """A single draft is the plan, where nothing has been done yet. Several are peers of the start."""
        written = [Method.written(steps, self.encoder) for steps in drafts if steps]
        if len(drafts) == 1 and written and not start.done:
            return Outline(start.search, start.peers, list(written[0]))
        return self.tailor(start, written)

    def plan(self, request: Plan) -> Outline:
        """For a reference, which is never made from itself. It has no steps where no article fits."""
        search = self.search(request, without=request.id)
        try:
            return self.tailor(self.outline(search))
        except NoArticleFits:
            return Outline(search, [])
