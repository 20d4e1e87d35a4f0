"""Picking the wanted array out of a file's arrays."""

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.readers.array_files import load_arrays

TIME_ARRAYS = {"times": 1.0, "timestamps": 1.0, "timestamps_ms": 0.001}  # name → seconds per unit


def main_array(arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    """The array called `name`, or the only one of numbers."""
    numeric = [key for key, array in arrays.items() if array.dtype.kind in "fiu" and array.ndim]
    if name in numeric:
        return arrays[name]
    others = [key for key in numeric if key not in TIME_ARRAYS]
    if not others:
        raise ValueError("it holds no array of numbers")
    if len(others) > 1:
        raise ValueError(
            f"it holds {len(others):,} arrays, such as {' and '.join(others[:2])}: "
            f"name the right one {name!r}; or if each is a video's, save each in a file of its own, "
            "or give one .h5 file of them all as `features`"
        )
    return arrays[others[0]]


def recorded_encoder(arrays: dict[str, np.ndarray]) -> str | None:
    return str(arrays["encoder"].astype(str)) if "encoder" in arrays else None


def read_step_vectors(path: str, steps: int) -> tuple[np.ndarray, str | None]:
    """One finite row per step, and the encoder that the file records."""
    try:
        arrays = load_arrays(path)
        vectors = main_array(arrays, "embeddings").astype(np.float32)
    except ValueError as error:
        raise UserError(f"{path}: {error}. Save a (steps, width) array with numpy.save.") from None
    if vectors.ndim != 2 or len(vectors) != steps:
        raise UserError(
            f"{path} has shape {vectors.shape}, but the articles have {steps:,} steps. "
            "It needs one row per step, in the articles' order."
        )
    if not np.isfinite(vectors).all():
        raise UserError(f"{path} holds NaN or infinite values. Embed the steps again.")
    return vectors, recorded_encoder(arrays)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12))
