"""The configured plans → the planner's splits, each plan grounded by its objective's generic plan."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ray_paprika.encoders.text_encoder import TextEncoder
from ray_paprika.errors import UserError
from ray_paprika.planning.generic import generic_plans, grounded
from ray_paprika.planning.plans import Plan, read_plans
from ray_paprika.planning.splits import Splits, split_plans
from ray_paprika.planning.stages.labels import pseudo_labels
from ray_paprika.planning.youcook2 import read_youcook2
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage


class GenericManifest(BaseModel):
    generic: dict[str, list[str]]  # by objective


@dataclass(frozen=True, eq=False)
class GenericStage(Stage[GenericManifest]):
    name = "plan_generic"
    version = 1

    training: list[Plan]

    def settings(self) -> dict[str, Any]:
        return {
            "plans": fingerprint([(plan.objective, plan.steps) for plan in self.training]),
            "plan.search_encoder": self.config.plan.search_encoder,
            "plan.score.gap": self.config.plan.score.gap,
        }

    def work(self) -> GenericManifest:
        settings = self.config.plan
        encoder = TextEncoder(settings.search_encoder)
        return GenericManifest(generic=generic_plans(self.training, encoder, settings.score.gap))


def planner_data(config: Config) -> tuple[Splits, dict[str, list[str]]]:
    """The splits, and the generic plan of each objective."""
    settings = config.plan
    training, validation = _configured_plans(config)
    if lacking := [plan.id for plan in (*training, *validation) if not plan.objective]:
        raise UserError(f'The plan {lacking[0]!r} has no "objective". The planner needs one for each plan.')
    generic = GenericStage(config, training).build().manifest.generic
    return split_plans(grounded(training, generic), grounded(validation, generic), settings.data), generic


def _configured_plans(config: Config) -> tuple[list[Plan], list[Plan]]:
    data = config.plan.data
    if data.youcook2:
        return read_youcook2(data.youcook2, data.keywords)
    if data.training:
        return read_plans(data.training), read_plans(data.validation) if data.validation else []
    if not config.plan.teacher:
        raise UserError(
            "Nothing to train on. Set plan.data.training, plan.data.youcook2 or plan.teacher.model."
        )
    labels = pseudo_labels(config).build()
    return read_plans(labels / "train.jsonl"), read_plans(labels / "validation.jsonl")


def identity(plans: list[Plan]) -> str:
    """A hash of the plans, in which a picture counts by its content."""
    return fingerprint(
        [(plan.model_dump(exclude={"image"}), storage.content_hash(plan.image)) for plan in plans]
    )
