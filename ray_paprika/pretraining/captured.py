"""Replaying work on a GPU as one CUDA graph. A small model's step is otherwise spent launching kernels."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ray_paprika.pretraining.batches import Arrays

HEADROOM = 1.1  # spares most further captures
WARM_UPS = 2


class Staging:
    """Pinned memory, from which the card copies while the host goes on."""

    def __init__(self, inputs: dict[str, Tensor]) -> None:
        self.inputs = inputs
        self.pinned = {
            name: torch.empty_like(each, device="cpu").pin_memory() for name, each in inputs.items()
        }
        self.views = {name: tensor.numpy() for name, tensor in self.pinned.items()}
        self.sent = torch.cuda.Event()

    def send(self, arrays: Arrays) -> None:
        self.sent.synchronize()
        for name, array in arrays.items():
            self.views[name][: len(array)] = array
            self.views[name][len(array) :] = 0
            self.inputs[name].copy_(self.pinned[name], non_blocking=True)
        self.sent.record()


class Captured:
    """Calls `work` on arrays that are padded with zeros to the most rows seen so far.

    Such padding must not change the result, and `work` must not look at any value on the host. What it
    returns or leaves behind, such as gradients, is overwritten by the next call.
    """

    def __init__(self, work: Callable[[dict[str, Tensor]], Tensor], device: torch.device) -> None:
        self.work, self.device = work, device
        self.room: dict[str, int] = {}
        self.stream = torch.cuda.Stream(device)

    def __call__(self, arrays: Arrays) -> Tensor:
        if any(len(array) > self.room.get(name, -1) for name, array in arrays.items()):
            self._capture(arrays)
        self.stagings.reverse()  # one is filled while the card reads the other
        self.stagings[0].send(arrays)
        self.graph.replay()
        return self.result

    def _capture(self, arrays: Arrays) -> None:
        torch.cuda.synchronize(self.device)
        inputs = {name: self._buffer(name, array) for name, array in arrays.items()}
        self.stagings = [Staging(inputs), Staging(inputs)]
        self.stagings[0].send(arrays)
        self.graph = torch.cuda.CUDAGraph()
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.random.fork_rng([self.device]), torch.cuda.stream(self.stream):
            for _ in range(WARM_UPS):
                self.work(inputs)
        # NCCL's watchdog thread may call CUDA meanwhile.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.result = self.work(inputs)

    def _buffer(self, name: str, array: np.ndarray) -> Tensor:
        self.room[name] = max(self.room.get(name, 1), math.ceil(HEADROOM * len(array)))
        return torch.tensor(np.zeros((self.room[name], *array.shape[1:]), array.dtype), device=self.device)
