"""`paprika plan ...` as plain functions, public as `ray_paprika.plan`. Each returns what `--json` prints."""

from collections.abc import Sequence
from typing import Any

from ray_paprika.errors import UserError, import_extra
from ray_paprika.planning.alignment import align
from ray_paprika.planning.metrics import pair_by_id
from ray_paprika.planning.plans import Plan, read_plans
from ray_paprika.planning.stages.scores import score_plans
from ray_paprika.runtime.failures import explained
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.load import flatten, load_config
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.tracking.readiness import require_ready
from ray_paprika.tracking.runs import Run, parameters

UNRELATED = ("graph", "labels", "pretrain", "evaluate")


@explained()
def score(
    predicted: str, reference: str, *overrides: str, config: str | None = None, show: Sequence[str] = ()
) -> dict[str, Any]:
    """Score one file of plans against another, with the alignments of the ids in `show`."""
    settings = load_config(config, overrides)
    references, predictions = (read_plans(resolve_path(path)) for path in (reference, predicted))
    if not references:
        raise UserError(f"{reference} holds no plans. Write one JSON object a line.")
    pairs = {pair[0].id: pair for pair in pair_by_id(references, predictions)}
    if unknown := [name for name in show if name not in pairs]:
        raise UserError(f"{reference} has no plan {unknown[0]!r} to show. Its first is {references[0].id!r}.")
    summary, similarity = score_plans(settings, list(pairs.values()))

    def alignment(wanted: list[str], given: list[str]) -> list[dict[str, Any]]:
        cosines = similarity(wanted, given)
        return [
            {
                "reference": None if i is None else wanted[i],
                "predicted": None if j is None else given[j],
                "score": -settings.plan.score.gap if i is None or j is None else float(cosines[i, j]),
            }
            for i, j in align(cosines, settings.plan.score.gap)
        ]

    shown = {name: alignment(*(plan.steps for plan in pairs[name])) for name in show}
    return {**summary, **({"alignments": shown} if shown else {})}


@explained()
def make(
    config: str,
    objective: str,
    *overrides: str,
    picture: str | None = None,
    keywords: Sequence[str] = (),
    use_planner: bool = True,
) -> dict[str, Any]:
    """The steps that remain from the state in a picture or a clip to the objective."""
    settings = _load_with_extra(config, overrides)
    from ray_paprika.planning.stages.make import make_plan, trained_planner

    if not objective.strip():
        raise UserError('The objective is blank. Give one such as "make pancakes".')
    image = resolve_path(picture) if picture else None
    if image and not storage.describe(image):
        raise UserError(f"{image} is not a file. Check the path.")
    request = Plan(id=objective, objective=objective, keywords=list(keywords), image=image, steps=[])
    return make_plan(settings, request, trained_planner(settings) if use_planner else None)


@explained()
def label(config: str, *overrides: str) -> dict[str, Any]:
    """Write pseudo labels for the benchmarks' videos, score them and have them rated."""
    settings = _load_with_extra(config, overrides)
    from ray_paprika.planning.stages.labels import pseudo_labels

    require_ready(settings)
    labels = pseudo_labels(settings).build()
    figures = labels.manifest.model_dump(exclude_none=True) | {"without_frames_or_subtitles": labels.left_out}
    return {"labels": labels.folder, **figures, **_log(settings, "plan label", labels, figures)}


@explained()
def train(config: str, *overrides: str) -> dict[str, Any]:
    """Train the planner, and score it beside the untuned model and the generic plans."""
    settings = _load_with_extra(config, overrides)
    from ray_paprika.planning.stages.data import planner_data
    from ray_paprika.planning.stages.evaluate import PlansStage, ScoresStage
    from ray_paprika.planning.stages.make import LATEST
    from ray_paprika.planning.stages.train import PlannerStage

    require_ready(settings)
    planner = PlannerStage(settings, *planner_data(settings)).build()
    storage.write_json(f"{settings.output}/{LATEST}", {"fingerprint": planner.fingerprint})
    split = "validation" if planner.splits.validation else "held_out"
    references = getattr(planner.splits, split)
    writers: dict[str, Any] = {"trained": planner, "untuned": "untuned", "generic": "generic"}
    evaluations = {
        name: ScoresStage(settings, PlansStage(settings, writer, references))
        for name, writer in writers.items()
    }
    scores = {name: evaluation.build().manifest.scores for name, evaluation in evaluations.items()}
    identity = list(evaluations.values())
    return {
        "planner": planner.folder,
        "plans": evaluations["trained"].plans.folder,
        "scored_on": split,
        "scores": scores,
        **_log(settings, "plan train", identity, scores, planner.manifest.history),
    }


def _load_with_extra(config: str, overrides: Sequence[str]) -> Config:
    """Scoring needs less than the whole extra, so the other commands import their stages after this."""
    settings = load_config(config, overrides)
    for module in ("PIL", "openai", "peft"):
        import_extra(module, "planning")
    return settings


def _log(
    config: Config,
    name: str,
    identity: Any,
    figures: dict[str, Any],
    history: Sequence[dict[str, float]] = (),
) -> dict[str, Any]:
    with Run(config, name, parameters(config, UNRELATED), identity) as run:
        if not run.holds(run.key):
            final = {key: value for key, value in flatten(figures).items() if value is not None}
            run.log_metrics((0, final), *enumerate(history, start=1))
            run.mark_complete(run.key)
    return run.outputs()
