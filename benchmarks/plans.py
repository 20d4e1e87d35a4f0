"""Plans against references: `python -m benchmarks.plans WHO SPLIT CONFIG [KEY=VALUE ...]`.

WHO is `no_model` for `plan make` beside its controls, or `planner` for the planner beside the plans that it
starts from. That builds what `plan train` has not yet stored. SPLIT is `held_out` to choose, `validation` to
report.
"""

import sys
import time

import numpy as np

from benchmarks.harness import report
from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.planning.alignment import StepSimilarity
from ray_paprika.planning.generic import most_typical
from ray_paprika.planning.keywords import unused_keywords
from ray_paprika.planning.metrics import score_pairs
from ray_paprika.planning.plans import by_objective
from ray_paprika.planning.stages.data import Material, PlansStage, planner_splits
from ray_paprika.planning.stages.evaluate import rewritten
from ray_paprika.planning.stages.make import Planning
from ray_paprika.planning.stages.train import PlannerStage
from ray_paprika.runtime import session
from ray_paprika.settings.load import load_config

METRICS = {"abert": 4, "keyword_coverage": 1, "repeated_steps": 1, "a_miou": 1, "a_macc": 1}  # their decimals


def with_error(values, decimals):
    values = values[~np.isnan(values)]
    return f"{values.mean():.{decimals}f} ± {values.std(ddof=1) / len(values) ** 0.5:.{decimals}f}"


def compare(config, references, plans_by_name):
    """Each row's scores, and the first row's paired lead over it. Errors are standard errors over plans."""
    plans_by_name = plans_by_name | {"The references": [plan.steps for plan in references]}
    every_plan = (steps for plans in plans_by_name.values() for steps in plans)
    similarity = StepSimilarity(every_plan, TextEncoder(config.plan.score.encoder))
    report(f"{len(references)} plans", " | ".join([*METRICS, "steps"]), "the first row's lead in abert")
    first = None
    for name, plans in plans_by_name.items():
        pairs = [(wanted, wanted.with_steps(steps)) for wanted, steps in zip(references, plans, strict=True)]
        rows = score_pairs(pairs, similarity, config.plan.score)
        scores = {metric: np.array([row.get(metric, np.nan) for row in rows]) for metric in METRICS}
        if first is None:
            first = scores["abert"]
        cells = [with_error(scores[metric], decimals) for metric, decimals in METRICS.items()]
        cells.append(f"{np.mean([len(steps) for steps in plans]):.1f}")
        report(name, " | ".join(cells), with_error(first - scores["abert"], 4))


def with_others_keywords(requests):
    """Each request takes the keywords of the next one of its objective."""
    keywords_of = {}
    for group in by_objective(requests).values():
        for plan, other in zip(group, [*group[1:], group[0]], strict=True):
            keywords_of[plan.id] = other.keywords
    return [plan.model_copy(update={"keywords": keywords_of[plan.id]}) for plan in requests]


def no_model(config, splits, split):
    planning = Planning(config, None)
    if split == "held_out":
        planning.known = splits.known
    references = getattr(splits, split)
    requests = [plan.with_steps([]) for plan in references]
    maker, gap = planning.maker, config.plan.score.gap

    made, seconds = [], []
    for request in requests:
        started = time.process_time()
        made.append(planning(request))
        seconds.append(time.process_time() - started)
    report("CPU seconds a plan", f"{np.mean(seconds):.3f}", f"at most {max(seconds):.3f}")
    lent = [source["article"] != plan["article"] for plan in made for source in plan["sources"]]
    report("Steps from another objective", f"{np.mean(lent):.1%}")

    plain = [request.model_copy(update={"keywords": []}) for request in requests]
    peers = [maker.outline(maker.search(request)).peers for request in plain]
    nearest = [
        min(group, key=lambda peer: len(unused_keywords(request.keywords, peer.steps)))
        for request, group in zip(requests, peers, strict=True)
    ]
    plans = {
        "plan make": [plan["steps"] for plan in made],
        "No keywords": [planning(request)["steps"] for request in plain],
        "Another video's keywords": [planning(one)["steps"] for one in with_others_keywords(requests)],
        "The known plan with most keywords": [method.steps for method in nearest],
        "The generic plan": [most_typical(group, gap).steps for group in peers],
    }
    compare(config, references, plans)


def planner(config, splits, split):
    material, references = Material(config, splits.known), getattr(splits, split)
    trained = PlannerStage(config, PlansStage(config, material, splits.training))
    starts = PlansStage(config, material, references)
    final = rewritten(starts, trained)
    with session.in_place():
        final.build()
    plans = {
        "The planner": [plan.steps for plan in final.predictions()],
        "No language model": [plan.steps for plan in starts.predictions()],
        "The planner's first draft alone": [final.written.drafts[plan.id][0] for plan in references],
    }
    compare(config, references, plans)


def main(who, split, path, *overrides):
    config = load_config(path, overrides)
    {"no_model": no_model, "planner": planner}[who](config, planner_splits(config), split)


if __name__ == "__main__":
    main(*sys.argv[1:])
