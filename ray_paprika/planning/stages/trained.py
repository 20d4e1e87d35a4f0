"""Finding a trained planner. Imports no language model."""

from typing import NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.planning.plans import Plan, read_plans
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.stage import MANIFEST

LATEST = "planner/latest.json"
KNOWN = "known.jsonl"
ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")


class TrainedPlanner(NamedTuple):
    folder: str
    model: str
    known: list[Plan]  # the plans that it was trained beside


def trained_planner(config: Config) -> TrainedPlanner:
    folder, latest = config.plan.trained, f"{config.output}/{LATEST}"
    if not folder and storage.exists(latest):
        folder = f"{config.output}/planner/{storage.read_json(latest)['fingerprint']}"
    if not folder:
        raise UserError(f"{config.output} holds no planner. Run `paprika plan train`, or set plan.trained.")
    if not all(storage.exists(f"{folder}/{name}") for name in (MANIFEST, *ADAPTER_FILES)):
        raise UserError(f"{folder} holds no planner. Set plan.trained to a folder that `plan train` printed.")
    manifest = storage.read_json(f"{folder}/{MANIFEST}")
    if "generic" in manifest:  # format 1 kept one plan of each objective
        known = [Plan(id=name, objective=name, steps=steps) for name, steps in manifest["generic"].items()]
    else:
        known = read_plans(f"{folder}/{KNOWN}")
    return TrainedPlanner(folder, manifest["model"], known)
