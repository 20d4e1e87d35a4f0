"""Arrays from .npy, .npz and pickle files, without running anything that a file holds."""

import io
import pickle
import tokenize
import zipfile
import zlib
from typing import Any

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.store import storage

# What NumPy, zipfile and pickle raise on damaged bytes.
DAMAGED = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, tokenize.TokenError)
ARRAY_BUILDERS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in ARRAY_BUILDERS:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are admitted")
        return super().find_class(module, name)


def load_arrays(path: str) -> dict[str, np.ndarray]:
    """The arrays of a file by name; a lone array has the name ''. Raises ValueError on a damaged file."""
    data = storage.read_bytes(path)
    if not data:
        raise ValueError("the file is empty")
    try:
        if path.lower().endswith((".pickle", ".pkl")):
            return {"": np.asarray(_ArrayUnpickler(io.BytesIO(data), encoding="latin1").load())}
        if not data.startswith((b"\x93NUMPY", b"PK")):
            raise ValueError("it was not written by numpy.save")
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except DAMAGED as error:
        raise ValueError(f"truncated or not an array file ({error})") from None


def main_array(arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    """The array called `name`, or the only one of numbers."""
    numeric = [key for key, array in arrays.items() if array.dtype.kind in "fiu" and array.ndim]
    if name not in numeric and len(numeric) != 1:
        raise ValueError(f"expected one array of numbers, or one named {name!r}; found {numeric or 'none'}")
    return arrays[name if name in numeric else numeric[0]]


def recorded_encoder(arrays: dict[str, np.ndarray]) -> str | None:
    return str(arrays["encoder"]) if "encoder" in arrays else None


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
