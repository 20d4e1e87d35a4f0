"""The adapter: what pretraining keeps."""

import argparse
import io
import os
import pickle
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pretraining.context import CausalContext
from ray_paprika.readers.features import segment_features
from ray_paprika.settings.base import resolve_path
from ray_paprika.store import storage

WEIGHTS, DESCRIPTION = "adapter.safetensors", "adapter.json"
RELEASE_KEYS = ["adapter.0.bias", "adapter.0.weight", "adapter.2.bias", "adapter.2.weight"]


class Adapter(nn.Module):
    """Maps one video's (segments, width) features, in time order, to new ones of the same shape.

    `paper` is a bottleneck MLP. `residual` adds that MLP to its input and starts as the identity.
    `context` is `residual` on top of a summary of what the video has shown so far.
    """

    mean: Tensor
    spread: Tensor

    def __init__(self, kind: str, width: int, bottleneck: int, article_sizes: Sequence[int] = ()) -> None:
        super().__init__()
        self.kind, self.width = kind, width
        self.description: dict[str, Any] = {
            "kind": kind,
            "width": width,
            "bottleneck": bottleneck,
            "article_sizes": list(article_sizes),
        }
        self.context = CausalContext(width, article_sizes) if kind == "context" else nn.Identity()
        last = nn.Linear(bottleneck, width)
        self.adapter = nn.Sequential(nn.Linear(width, bottleneck), nn.ReLU(), last)
        if kind != "paper":
            nn.init.zeros_(last.weight)
            nn.init.zeros_(last.bias)
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("spread", torch.ones(width))

    @classmethod
    def fitted(cls, kind: str, knowledge: Knowledge, videos: Sequence[np.ndarray]) -> Self:
        """An untrained adapter whose statistics come from a sample of the corpus."""
        sizes = np.diff(knowledge.article_bounds).tolist() if kind == "context" else []
        adapter = cls(kind, knowledge.embeddings.shape[1], bottleneck=1, article_sizes=sizes)
        if isinstance(adapter.context, CausalContext):
            adapter.context.fit(knowledge.embeddings, videos)
        if kind != "paper":
            rows = np.concatenate([adapter.encode(video) for video in videos])
            adapter.mean.copy_(torch.from_numpy(rows.mean(0)))
            adapter.spread.copy_(torch.from_numpy(spread_of(rows)))
        return adapter

    def forward(self, features: Tensor) -> Tensor:
        return self.refine(self.context(features))

    def refine(self, rows: Tensor) -> Tensor:
        """The trained part. It reads one row at a time, so training can shuffle rows."""
        if self.kind == "paper":
            return self.adapter(rows)
        return rows + self.spread * self.adapter(self.standardize(rows))

    def standardize(self, rows: Tensor) -> Tensor:
        return rows if self.kind == "paper" else (rows - self.mean) / self.spread

    @torch.no_grad()
    def encode(self, features: np.ndarray) -> np.ndarray:
        """Encode one video, given as (segments, width) or (segments, clips, width) of any float type."""
        try:
            rows = segment_features(np.asarray(features), self.width)
        except ValueError as error:
            raise UserError(f"Cannot encode these features: {error}.") from None
        return self(torch.tensor(rows, device=next(self.parameters()).device)).cpu().numpy()

    def save(self, folder: str) -> None:
        storage.write_bytes(f"{folder}/{WEIGHTS}", safetensors.torch.save(self.state_dict()))
        storage.write_json(f"{folder}/{DESCRIPTION}", self.description)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From an adapter's folder, or from a checkpoint file of the authors' release."""
        path = resolve_path(path)
        if storage.is_folder(path):
            adapter = cls(**storage.read_json(f"{path}/{DESCRIPTION}"))
            weights = safetensors.torch.load(storage.read_bytes(f"{path}/{WEIGHTS}"))
        else:
            weights = _release_weights(path)
            adapter = cls("paper", weights["adapter.0.weight"].shape[-1], len(weights["adapter.0.weight"]))
        try:
            adapter.load_state_dict(weights)
        except RuntimeError as error:
            raise UserError(f"{path} does not hold an adapter: {error}") from None
        return adapter.eval()


def spread_of(rows: np.ndarray) -> np.ndarray:
    """The standard deviation of each dimension, or 1 where it is constant."""
    spread = rows.std(0)
    return np.where(spread > 1e-4 * spread.mean(), spread, np.float32(1))


def _release_weights(path: str) -> dict[str, Tensor]:
    try:
        with torch.serialization.safe_globals([argparse.Namespace]):
            saved: Any = torch.load(io.BytesIO(storage.read_bytes(path)), "cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, ValueError, IndexError, KeyError):
        raise UserError(
            f"{path} is damaged, or holds more than tensors and plain values, so it was not loaded. "
            "Give an adapter's folder or a checkpoint of the Paprika release."
        ) from None
    state = saved.get("state_dict", saved) if isinstance(saved, dict) else {}
    weights = {str(key).removeprefix("module."): value for key, value in state.items()}
    # The release saves its answer heads beside the adapter.
    found = sorted(
        key for key, value in weights.items() if key.startswith("adapter.") and torch.is_tensor(value)
    )
    if found != RELEASE_KEYS:
        raise UserError(f"{path} must have the keys {RELEASE_KEYS}, but has {found or list(weights)[:8]}.")
    return {key: weights[key] for key in found}
