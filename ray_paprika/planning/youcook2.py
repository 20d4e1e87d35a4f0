"""YouCook2 (Zhou et al.) as plans: the dish is the objective and its annotators' sentences are the steps."""

import csv
from collections import defaultdict
from collections.abc import Sequence

from ray_paprika.errors import UserError
from ray_paprika.planning.keywords import distinctive_words
from ray_paprika.planning.plans import Plan, by_objective
from ray_paprika.store import storage

ANNOTATIONS = "youcookii_annotations_trainval.json"
DISHES = "label_foodtype.csv"


def read_youcook2(folder: str) -> tuple[list[Plan], list[Plan]]:
    """The training and the validation plans, without keywords."""
    subsets: dict[str, list[Plan]] = defaultdict(list)
    try:
        rows = csv.reader(storage.read_text(f"{folder}/{DISHES}").splitlines())
        dishes = {row[0]: row[1].strip() for row in rows if row}
        for name, video in sorted(storage.read_json(f"{folder}/{ANNOTATIONS}")["database"].items()):
            steps = [" ".join(step["sentence"].split()) for step in video["annotations"]]
            subsets[video["subset"]].append(
                Plan(id=name, objective=dishes[video["recipe_type"]], steps=steps)
            )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"{folder} is not YouCook2's release ({error!r}). It needs {ANNOTATIONS} and {DISHES}, unchanged."
        ) from error
    return subsets["training"], subsets["validation"]


def with_keywords(plans: Sequence[Plan], training: Sequence[Plan], count: int) -> list[Plan]:
    """Keywords set a video apart from its dish's training videos, so they come from its own steps."""
    of_dish = by_objective(training)

    def keywords_of(plan: Plan) -> list[str]:
        peers = [peer.steps for peer in of_dish[plan.objective] if peer.id != plan.id]
        return distinctive_words(plan.steps, peers, plan.objective, count)

    return [plan.model_copy(update={"keywords": keywords_of(plan)}) for plan in plans]
