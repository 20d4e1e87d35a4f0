"""The arrays in NumPy, PyTorch, HDF5 and pickle files.

Nothing that a file holds is run, and no memory is taken on a header's word alone.
"""

import io
import math
import pickle
import threading
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from ray_paprika import limits
from ray_paprika.readers import hdf5
from ray_paprika.store import storage

Arrays = dict[str, np.ndarray]

# What NumPy, zipfile, pickle and PyTorch raise on damaged bytes.
DAMAGED = (
    *(EOFError, RuntimeError, SyntaxError, TypeError),
    *(zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, tokenize.TokenError),
)
NAMED = {"features", "embeddings", "encoder", "times", "timestamps", "timestamps_ms"}  # even as plain lists
TORCH_LOCK = threading.Lock()  # what torch.load admits is global
ARRAY_BUILDERS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),
}


def load_arrays(path: str) -> Arrays:
    """The arrays of a file by name; a lone array has the name ''. Raises ValueError on a damaged file."""
    if path.lower().endswith(hdf5.SUFFIXES):
        return hdf5.read_arrays(path)
    data = storage.read_bytes(path)
    if not data:
        raise ValueError("the file is empty")
    readers = {"pt": _torch, "pth": _torch, "pickle": _pickle, "pkl": _pickle}
    read = readers.get(path.rpartition(".")[2].lower(), _numpy)
    try:
        return read(data)
    except DAMAGED as error:
        raise ValueError(f"truncated or not an array file ({error})") from None


def refuse_zip_inflation(data: bytes) -> None:
    if data.startswith(b"PK"):
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        limits.refuse_inflation(sum(member.file_size for member in members), len(data))


def _numpy(data: bytes) -> Arrays:
    if data.startswith(b"\x93NUMPY"):
        return {"": _npy(io.BytesIO(data), len(data))}
    if not data.startswith(b"PK"):
        raise ValueError("not an array file: it was not written by numpy.save")
    refuse_zip_inflation(data)
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    return {member.filename[:-4]: _npy(archive.open(member), member.file_size) for member in members}


def _npy(stream: IO[bytes], size: int) -> np.ndarray:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, by_column, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, such as a dict or rows of unequal length, not one array")
    needed = math.prod(shape) * dtype.itemsize
    if not 0 <= needed <= size - stream.tell():
        raise ValueError(f"truncated: shape {shape} needs {needed:,} bytes, but there are {size:,}")
    flat = np.empty(math.prod(shape), dtype)
    if needed and stream.readinto(flat.view(np.uint8)) != needed:  # type: ignore[attr-defined]
        raise EOFError("the array ends early")
    return flat.reshape(shape, order="F" if by_column else "C")


def _torch(data: bytes) -> Arrays:
    import torch

    if not data.startswith(b"PK"):
        raise ValueError(
            "it was not written by torch.save, or has the format of before PyTorch 1.6, which cannot be read "
            "safely; if you trust it, load it with weights_only=False and save it again"
        )
    refuse_zip_inflation(data)
    number_types = [type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["Float"]]
    numpy_arrays: list[Any] = [np.ndarray, np.dtype, np.empty(0).__reduce__()[0], *number_types]
    try:
        with (
            TORCH_LOCK,
            torch.serialization.safe_globals(numpy_arrays),
            warnings.catch_warnings(action="ignore"),
        ):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise ValueError(
            "it is damaged or holds more than tensors; save one tensor with torch.save"
        ) from None
    except Exception as error:  # damaged bytes raise errors of any kind in torch
        raise ValueError(f"truncated or not written by torch.save ({error})") from None
    return _by_name(saved, len(data))


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in ARRAY_BUILDERS:
            raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are admitted")
        return super().find_class(module, name)


def _pickle(data: bytes) -> Arrays:
    try:
        return _by_name(_ArrayUnpickler(io.BytesIO(data), encoding="latin1").load(), len(data))
    except MemoryError:
        raise ValueError("it claims to hold more than fits in memory") from None


def _by_name(saved: Any, file_bytes: int) -> Arrays:
    values = {"": saved}
    if isinstance(saved, Mapping):
        values = {name: value for name, value in saved.items() if name in NAMED or _holds_arrays(value)}
    # A few stored numbers can stand for any number of them, through strides or repeated references.
    limits.refuse_inflation(sum(4 * _count(value) for value in values.values()), file_bytes)
    return {str(name): as_array(value) for name, value in values.items()}


def _holds_arrays(value: Any) -> bool:
    first = value[0] if isinstance(value, list | tuple) and value else value
    return hasattr(first, "shape")


def _count(value: Any, depth: int = 0) -> int:
    if isinstance(value, list | tuple) and value:
        if depth > 4:
            raise ValueError("its lists are nested too deeply to be an array")
        return len(value) * _count(value[0], depth + 1)
    return math.prod(getattr(value, "shape", ()))


def as_array(value: Any) -> np.ndarray:
    """From an array, a tensor of any float type on any device, or a list of either."""
    if isinstance(value, list | tuple) and _holds_arrays(value):
        if len({getattr(item, "shape", None) for item in value}) > 1:
            raise ValueError("it is a list of arrays of unequal shapes, not one array")
        return np.stack([as_array(item) for item in value])
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        return np.asarray(value.float() if value.is_floating_point() and value.itemsize < 4 else value)
    return np.asarray(value)
