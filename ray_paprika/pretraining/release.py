"""Checkpoints of the authors' release."""

import argparse
import io
import pickle
from typing import Any

import torch
from torch import Tensor

from ray_paprika.errors import UserError
from ray_paprika.store import storage

RELEASE_KEYS = ["adapter.0.bias", "adapter.0.weight", "adapter.2.bias", "adapter.2.weight"]


def release_weights(path: str) -> dict[str, Tensor]:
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
