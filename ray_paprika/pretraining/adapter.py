"""The adapter: what pretraining keeps. The kinds are in `adapters/`."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.labels.objectives import Target
from ray_paprika.plugins import load_named
from ray_paprika.pretraining.adapters import ADAPTERS
from ray_paprika.pretraining.answer_heads import AnswerHeads
from ray_paprika.pretraining.batches import Arrange
from ray_paprika.pretraining.release import release_weights
from ray_paprika.readers.features import features_of
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.schema import Pretrain
from ray_paprika.store import storage

WEIGHTS, DESCRIPTION = "adapter.safetensors", "adapter.json"


class Adapter(nn.Module):
    """Maps one video's (segments, width) features, in time order, to new ones of the same shape.

    A subclass needs only `forward`, which must read no later segment. What its constructor passes on to
    this one is saved as JSON, and given back to it on loading.
    """

    reads_the_past: ClassVar[bool] = True  # if not, training shuffles single segments
    replayable: ClassVar[bool] = False  # whether a GPU may replay its training step: see captured.py

    def __init__(self, kind: str, width: int, **shape: Any) -> None:
        super().__init__()
        self.kind, self.width = kind, width
        self.description: dict[str, Any] = {"kind": kind, "width": width, **shape}

    @classmethod
    def create(cls, settings: Pretrain, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        """An untrained adapter. Any statistics come from `videos`, a sample of the corpus."""
        return cls(settings.adapter, knowledge.embeddings.shape[1])

    def for_articles(self, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        """This adapter, ready to go on training with these articles and a corpus like `videos`."""
        return self

    def untrained(self) -> Self:
        """The same adapter with its statistics, but with new weights."""
        fresh = type(self)(**self.description)
        fresh.load_state_dict(dict(self.named_buffers()), strict=False)
        return fresh

    @classmethod
    def arrangement(cls, targets: Sequence[Target], knowledge: Knowledge) -> Arrange | None:
        """What the readers do to each batch for the sake of `heads`."""
        return None

    def heads(self, targets: Sequence[Target], settings: Pretrain, knowledge: Knowledge) -> nn.Module:
        """What training adds: a module that takes this adapter and a batch, and gives each target's loss."""
        return AnswerHeads(self.width, targets, settings)

    def for_heads(self, features: Tensor, positions: Tensor) -> Tensor:
        """What `AnswerHeads` read, for videos laid end to end. Each starts at position 0."""
        starts = (positions == 0).nonzero()[1:, 0].tolist()
        return torch.cat([self(video) for video in features.tensor_split(starts)])

    def advance(self, features: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The next segments of a stream, and the state for those after. This default keeps all the past."""
        if not self.reads_the_past:
            return self(features), None
        video = features if state is None else torch.cat([state, features])
        return self(video)[-len(features) :], video

    def stream(self) -> "Stream":
        return Stream(self)

    def encode(self, features: Any) -> np.ndarray:
        """Encode one video: a feature file's path, or an array of (segments, width) of any float type."""
        return self.stream().encode(features)

    def save(self, folder: str) -> None:
        storage.write_bytes(f"{folder}/{WEIGHTS}", safetensors.torch.save(self.state_dict()))
        storage.write_json(f"{folder}/{DESCRIPTION}", self.description)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Adapter":
        """From an adapter's folder, or from a checkpoint file of the authors' release."""
        path = resolve_path(path)
        try:
            if storage.is_folder(path):
                description = storage.read_json(f"{path}/{DESCRIPTION}")
                weights = safetensors.torch.load(storage.read_bytes(f"{path}/{WEIGHTS}"))
            else:
                weights = release_weights(path)
                bottleneck, width = weights["adapter.0.weight"].shape
                description = {"kind": "paper", "width": width, "bottleneck": bottleneck}
            adapter = adapter_class(description["kind"])(**description)
            adapter.load_state_dict(weights)
        except (RuntimeError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(
                f"{path} does not hold an adapter: {error}. Give the `model` folder that a run printed."
            ) from None
        return adapter.eval()


class Stream:
    """Encodes one video chunk by chunk, to the same values as all at once."""

    def __init__(self, adapter: Adapter) -> None:
        self.adapter, self.state = adapter, None

    @torch.no_grad()
    def encode(self, features: Any) -> np.ndarray:
        rows = torch.tensor(features_of(features, self.adapter.width))
        device = next(self.adapter.parameters()).device
        encoded, self.state = self.adapter.advance(rows.to(device), self.state)
        return encoded.cpu().numpy()


def adapter_class(kind: str) -> type[Adapter]:
    found = load_named(ADAPTERS.get(kind, kind), "adapter", ADAPTERS)
    if not (isinstance(found, type) and issubclass(found, Adapter)):
        raise UserError(f"The adapter {kind} must be a subclass of ray_paprika.Adapter.")
    return found


def spread_of(rows: np.ndarray) -> np.ndarray:
    """The standard deviation of each dimension, or 1 where it is constant."""
    spread = rows.std(0)
    return np.where(spread > 1e-4 * spread.mean(), spread, np.float32(1))
