"""Running a stage's shards as Ray tasks or in a Ray Data actor pool."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime import capacity, session
from ray_paprika.settings.schema import Config

ATTEMPTS = 3


def run_tasks(
    config: Config, title: str, work: Callable[..., Any], items: Sequence[Any], gpu_helps: bool = False
) -> list[Any]:
    """`work(item)` for each item; with `gpu_helps`, `work(item, device)`."""
    if session.in_worker or not items:
        return [work(item, *([own_device()] if gpu_helps else [])) for item in items]
    ray, slots = session.connect(config), capacity.task_slots(config, gpu_helps)
    # DEFAULT lets a sweep's trial place tasks outside its own reservation.
    options = {"num_gpus": slots.gpus, "max_retries": ATTEMPTS, "scheduling_strategy": "DEFAULT"}
    task = ray.remote(num_cpus=1, **options)(_run_task)
    shared = ray.put(work)
    results = [task.remote(shared, item, *([slots.device] if gpu_helps else [])) for item in items]
    with console.progress(title, len(items)) as update:
        waiting = results
        while waiting:
            ready, waiting = ray.wait(waiting)
            if isinstance(failure := ray.get(ready[0]), UserError):
                for other in waiting:
                    ray.cancel(other)
                raise failure
            update(len(items) - len(waiting))
    return list(ray.get(results))


def own_device() -> str:
    import ray

    return "cuda" if ray.get_gpu_ids() else "cpu"


def _run_task(work: Callable[..., Any], *arguments: Any) -> Any:
    session.enter_worker()
    try:
        return work(*arguments)
    except UserError as error:
        return error


class _Actor:
    """Builds the stage's worker on first use, so that a user's error comes back as one."""

    def __init__(self, make_worker: Callable[[str], Callable[[Any], None]], device: str) -> None:
        session.enter_worker()
        self.make_worker, self.device = make_worker, device
        self.worker: Callable[[Any], None] | None = None

    def __call__(self, row: dict[str, Any]) -> dict[str, str]:
        try:
            self.worker = self.worker or self.make_worker(self.device)
            self.worker(pickle.loads(row["item"]))
        except UserError as error:
            return {"error": str(error)}
        return {"error": ""}


def run_pool(
    config: Config,
    title: str,
    make_worker: Callable[[str], Callable[[Any], None]],
    pending: Callable[[], Sequence[Any]],
    total: int,
    gpu_helps: bool = True,
) -> None:
    """Pass each pending item to a worker that `make_worker(device)` builds once per actor.

    Workers write their own output, whole, and `pending` looks at what is written. So a lost actor or node
    costs only the items in flight: a new pool, sized to what is left of the cluster, takes up the rest.
    """
    items, failures = pending(), 0
    if not items:
        return
    ray = session.connect(config)
    slots = capacity.actor_slots(config, gpu_helps)
    with console.progress(title, total, total - len(items)) as update:
        while items:
            try:
                for done, row in enumerate(_pool(make_worker, items, slots).iter_rows(), 1):
                    if row["error"]:
                        raise UserError(row["error"])
                    update(total - len(items) + done)
                return
            except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError):
                before, items = len(items), pending()
                failures = failures + 1 if len(items) == before else 0
                if failures == ATTEMPTS:
                    raise
                console.warn(f"{title}: an actor was lost; {len(items):,} of {total:,} are left.")
                slots = capacity.actor_slots(config, gpu_helps)


def data_library() -> Any:
    """`ray.data`, quiet."""
    import ray.data

    session.route_ray_logs()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    return ray.data


def _pool(make_worker: Callable[[str], Any], items: Sequence[Any], slots: capacity.Slots) -> Any:
    data = data_library()
    rows = [{"item": pickle.dumps(item)} for item in items]
    size = min(slots.count, len(items))
    # A queued item hides the scheduler's delay, but with few items it would leave another actor idle.
    in_flight = 2 if len(items) >= 8 * size else 1
    return data.from_items(rows, override_num_blocks=len(rows)).map(
        _Actor,
        fn_constructor_args=(make_worker, slots.device),
        compute=data.ActorPoolStrategy(size=size, max_tasks_in_flight_per_actor=in_flight),
        num_cpus=1,
        num_gpus=slots.gpus,
        max_restarts=0,
        max_task_retries=0,
    )
