"""A process group for Ray Train that opens no port to the network."""

import os
import tempfile
import uuid
from dataclasses import dataclass
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig


class _LoopbackBackend(Backend):
    """Workers on one machine meet through a file: torch's own rendezvous listens on every interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        meeting = f"file://{os.path.join(tempfile.gettempdir(), f'paprika-{uuid.uuid4().hex}')}"
        size = len(worker_group)
        ray.get([worker_group.execute_single_async(rank, _join, meeting, rank, size) for rank in range(size)])


def _join(meeting: str, rank: int, size: int) -> None:
    os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    backend = "nccl" if size > 1 and ray.get_gpu_ids() else "gloo"
    dist.init_process_group(backend, meeting, rank=rank, world_size=size)


@dataclass
class LoopbackConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend
