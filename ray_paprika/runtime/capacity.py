"""Fitting requests to the cluster, so that one too large is an error and never a wait."""

from dataclasses import dataclass, replace

from ray_paprika.errors import UserError
from ray_paprika.runtime import session
from ray_paprika.settings.schema import Config

_most_seen: dict[str, int] = {}


@dataclass(frozen=True)
class Slots:
    """How many processes, and what each gets."""

    count: int
    cpus: int
    gpus: int

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"


def actor_slots(config: Config, *, gpu_helps: bool = True) -> Slots:
    device = config.resources.actor_device if gpu_helps else "cpu"
    return _slots(config, config.resources.actors, device, "resources.actors")


def task_slots(config: Config, *, gpu_helps: bool) -> Slots:
    return _slots(config, None, config.resources.train_device if gpu_helps else "cpu", "tasks")


def worker_slots(config: Config, workers: int, setting: str = "pretrain.workers") -> Slots:
    """Training workers. On CPUs they share out all the cores."""
    slots = _slots(config, workers, config.resources.train_device, setting)
    if slots.gpus or config.resources.autoscaling:
        return slots
    nodes = [int(node.get("CPU", 0)) for node in _nodes(config)]
    cpus = max(
        each for each in range(1, max(nodes) + 1) if sum(node // each for node in nodes) >= slots.count
    )
    return replace(slots, cpus=cpus)


def total_cpus(config: Config) -> int:
    return sum(int(node.get("CPU", 0)) for node in _nodes(config))


def _nodes(config: Config) -> list[dict[str, float]]:
    return [node["Resources"] for node in session.connect(config).nodes() if node["Alive"]]


def _slots(config: Config, wanted: int | None, device: str, setting: str) -> Slots:
    nodes = _nodes(config)
    gpus = sum(int(min(node.get("GPU", 0), node.get("CPU", 0))) for node in nodes)
    on_gpu = device == "cuda" or (device == "auto" and gpus > 0)
    available, unit = (gpus, "GPU") if on_gpu else (total_cpus(config), "CPU")
    _most_seen[unit] = max(available, _most_seen.get(unit, 0))
    count = wanted or max(1, available)
    if 0 < available < count <= _most_seen[unit] and not config.resources.autoscaling:
        count = available  # a node was lost on the way; the rest can finish
    if count > available and not config.resources.autoscaling:
        raise UserError(
            f"{setting} needs {count} {unit}s, but the cluster has {available}. Ask for fewer or for "
            "another device; or, if the cluster adds nodes on demand, set resources.autoscaling=true."
        )
    return Slots(count, 1, int(on_gpu))
