"""Fitting requests to the cluster, so that one too large is an error and never a wait."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ray_paprika.errors import UserError
from ray_paprika.runtime import cards, session
from ray_paprika.settings.schema import Config

CUDA_START_SECONDS = 6  # to try the card, and to load CUDA's libraries in each process
_most_seen: dict[str, int] = {}


@dataclass(frozen=True)
class Load:
    """A rough guess at some work, by which `auto` chooses a device. The default always takes a card."""

    core_seconds: float = math.inf  # for all of it, on CPUs
    speedup: float = math.inf  # of one process, when it has its share of a card
    per_card: int = 1  # processes that fit on one

    @classmethod
    def together(cls, loads: Sequence["Load"]) -> "Load":
        seconds = sum(load.core_seconds for load in loads)
        if not 0 < seconds < math.inf:
            return cls(seconds)
        with_card = sum(load.core_seconds / load.speedup for load in loads)
        return cls(seconds, seconds / with_card, min(load.per_card for load in loads))


HEAVY = Load()
MOST_PER_CARD = 8


@dataclass(frozen=True)
class Slots:
    """How many processes, and what each gets."""

    count: int
    cpus: int
    gpus: float


def actor_slots(config: Config, jobs: int, load: Load | None) -> Slots:
    """Without a `load`, a card would not help."""
    resources = config.resources
    on_cards = _uses_cards(config, resources.actor_device, min(jobs, resources.actors or jobs), load)
    return _slots(config, resources.actors, jobs, load if on_cards else None, "resources.actors")


def task_slots(config: Config, jobs: int, load: Load | None) -> Slots:
    on_cards = _uses_cards(config, config.resources.train_device, jobs, load)
    return _slots(config, None, jobs, load if on_cards else None, "resources.train_device")


def worker_slots(
    config: Config, workers: int, setting: str = "pretrain.workers", load: Load = HEAVY
) -> Slots:
    """Training workers. Each takes a whole card, and `auto` runs no more than that allows.

    On CPUs they share out all the cores.
    """
    device, nodes = config.resources.train_device, _nodes(config)
    if _uses_cards(config, device, workers, load):
        if device == "auto" and not config.resources.autoscaling:
            workers = min(workers, total_gpus(config))
        return Slots(_granted(config, workers, total_gpus(config), "GPUs", setting), 1, 1)
    count = _granted(config, workers, total_cpus(config), "CPUs", setting)
    if config.resources.autoscaling:
        return Slots(count, 1, 0)
    cores = [cpus for cpus, _ in nodes]
    each = max(cores)
    while sum(node // each for node in cores) < count:
        each -= 1
    return Slots(count, each, 0)


def require_room(config: Config, workers: int) -> None:
    """Refuse at the start what `worker_slots` would refuse after hours of labelling."""
    worker_slots(config, workers, load=Load(core_seconds=0))


def total_cpus(config: Config) -> int:
    return sum(cpus for cpus, _ in _nodes(config))


def total_gpus(config: Config) -> int:
    return _room_on_cards(config, 1)


def _nodes(config: Config) -> list[tuple[int, int]]:
    """Each node's CPUs and GPUs."""
    alive = [node["Resources"] for node in session.connect(config).nodes() if node["Alive"]]
    return [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in alive]


def _room_on_cards(config: Config, per_card: int) -> int:
    """Each process needs a core beside its card."""
    return sum(min(cpus, gpus * per_card) for cpus, gpus in _nodes(config))


def _per_card(config: Config, load: Load) -> int:
    return load.per_card if load.per_card == 1 else config.resources.per_gpu or load.per_card


def _uses_cards(config: Config, device: str, jobs: int, load: Load | None) -> bool:
    if load is None or device == "cpu":
        return False
    if device == "cuda":
        return True
    room = _room_on_cards(config, _per_card(config, load))
    if not room or not is_faster_on_cards(load, min(jobs, total_cpus(config)), min(jobs, room)):
        return False
    return cards.are_usable(config)


def is_faster_on_cards(load: Load, on_cpus: int, on_cards: int) -> bool:
    """With so many processes either way."""
    saved_share = 1 / on_cpus - 1 / (on_cards * load.speedup)
    return saved_share > 0 and load.core_seconds * saved_share > CUDA_START_SECONDS


def _slots(config: Config, wanted: int | None, jobs: int, load: Load | None, setting: str) -> Slots:
    """On cards if there is a `load`. More processes than cards share them."""
    cores = total_cpus(config)
    if load is None:
        return Slots(min(jobs, _granted(config, wanted or max(1, cores), cores, "CPUs", setting)), 1, 0)
    per_card = _per_card(config, load)
    count = wanted or max(1, _room_on_cards(config, per_card))
    most = _room_on_cards(config, cores)
    count = min(jobs, _granted(config, count, most, "cores beside a GPU" if most else "GPUs", setting))
    if not config.resources.autoscaling:
        # Ray fills one card before it takes the next, so each process asks for as much as will do.
        per_card = next(each for each in range(1, count + 1) if _room_on_cards(config, each) >= count)
    return Slots(count, 1, _share(per_card))


def _share(per_card: int) -> float:
    return math.floor(10_000 / per_card) / 10_000  # Ray counts in such units


def _granted(config: Config, count: int, available: int, unit: str, setting: str) -> int:
    _most_seen[unit] = max(available, _most_seen.get(unit, 0))
    if count <= available or config.resources.autoscaling:
        return count
    if available > 0 and count <= _most_seen[unit]:
        return available  # a node was lost on the way; the rest can finish
    raise UserError(
        f"{setting} needs {count} {unit}, but the cluster has {available}. Ask for fewer or for "
        "another device; or, if the cluster adds nodes on demand, set resources.autoscaling=true."
    )
