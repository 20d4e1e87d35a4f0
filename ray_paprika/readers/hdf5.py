"""HDF5 files, which hold one video's arrays, or a dataset or group for each of many videos.

A video inside a file has the path `<file>#/<its name>.h5`.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ray_paprika import limits
from ray_paprika.store import buckets, storage

SUFFIXES = (".h5", ".hdf5")
INSIDE = "#"
MEMBER = re.compile(r"(.*\.(?:h5|hdf5))#/([^/]+)\.h5", re.IGNORECASE | re.DOTALL)
ARRAYS_OF_ONE_VIDEO = 32  # at most
NOT_VIDEOS = {"times", "timestamps", "timestamps_ms", "encoder", "fps"}


def list_videos(path: str) -> dict[str, int]:
    """The size in bytes of each video in a file of many; nothing if the file is one video's."""
    with _open(path) as (file, _):
        names = [name for name in _own_names(file) if name not in NOT_VIDEOS]
        if len(names) < 2 or "features" in names:
            return {}
        return {name: sum(map(_bytes, _datasets(file[name]).values())) for name in names}


def read_arrays(path: str) -> dict[str, np.ndarray]:
    """Those of a file, or of one video inside it. Raises ValueError on a damaged file."""
    member = MEMBER.fullmatch(path)
    with _open(member[1] if member else path) as (file, size):
        datasets = _datasets(file[member[2]] if member else file)
        if any(dataset.external or dataset.is_virtual for dataset in datasets.values()):
            raise ValueError("it points to data in other files; save the array itself")
        limits.refuse_inflation(sum(map(_bytes, datasets.values())), size)
        if not member and len(datasets) > ARRAYS_OF_ONE_VIDEO:
            raise ValueError("it seems to hold many videos; give this file itself as `features`")
        return {name: np.asarray(dataset[()]) for name, dataset in datasets.items()}


def telling_bytes(path: str) -> Iterator[bytes]:
    """What to hash of a video inside a file."""
    try:
        for name, array in read_arrays(path).items():
            yield repr((name, array.shape, array.dtype.str)).encode()
            yield repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    except ValueError as error:
        yield str(error).encode()  # reading its features will report it


@contextlib.contextmanager
def _open(path: str) -> Iterator[tuple[Any, int]]:
    import h5py

    with storage.open_file(path) as stream:
        try:
            with h5py.File(stream) as file:
                yield file, stream.size()
        except buckets.BucketError:
            raise
        except (OSError, KeyError, RuntimeError, OverflowError) as error:
            raise ValueError(f"truncated or not an HDF5 file ({error})") from None


def _own_names(group: Any) -> list[str]:
    """Links are left out, since they can lead into other files."""
    import h5py

    return [name for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)]


def _datasets(node: Any) -> dict[str, Any]:
    import h5py

    if isinstance(node, h5py.Dataset):
        return {"": node}
    names: list[str] = []
    node.visit(names.append)  # follows no links
    return {name: node[name] for name in names if isinstance(node[name], h5py.Dataset)}


def _bytes(dataset: Any) -> int:
    """A chunk is unpacked whole, however little of it is used."""
    numbers = max(math.prod(dataset.shape or ()), math.prod(dataset.chunks or ()))
    return int(numbers * dataset.dtype.itemsize)
