"""Ray Data: CPU tasks read blocks, and stream them to a pool of actors that hold a model or a matcher."""

import functools
import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from ray_paprika import console
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.capacity import HEAVY, Load
from ray_paprika.runtime.cards import own_device
from ray_paprika.runtime.parallel import ATTEMPTS, USERS_ERRORS, run_task
from ray_paprika.settings.schema import Config

# An actor and a reader fit on one core together, so no cluster is too small.
ACTOR_CPUS, READER_CPUS = 0.75, 0.25
CPU_ACTORS_PER_READER = 4
# A block is one row, so that Ray Data neither cuts it nor joins it to another.
NOTE = "note"  # its job, result or error
ROWS = "rows"  # the table that was read


def stream[Job, Result](
    config: Config,
    title: str,
    jobs: Sequence[Job],
    read: Callable[[Job], pa.Table],
    make_worker: Callable[[str], Callable[[Job, pa.Table], Result]],
    load: Load = HEAVY,
) -> list[Result]:
    """`worker(job, read(job))` for each job, in any order. Each actor calls `make_worker(device)` once.

    Workers write their own files whole, so Ray may repeat the jobs of a lost actor or node.
    """
    if session.works_in_place() or len(jobs) < 2:
        return _without_pool(config, title, jobs, lambda job: (job, read(job)), make_worker, load)
    slots = capacity.actor_slots(config, len(jobs), load)
    readers = math.ceil(slots.count / CPU_ACTORS_PER_READER)
    if slots.gpus:  # the other cores feed the cards
        readers = max(readers, capacity.total_cpus(config) - slots.count)
    data = data_library()
    blocks = data.read_datasource(
        _source(data, jobs, read),
        override_num_blocks=len(jobs),
        concurrency=readers,  # before Ray 2.55, `compute` is ignored here
        num_cpus=READER_CPUS,
        ray_remote_args={"max_retries": ATTEMPTS},
    )
    return _through_actors(title, blocks, len(jobs), make_worker, slots)


def run_actors[Job, Result](
    config: Config,
    title: str,
    jobs: Sequence[Job],
    make_worker: Callable[[str], Callable[[Job], Result]],
    *,
    gpu_helps: bool = True,
) -> list[Result]:
    """As `stream`, for workers that read their own input."""
    load = HEAVY if gpu_helps else None
    if session.works_in_place() or len(jobs) < 2:
        return _without_pool(config, title, jobs, lambda job: (job,), make_worker, load)
    slots = capacity.actor_slots(config, len(jobs), load)
    blocks = data_library().from_arrow([pa.table({NOTE: [pickle.dumps(job)]}) for job in jobs])
    return _through_actors(title, blocks, len(jobs), make_worker, slots)


def data_library() -> Any:
    """`ray.data`, quiet."""
    import ray.data

    session.route_ray_logs()
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    return ray.data


def _without_pool(
    config: Config, title: str, jobs: Sequence[Any], arguments: Any, make_worker: Any, load: Load | None
) -> list[Any]:
    """One job has nothing to stream, and a plain task starts seconds sooner than Ray Data does."""

    def run_all(device: str) -> list[Any]:
        worker = make_worker(device)
        return [worker(*arguments(job)) for job in jobs]

    if not jobs:
        return []
    if session.works_in_place():
        return run_all(own_device())
    return list(run_task(config, title, run_all, capacity.actor_slots(config, 1, load)))


def _through_actors(
    title: str, blocks: Any, count: int, make_worker: Any, slots: capacity.Slots
) -> list[Any]:
    _spend_false_alarm()
    # A queued block hides the scheduler's delay, but with few blocks it would leave another actor idle.
    in_flight = 2 if count >= 8 * slots.count else 1
    done = blocks.map_batches(
        _Actor,
        fn_constructor_args=(make_worker,),
        batch_size=1,
        batch_format="pyarrow",
        compute=data_library().ActorPoolStrategy(size=slots.count, max_tasks_in_flight_per_actor=in_flight),
        num_cpus=ACTOR_CPUS,
        num_gpus=slots.gpus,
        max_restarts=ATTEMPTS,
        max_task_retries=-1,  # until Ray knows a node for dead, every call to it counts as a try
    )
    results: list[Any] = []
    with console.progress(title, count) as update:
        for block in done.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            results += map(_opened, block[NOTE].to_pylist())
            update(len(results))
    return results


@functools.cache
def _spend_false_alarm() -> None:
    """Once in a process, Ray's core prints that an actor made from stored objects may fail to restart.

    Ray Data keeps those objects alive. There is no switch, so an actor that never starts draws the line here.
    """
    import ray

    actor: Any = ray.remote(max_restarts=1, resources={"nowhere": 1})(_Actor)
    with open(os.devnull, "wb") as nowhere, open(os.dup(2), "wb") as errors:
        os.dup2(nowhere.fileno(), 2)
        try:
            ray.kill(actor.remote(ray.put(None)))
        finally:
            os.dup2(errors.fileno(), 2)


def _source(data: Any, jobs: Sequence[Any], read: Callable[..., Any]) -> Any:
    class Blocks(data.Datasource):
        def estimate_inmemory_data_size(self) -> None:
            return None

        def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
            unknown = data.block.BlockMetadata(
                num_rows=None, size_bytes=None, exec_stats=None, input_files=None
            )
            return [data.ReadTask(functools.partial(_read_block, read, job), unknown) for job in jobs]

    return Blocks()


def _read_block(read: Callable[[Any], pa.Table], job: Any) -> Iterator[pa.Table]:
    session.enter_worker()
    try:
        table = read(job)
    except USERS_ERRORS as error:
        yield pa.table({NOTE: [pickle.dumps(error)]})
    else:
        rows = pa.ListArray.from_arrays([0, len(table)], table.to_struct_array().combine_chunks())
        yield pa.table({NOTE: [pickle.dumps(job)], ROWS: rows})


def _opened(note: bytes) -> Any:
    value = pickle.loads(note)
    if isinstance(value, USERS_ERRORS):
        raise value
    return value


class _Actor:
    """Builds its worker on first use, so that a user's error comes back as one."""

    def __init__(self, make_worker: Callable[[str], Callable[..., Any]]) -> None:
        session.enter_worker()
        self.worker = functools.cache(lambda: make_worker(own_device()))

    def __call__(self, block: pa.Table) -> pa.Table:
        try:
            job = _opened(block[NOTE][0].as_py())
            if ROWS in block.column_names:
                result = self.worker()(job, pa.Table.from_struct_array(block[ROWS][0].values))
            else:
                result = self.worker()(job)
        except USERS_ERRORS as error:
            result = error
        return pa.table({NOTE: [pickle.dumps(result)]})
