"""`paprika plan ...` as plain functions, public as `ray_paprika.plan`. Each returns what `--json` prints."""

from collections.abc import Sequence
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError, import_extra
from ray_paprika.planning.alignment import align
from ray_paprika.planning.metrics import pair_by_id
from ray_paprika.planning.plans import Plan, read_plans
from ray_paprika.planning.stages.scores import score_plans
from ray_paprika.readers.naming import FEATURE_SUFFIXES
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


class Planner:
    """`Planner("config.yaml")("make pancakes", keywords=["buttermilk"])`. It loads once, for many plans."""

    @explained()
    def __init__(self, config: str, *overrides: str, use_planner: bool | None = None) -> None:
        """The trained planner is used on request: by `use_planner`, or else by setting `plan.trained`."""
        from ray_paprika.planning.stages.make import Planning
        from ray_paprika.planning.stages.trained import trained_planner

        settings = load_config(config, overrides)
        if use_planner is None:
            use_planner = bool(settings.plan.trained)
        self._planning = Planning(settings, trained_planner(settings) if use_planner else None)

    @explained()
    def __call__(
        self,
        objective: str,
        *,
        picture: str | None = None,
        keywords: Sequence[str] = (),
        so_far: Any = None,
        whole: bool = False,
    ) -> dict[str, Any]:
        """`so_far` is a recording of the work up to now: a video, a file of features, or their array."""
        if not objective.strip():
            raise UserError('The objective is blank. Give one such as "make pancakes".')
        image = resolve_path(picture) if picture else None
        if image and not storage.describe(image):
            raise UserError(f"{image} is not a file. Check the path.")
        if image and image.lower().endswith(FEATURE_SUFFIXES):
            raise UserError(f"{image} holds features, not a picture. Give it with --so-far.")
        listed = keywords.split(",") if isinstance(keywords, str) else keywords
        wanted = list(dict.fromkeys(word.strip() for word in listed if word.strip()))
        request = Plan(id=objective, objective=objective, keywords=wanted, image=image, steps=[])
        return self._planning(request, so_far, whole)


def make(
    config: str, objective: str, *overrides: str, use_planner: bool | None = None, **request: Any
) -> dict[str, Any]:
    """The steps that remain to reach the objective. It takes the keywords of a `Planner`'s call."""
    return Planner(config, *overrides, use_planner=use_planner)(objective, **request)


@explained()
def label(config: str, *overrides: str) -> dict[str, Any]:
    """Write pseudo labels for the benchmarks' videos, score them and have them rated."""
    settings = _load_with_extra(config, overrides)
    from ray_paprika.planning.stages.labels import pseudo_labels

    require_ready(settings)
    labels = pseudo_labels(settings)
    labels.forget_empty_replies()
    manifest = labels.build().manifest
    if manifest.cut_replies:
        console.warn(
            f"{manifest.cut_replies:,} replies were cut off and not used. "
            "Raise plan.teacher.max_tokens or plan.judge.max_tokens."
        )
    if manifest.empty_replies:
        console.warn(f"{manifest.empty_replies:,} replies were empty. Run again to ask for those alone.")
    figures = manifest.model_dump(exclude_none=True) | {"without_frames_or_subtitles": labels.left_out}
    return {"labels": labels.folder, **figures, **_log(settings, "plan label", [labels, figures], figures)}


@explained()
def train(config: str, *overrides: str) -> dict[str, Any]:
    """Train the planner, and score it beside the untuned model, the plans it starts from and generic ones."""
    settings = _load_with_extra(config, overrides)
    from ray_paprika.planning.stages.data import Material, PlansStage, planner_splits
    from ray_paprika.planning.stages.evaluate import GenericStage, ScoresStage, rewritten
    from ray_paprika.planning.stages.train import PlannerStage
    from ray_paprika.planning.stages.trained import LATEST

    require_ready(settings)
    splits = planner_splits(settings)
    material = Material(settings, splits.known)
    planner = PlannerStage(settings, PlansStage(settings, material, splits.training)).build()
    storage.write_json(f"{settings.output}/{LATEST}", {"fingerprint": planner.fingerprint})

    references = splits.validation or splits.held_out
    starts = PlansStage(settings, material, references)
    plans = {
        "trained": rewritten(starts, planner),
        "untuned": rewritten(starts, None),
        "no_model": starts,
        "generic": GenericStage(settings, material, references),
    }
    evaluations = {name: ScoresStage(settings, stage) for name, stage in plans.items()}
    scores = {name: evaluation.build().manifest.scores for name, evaluation in evaluations.items()}
    return {
        "planner": planner.folder,
        "plans": plans["trained"].folder,
        "scored_on": "validation" if splits.validation else "held_out",
        "scores": scores,
        **_log(settings, "plan train", list(evaluations.values()), scores, planner.manifest.history),
    }


def _load_with_extra(config: str, overrides: Sequence[str]) -> Config:
    """Labelling and training need the whole extra, so they import their stages after this."""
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
