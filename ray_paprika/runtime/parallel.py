"""Plain Ray tasks. Inside a worker, such as a sweep's trial, they run in place."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.capacity import HEAVY, Load, Slots
from ray_paprika.runtime.cards import own_device
from ray_paprika.settings.schema import Config

ATTEMPTS = 3  # after a lost process or node
USERS_ERRORS = (UserError, OSError)  # these reach the driver as they are, without Ray's traceback


def run_tasks(
    config: Config,
    title: str,
    work: Callable[..., Any],
    items: Sequence[Any],
    *,
    gpu_helps: bool = False,
    load: Load = HEAVY,
) -> list[Any]:
    """`work(item)` for each item; with `gpu_helps`, `work(item, device)`."""
    if gpu_helps:
        work = functools.partial(_with_device, work)
    if session.works_in_place() or not items:
        return [work(item) for item in items]
    ray, slots = session.connect(config), capacity.task_slots(config, len(items), load if gpu_helps else None)
    if slots.gpus:
        return _on_cards(ray, title, work, items, slots)
    task, shared = _task(ray, _run), ray.put(work)
    results = [task.remote(shared, item) for item in items]
    _wait(ray, title, results)
    return list(ray.get(results))


def run_task(config: Config, title: str, work: Callable[[str], Any], slots: Slots) -> Any:
    """`work(device)` in one of the slots."""
    ray = session.connect(config)
    result = _task(ray, _run, num_gpus=slots.gpus).remote(_with_device, work)
    _wait(ray, title, [result])
    return ray.get(result)


def run_here(title: str, items: Sequence[Any], work: Callable[[Any], Any]) -> list[Any]:
    """For work that is done about when Ray would have started."""
    results = []
    with console.progress(title, len(items)) as update:
        for item in items:
            results.append(work(item))
            update(len(results))
    return results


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
    splitting = _task(ray, _run, num_returns=1 + slices)
    shared_split = ray.put(lambda item: (None, *split(item)))  # the first result only says that it is done
    signs, *pieces = zip(*(splitting.remote(shared_split, item) for item in items), strict=True)
    _wait(ray, title, signs)
    joining, shared_join = _task(ray, _run), ray.put(lambda *found: join(list(found)))
    return list(ray.get([joining.remote(shared_join, *of_slice) for of_slice in pieces]))


def _with_device(work: Callable[..., Any], *arguments: Any) -> Any:
    return work(*arguments, own_device())


def _on_cards(
    ray: Any, title: str, work: Callable[[Any], Any], items: Sequence[Any], slots: Slots
) -> list[Any]:
    """Ray ends a process after its task on a GPU, and CUDA is slow to start. So each slot gets one task."""
    task, shared = _task(ray, _run_each, num_gpus=slots.gpus), ray.put(work)
    streams = [task.remote(shared, items[first :: slots.count]) for first in range(slots.count)]
    results = []
    with _watching(ray, streams), console.progress(title, len(items)) as update:
        for stream in itertools.islice(itertools.cycle(streams), len(items)):
            results.append(ray.get(next(stream)))
            update(len(results))
    return results


def _task(ray: Any, function: Callable[..., Any], **options: Any) -> Any:
    # DEFAULT lets a sweep's trial place tasks outside its own reservation.
    return ray.remote(num_cpus=1, max_retries=ATTEMPTS, scheduling_strategy="DEFAULT", **options)(function)


def _run(work: Callable[..., Any], *arguments: Any) -> Any:
    session.enter_worker()
    return work(*arguments)


def _run_each(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        yield _run(work, item)


def _wait(ray: Any, title: str, results: Sequence[Any]) -> None:
    waiting = list(results)
    with _watching(ray, results), console.progress(title, len(results)) as update:
        while waiting:
            ready, waiting = ray.wait(waiting)
            ray.get(ready)
            update(len(results) - len(waiting))


@contextmanager
def _watching(ray: Any, tasks: Sequence[Any]) -> Iterator[None]:
    """A failure or Ctrl-C ends the other tasks too."""
    try:
        yield
    except BaseException as error:
        for task in tasks:
            ray.cancel(task)
        if isinstance(error, ray.exceptions.RayTaskError) and isinstance(error.cause, USERS_ERRORS):
            raise error.cause from None
        raise
