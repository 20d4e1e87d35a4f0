"""One plan from several drafts. A small model's single draft strays; what its drafts share does so less."""

from collections.abc import Sequence

import numpy as np

from ray_paprika.planning.alignment import Encoder, StepSimilarity, align
from ray_paprika.planning.generic import most_typical
from ray_paprika.planning.keywords import unused_keywords
from ray_paprika.planning.plans import Plan

GAP = 0.1
KEYWORD_BONUS = 0.06  # in cosine, for each keyword that no other step has
SAME_STEP = 0.9  # steps with a greater cosine repeat each other


def consensus(request: Plan, drafts: Sequence[list[str]], encoder: Encoder) -> list[str]:
    """The generic plan, each step replaced by the one nearest to all that the drafts have in its place."""
    plans = [steps for steps in (request.generic, *drafts) if steps]
    if not plans:
        return []
    similarity = StepSimilarity(plans, encoder)
    outline = request.generic or most_typical(plans, similarity, GAP)
    candidates = list(similarity.row_of)
    agreement = np.zeros((len(outline), len(candidates)))
    for steps in plans:
        cosines = similarity(steps, candidates)
        for own, place in align(similarity(steps, outline), GAP):
            if own is not None and place is not None:
                agreement[place] += cosines[own] / len(plans)

    chosen = list(outline)
    for place in range(len(chosen)):
        others = chosen[:place] + chosen[place + 1 :]
        wanted = unused_keywords(request.keywords, others)
        left = np.array([len(unused_keywords(wanted, [step])) for step in candidates])
        repeats = similarity(others, candidates).max(0, initial=0) > SAME_STEP
        repeats[candidates.index(chosen[place])] = False
        chosen[place] = candidates[
            np.where(repeats, -np.inf, agreement[place] - KEYWORD_BONUS * left).argmax()
        ]
    return chosen
