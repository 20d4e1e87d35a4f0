"""The generic plan of an objective, where no article gives one: the most typical of its plans."""

from collections import defaultdict
from collections.abc import Sequence

from ray_paprika.planning.alignment import Encoder, StepSimilarity, abert
from ray_paprika.planning.plans import Plan


def generic_plans(plans: Sequence[Plan], encoder: Encoder, gap: float) -> dict[str, list[str]]:
    """For each objective with three plans or more."""
    by_objective = defaultdict(list)
    for plan in plans:
        by_objective[plan.objective].append(plan.steps)
    similarity = StepSimilarity((plan.steps for plan in plans), encoder)
    groups = {objective: group for objective, group in by_objective.items() if len(group) >= 3}
    return {objective: most_typical(group, similarity, gap) for objective, group in groups.items()}


def most_typical(group: Sequence[list[str]], similarity: StepSimilarity, gap: float) -> list[str]:
    """The plan with the best aBERT-Score against the rest."""
    return max(group, key=lambda own: sum(abert(similarity(p, own), gap) for p in group if p is not own))


def grounded(plans: Sequence[Plan], generic: dict[str, list[str]]) -> list[Plan]:
    """The plans, each with the generic plan of its objective unless it brings its own."""
    return [p.model_copy(update={"generic": p.generic or generic.get(p.objective, [])}) for p in plans]
