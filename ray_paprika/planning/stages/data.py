"""The configured plans → the planner's splits, and the plans that it starts from."""

import functools
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.planning.maker import PlanMaker
from ray_paprika.planning.plans import Plan, read_plans, write_plans
from ray_paprika.planning.splits import Splits, split_plans
from ray_paprika.planning.stages.library import configured_articles, open_maker, search_encoder
from ray_paprika.planning.youcook2 import read_youcook2, with_keywords
from ray_paprika.settings.planning import PlanData
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage


def known_plans(data: PlanData) -> list[Plan]:
    """The training plans that the settings name, for `plan make` to draw on."""
    if data.youcook2:
        return read_youcook2(data.youcook2)[0]
    plans = read_plans(data.training) if data.training else []
    _require_objectives(plans)
    return [plan for plan in plans if not plan.is_empty]


def planner_splits(config: Config) -> Splits:
    training, validation = _configured_plans(config)
    _require_objectives([*training, *validation])
    return split_plans(training, validation, config.plan.data)


def _configured_plans(config: Config) -> tuple[list[Plan], list[Plan]]:
    data = config.plan.data
    if data.youcook2:
        training, validation = read_youcook2(data.youcook2)
        described = functools.partial(with_keywords, training=training, count=data.keywords)
        return described(training), described(validation)
    if data.training:
        return read_plans(data.training), read_plans(data.validation) if data.validation else []
    if not config.plan.teacher:
        raise UserError(
            "Nothing to train on. Set plan.data.training, plan.data.youcook2 or plan.teacher.model."
        )
    from ray_paprika.planning.stages.labels import pseudo_labels  # it needs the planning extra

    labels = pseudo_labels(config).build()
    return read_plans(labels / "train.jsonl"), read_plans(labels / "validation.jsonl")


def _require_objectives(plans: list[Plan]) -> None:
    if lacking := [plan.id for plan in plans if not plan.objective]:
        raise UserError(f'The plan {lacking[0]!r} has no "objective". Planning needs one for each plan.')


def identity(plans: list[Plan]) -> str:
    """A hash of the plans, in which a picture counts by its content."""
    described = [(plan.model_dump(exclude={"image"}), storage.content_hash(plan.image)) for plan in plans]
    return fingerprint(described)


class Material:
    """What one run's plans are made from. It is loaded once, and only if a plan is missing."""

    def __init__(self, config: Config, known: list[Plan]) -> None:
        self.config, self.known = config, known

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        plan, knowledge = self.config.plan, self.config.knowledge
        return {
            "known plans": fingerprint([(one.id, one.objective, one.steps) for one in self.known]),
            "knowledge.articles": storage.content_hash(knowledge.articles),
            "knowledge.titles": storage.content_hash(knowledge.titles),
            "plan.search_encoder": plan.search_encoder,
            "plan.article_threshold": plan.article_threshold,
            "plan.score.gap": plan.score.gap,
        }

    @functools.cached_property
    def maker(self) -> PlanMaker:
        config = self.config
        return open_maker(config, search_encoder(config), configured_articles(config), self.known)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "maker"}


class PlansManifest(BaseModel):
    plans: int


@dataclass(frozen=True, eq=False)
class PlansStage(Stage[PlansManifest]):
    """One plan for each reference, made with no language model. Subclasses make them otherwise."""

    name = "plan_made"
    version = 1  # covers maker.py and all that it imports

    material: Material
    references: list[Plan]

    def settings(self) -> dict[str, Any]:
        return self.material.settings | {"plans": identity(self.references)}

    def steps_for(self, request: Plan, maker: PlanMaker) -> list[str]:
        return [step.text for step in maker.plan(request).steps]

    def work(self) -> PlansManifest:
        plans, maker = [], self.material.maker
        with console.progress("Making plans", len(self.references)) as update:
            for reference in self.references:
                plans.append(reference.with_steps(self.steps_for(reference.with_steps([]), maker)))
                update(len(plans))
        write_plans(self / "reference.jsonl", self.references)
        write_plans(self / "predicted.jsonl", plans)
        return PlansManifest(plans=len(plans))

    def predictions(self) -> list[Plan]:
        return read_plans(self / "predicted.jsonl")

    def as_starts(self) -> list[Plan]:
        """The references, each with the plan that was made for it as its `generic`."""
        pairs = zip(self.references, self.predictions(), strict=True)
        return [reference.model_copy(update={"generic": made.steps}) for reference, made in pairs]
