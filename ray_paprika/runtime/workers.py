"""Running a training loop on Ray Train's workers, fed by Ray Data."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray.train
import torch
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from ray_paprika.errors import UserError
from ray_paprika.runtime import session
from ray_paprika.runtime.capacity import Slots
from ray_paprika.runtime.parallel import ATTEMPTS
from ray_paprika.runtime.streaming import data_library
from ray_paprika.store import storage

REQUESTS_PER_DATASET = 2048
READ_AHEAD_BYTES = 1 << 30
READERS = 2
# Idle threads of NumPy and PyTorch would otherwise spin on the cores that the other one needs.
SLEEPING_THREADS = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}


def run_workers(loop: Callable[[torch.device], None], slots: Slots, folder: str) -> None:
    """Run `loop(device)` in a process group. After a crash it runs again and must resume by itself."""
    session.route_ray_logs()
    name = f"ray-train-{uuid.uuid4().hex[:8]}"  # under a used name, Ray Train would return the old result
    error_path = f"{folder}/{name}.error"

    def on_each_worker() -> None:
        session.enter_worker()
        torch.set_num_threads(slots.cpus)
        try:
            loop(get_device())
        except UserError as error:  # trying again would not help
            storage.write_bytes(error_path, str(error).encode())

    filesystem, inner = storage.locate(folder)
    TorchTrainer(
        on_each_worker,
        torch_config=LoopbackConfig() if session.is_private() else TorchConfig(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=slots.count, use_gpu=bool(slots.gpus), resources_per_worker={"CPU": slots.cpus}
        ),
        run_config=ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's class
            name,
            inner,
            filesystem,
            failure_config=ray.train.FailureConfig(max_failures=ATTEMPTS),
            worker_runtime_env={"env_vars": SLEEPING_THREADS},
        ),
    ).fit()
    if storage.exists(error_path):
        raise UserError(storage.read_text(error_path))


def ray_data_feed(load: Callable[[Any], pa.Table], requests: Iterable[Any]) -> Iterator[pa.Table]:
    """`map`, done ahead of need by Ray Data."""
    data, requests = data_library(), iter(requests)
    context = data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = data.ExecutionResources.for_limits(
        object_store_memory=READ_AHEAD_BYTES
    )
    context.target_max_block_size = None  # one block per request
    while chunk := list(itertools.islice(requests, REQUESTS_PER_DATASET)):
        numbers = data.from_items(list(range(len(chunk))), override_num_blocks=len(chunk))
        tables = numbers.map_batches(
            lambda batch, chunk=chunk: load(chunk[batch["item"][0].as_py()]),
            batch_size=None,
            batch_format="pyarrow",
            compute=data.TaskPoolStrategy(size=READERS),
            num_cpus=0,  # the workers may hold every core
        )
        yield from tables.iter_batches(batch_size=None, batch_format="pyarrow")


class _LoopbackBackend(Backend):
    """Workers on one machine meet through a file: torch's own rendezvous listens on every interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        meeting = f"file://{os.path.join(tempfile.gettempdir(), f'paprika-{uuid.uuid4().hex}')}"
        size = len(worker_group)
        ray.get([worker_group.execute_single_async(rank, _join, meeting, rank, size) for rank in range(size)])


def _join(meeting: str, rank: int, size: int) -> None:
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl" if ray.get_gpu_ids() else "gloo", meeting, rank=rank, world_size=size)


@dataclass
class LoopbackConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend
