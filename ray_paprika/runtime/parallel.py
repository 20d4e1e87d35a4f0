"""Plain Ray tasks. Inside a worker, such as a sweep's trial, they run in place."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime import capacity, session
from ray_paprika.settings.schema import Config

ATTEMPTS = 3  # after a lost process or node
USERS_ERRORS = (UserError, OSError)  # these reach the driver as they are, without Ray's traceback


def run_tasks(
    config: Config, title: str, work: Callable[..., Any], items: Sequence[Any], *, gpu_helps: bool = False
) -> list[Any]:
    """`work(item)` for each item; with `gpu_helps`, `work(item, device)`."""
    if session.works_in_place() or not items:
        return [work(item, *([own_device()] if gpu_helps else [])) for item in items]
    ray, slots = session.connect(config), capacity.task_slots(config, gpu_helps=gpu_helps)
    task, shared = _task(ray, num_gpus=slots.gpus), ray.put(work)
    results = [task.remote(shared, item, *([slots.device] if gpu_helps else [])) for item in items]
    _wait(ray, title, results)
    return list(ray.get(results))


def run_task(config: Config, title: str, work: Callable[[str], Any], slots: capacity.Slots) -> Any:
    """`work(device)` in one of the slots."""
    ray = session.connect(config)
    result = _task(ray, num_gpus=slots.gpus).remote(work, slots.device)
    _wait(ray, title, [result])
    return ray.get(result)


def map_reduce(
    config: Config,
    title: str,
    items: Sequence[Any],
    split: Callable[[Any], list[Any]],
    join: Callable[[list[Any]], Any],
    slices: int,
) -> list[Any]:
    """`split` turns each item into `slices` pieces; `join` gets one slice's pieces. None pass the driver."""
    if session.works_in_place():
        return [join(list(pieces)) for pieces in zip(*map(split, items), strict=True)]
    ray = session.connect(config)
    splitting, shared_split = _task(ray, num_returns=1 + slices), ray.put(lambda item: (None, *split(item)))
    signs, *pieces = zip(*(splitting.remote(shared_split, item) for item in items), strict=True)
    _wait(ray, title, signs)
    joining, shared_join = _task(ray), ray.put(lambda *found: join(list(found)))
    return list(ray.get([joining.remote(shared_join, *of_slice) for of_slice in pieces]))


def own_device() -> str:
    """The device that Ray gave to this process."""
    ray = sys.modules.get("ray")
    return "cuda" if ray and ray.is_initialized() and ray.get_gpu_ids() else "cpu"


def _task(ray: Any, **options: Any) -> Any:
    # DEFAULT lets a sweep's trial place tasks outside its own reservation.
    return ray.remote(num_cpus=1, max_retries=ATTEMPTS, scheduling_strategy="DEFAULT", **options)(_run)


def _run(work: Callable[..., Any], *arguments: Any) -> Any:
    session.enter_worker()
    return work(*arguments)


def _wait(ray: Any, title: str, results: Sequence[Any]) -> None:
    waiting = list(results)
    try:
        with console.progress(title, len(results)) as update:
            while waiting:
                ready, waiting = ray.wait(waiting)
                ray.get(ready)
                update(len(results) - len(waiting))
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, USERS_ERRORS):
            raise error.cause from None
        raise
    finally:
        for result in waiting:
            ray.cancel(result)
