"""Plans to train on, plans to choose settings on, and plans to report on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.planning.plans import Plan
from ray_paprika.settings.planning import PlanData


class Splits(NamedTuple):
    training: list[Plan]
    held_out: list[Plan]
    validation: list[Plan]
    known: list[Plan]  # what plans are made from: all training plans but the held-out ones


def split_plans(training: Sequence[Plan], validation: Sequence[Plan], settings: PlanData) -> Splits:
    def shuffled(plans: Sequence[Plan]) -> list[Plan]:
        order = np.random.default_rng(settings.split_seed).permutation(len(plans))
        return [plans[row] for row in order.tolist()]

    if shared := {plan.id for plan in training} & {plan.id for plan in validation}:
        raise UserError(
            f"The plan {min(shared)!r} is among both the training and the validation plans. Drop one."
        )
    pool = shuffled([plan for plan in training if not plan.is_empty])
    if len(pool) < 2:
        raise UserError(f"Training needs at least 2 plans with steps, and there are {len(pool)}. Add more.")
    held = min(settings.held_out, max(1, len(pool) // 5))
    held_out, known = pool[:held], pool[held:]
    reported = shuffled(validation)[: settings.max_validation]
    return Splits(known[: settings.max_training], held_out, reported, known)
