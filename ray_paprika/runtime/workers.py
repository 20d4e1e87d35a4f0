"""Running a training loop on Ray Train's workers, fed by Ray Data."""

import contextlib
import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ray.train
import torch
from ray.train.torch import TorchConfig, TorchTrainer, get_device
from ray.util.queue import Queue

from ray_paprika.runtime import session
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.cards import own_device
from ray_paprika.runtime.feeding import EachReadsItsOwn, Feed
from ray_paprika.runtime.loopback import LoopbackConfig
from ray_paprika.runtime.parallel import USERS_ERRORS
from ray_paprika.runtime.restarts import NoRoom, WorkersLost
from ray_paprika.store import storage

ABORT_SECONDS = 10
# Idle threads of NumPy and PyTorch would otherwise spin on the cores that the other one needs.
SLEEPING_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}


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
    backend = "gloo" if slots.count == 1 else None  # one worker exchanges nothing, so it is spared NCCL
    with _relayed(on_report) as queue:
        trainer = _Trainer(
            lambda: _on_each_worker(loop, slots.cpus, queue),
            torch_config=LoopbackConfig() if session.is_private() else TorchConfig(backend),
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
            datasets=feed.datasets() if feed else None,
            dataset_config=EachReadsItsOwn(feed) if feed else None,
        )
        _fit(trainer)


class _Trainer(TorchTrainer):
    controller: Any = None

    def _register_sigint_handler(self, controller: Any) -> None:
        """Ray Train's own would end the program without a word, and stay in force after the training."""
        self.controller = controller


def _fit(trainer: _Trainer) -> None:
    try:
        trainer.fit()
    except (ray.train.TrainingFailedError, ray.exceptions.RayActorError) as error:
        if "worker group startup timed out" in str(error):
            raise NoRoom from None
        raise WorkersLost(str(error)) from None
    except KeyboardInterrupt:
        if trainer.controller:
            ray.wait([trainer.controller.abort.remote()], timeout=ABORT_SECONDS)  # a kill would free no CPU
        raise


def report(metrics: dict[str, Any], checkpoint: bytes | None = None, path: str = "") -> None:
    """Inside a worker. `path` is the checkpoint's `folder/file` in the run's own folder."""
    name, file = os.path.split(path)
    with tempfile.TemporaryDirectory() as draft:
        if checkpoint:
            Path(draft, file).write_bytes(checkpoint)
        saved = ray.train.Checkpoint.from_directory(draft) if checkpoint else None
        ray.train.report(metrics, checkpoint=saved, checkpoint_dir_name=name or None)


def _on_each_worker(loop: Callable[[torch.device], None], threads: int, queue: Queue) -> None:
    session.enter_worker()
    torch.set_num_threads(threads)
    try:
        loop(get_device() if own_device() == "cuda" else torch.device("cpu"))
    except USERS_ERRORS as error:  # trying again would not help
        queue.put(error)
        raise  # else the other workers would wait for this one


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
