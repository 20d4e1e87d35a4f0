"""What a trained adapter believes about a video, as NumPy arrays."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ray_paprika.hardware import one_torch_thread
from ray_paprika.pretraining.adapters.belief_heads import Reading
from ray_paprika.pretraining.adapters.memory import Memory, State

if TYPE_CHECKING:
    from ray_paprika.pretraining.adapters.beliefs import BeliefAdapter

CHUNK = 512  # segments


class Trained(NamedTuple):
    adapter: "BeliefAdapter"

    @one_torch_thread()
    @torch.no_grad()
    def articles(self, features: np.ndarray) -> np.ndarray:
        """The chance of each article at the video's end."""
        readings, _ = self._read(features, None)
        last = Reading(*(field[-1:] for field in readings[-1]))
        return self.adapter.beliefs(last).articles[0].numpy()

    @one_torch_thread()
    @torch.no_grad()
    def steps(
        self, features: np.ndarray, steps: range, state: State | None = None
    ) -> tuple[np.ndarray, State | None]:
        """The (segments, steps) chances within an article, from the past alone; and the state after."""
        readings, state = self._read(features, state)
        ids = torch.arange(steps.start, steps.stop)
        now = [self.adapter.step_logits(reading, ids)[:, 0].softmax(1) for reading in readings]
        return torch.cat(now).numpy(), state

    def _read(self, features: np.ndarray, state: State | None) -> tuple[list[Reading], State | None]:
        readings = []
        for chunk in torch.tensor(features).split(CHUNK):
            memory = Memory.following(state, chunk)
            readings.append(self.adapter.read(chunk, memory))
            state = memory.state
        return readings, state
