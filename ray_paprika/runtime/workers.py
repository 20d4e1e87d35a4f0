"""Running a training loop on Ray Train's workers, fed by Ray Data."""

import contextlib
import os
import signal
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import ray.train
import safetensors.numpy
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from ray_paprika.runtime import session
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.loopback import LoopbackConfig
from ray_paprika.runtime.parallel import USERS_ERRORS
from ray_paprika.runtime.restarts import NoRoom, WorkersLost
from ray_paprika.runtime.streaming import data_library
from ray_paprika.store import storage

FEED = "batches"
MOST_BLOCKS = 1024
READERS = 2  # per worker
# Idle threads of NumPy and PyTorch would otherwise spin on the cores that the other one needs.
SLEEPING_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}
Arrays = dict[str, np.ndarray]


class Feed(NamedTuple):
    """Worker `rank` of `workers` gets the batches of `read(item, rank, workers)` for each item, in order."""

    items: Sequence[Any]
    read: Callable[[Any, int, int], Iterable[Arrays]]
    bytes_ahead: float


def run_workers(
    loop: Callable[[torch.device], None],
    slots: Slots,
    folder: str,
    *,
    feed: Feed | None = None,
    on_report: Callable[[dict[str, Any]], None] = lambda _: None,
) -> None:
    """Run `loop(device)` in a process group. Its checkpoints go into a new folder inside `folder`.

    This is one attempt, for `restarts.keep_training` to repeat.
    """
    session.route_ray_logs()
    name = f"ray-train-{uuid.uuid4().hex[:8]}"  # under a used name, Ray Train would return the old result
    filesystem, inner = storage.locate(folder)
    with _relayed(on_report) as queue:
        trainer = TorchTrainer(
            lambda: _on_each_worker(loop, slots.cpus, queue),
            torch_config=LoopbackConfig() if session.is_private() else TorchConfig(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=slots.count, use_gpu=bool(slots.gpus), resources_per_worker={"CPU": slots.cpus}
            ),
            run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's class
                name,
                inner,
                filesystem,
                failure_config=ray.train.FailureConfig(controller_failure_limit=0),  # type: ignore[call-arg]
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
                callbacks=[_Relay(queue)],  # type: ignore[list-item]
                worker_runtime_env={"env_vars": SLEEPING_THREADS},
            ),
            datasets={FEED: _item_numbers(feed)} if feed else None,
            dataset_config=_EachReadsItsOwn(feed) if feed else None,
        )
        _fit(trainer)


def _fit(trainer: TorchTrainer) -> None:
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit()
    except (ray.train.TrainingFailedError, ray.exceptions.RayActorError) as error:
        if "worker group startup timed out" in str(error):
            raise NoRoom from None
        raise WorkersLost(str(error)) from None
    except SystemExit as ending:
        if ending.code == 0:  # Ray Train's answer to Ctrl-C, which a script would take for success
            raise KeyboardInterrupt from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is not on_ctrl_c:
            signal.signal(signal.SIGINT, on_ctrl_c)


def own_batches() -> Iterator[Arrays]:
    """Inside a worker: its part of the feed."""
    shard = ray.train.get_dataset_shard(FEED)
    for block in shard.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=4):
        for batch in block["batch"]:
            yield safetensors.numpy.load(batch.as_py())


def report(metrics: dict[str, Any], checkpoint: bytes | None, path: str) -> None:
    """Inside a worker. `path` is the checkpoint's `folder/file` in the run's own folder."""
    name, file = os.path.split(path)
    with tempfile.TemporaryDirectory() as draft:
        Path(draft, file).write_bytes(checkpoint or b"")
        saved = ray.train.Checkpoint.from_directory(draft) if checkpoint else None
        ray.train.report(metrics, checkpoint=saved, checkpoint_dir_name=name)


def _on_each_worker(loop: Callable[[torch.device], None], threads: int, queue: Queue) -> None:
    session.enter_worker()
    torch.set_num_threads(threads)
    try:
        loop(get_device())
    except USERS_ERRORS as error:  # trying again would not help
        queue.put(error)
        raise  # else the other workers would wait for this one


def _item_numbers(feed: Feed) -> Any:
    count = len(feed.items)
    return data_library().from_items(list(range(count)), override_num_blocks=min(count, MOST_BLOCKS))


class _EachReadsItsOwn(ray.train.DataConfig):
    """Ray's own split deals blocks out by chance and drops rows."""

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed

    def configure(self, datasets: Any, world_size: int, *_: Any, **__: Any) -> list[dict[str, Any]]:
        return [{FEED: self._shard(datasets[FEED], rank, world_size)} for rank in range(world_size)]

    def _shard(self, numbers: Any, rank: int, workers: int) -> Any:
        data = data_library()
        batches = numbers.map_batches(
            _read_batches,
            fn_args=(self.feed, rank, workers),
            batch_size=None,
            batch_format="pyarrow",
            compute=data.TaskPoolStrategy(size=READERS),
            num_cpus=0,  # the workers may hold every core
        )
        ahead = data.ExecutionResources.for_limits(object_store_memory=self.feed.bytes_ahead / workers)
        batches.context.execution_options = data.ExecutionOptions(resource_limits=ahead, preserve_order=True)
        batches.context.target_max_block_size = 16 << 20
        # A split moves Ray Data's scheduler to an actor; in the worker it would starve the loop of the GIL.
        return batches.streaming_split(1)[0]


def _read_batches(block: pa.Table, feed: Feed, rank: int, workers: int) -> Iterator[pa.Table]:
    session.enter_worker()
    for number in block["item"].to_pylist():
        for batch in feed.read(feed.items[number], rank, workers):
            yield pa.table({"batch": [safetensors.numpy.save(batch)]})


class _Relay(ray.train.UserCallback):
    """Ray Train calls this in its controller, which is not the driver."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        self.queue.put(metrics[0])


@contextlib.contextmanager
def _relayed(on_report: Callable[[dict[str, Any]], None]) -> Iterator[Queue]:
    """A queue whose metrics reach `on_report` in the driver. An error in it is raised at the end."""
    queue, errors = Queue(actor_options={"num_cpus": 0, "label_selector": _own_node()}), []

    def drain() -> None:
        while (item := queue.get()) is not None:
            errors.append(item) if isinstance(item, Exception) else on_report(item)

    thread = threading.Thread(target=drain, daemon=True)
    thread.start()
    try:
        yield queue
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown()
        if errors:
            raise errors[0]


def _own_node() -> dict[str, str]:
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
