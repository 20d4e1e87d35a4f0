"""The videos in a folder, kept as Arrow columns so that a million of them take little memory."""

import array
import hashlib
import itertools
import posixpath
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika.errors import UserError
from ray_paprika.readers import hdf5, naming
from ray_paprika.store import storage

BATCH = 10_000
COLUMNS = pa.schema(
    {"id": pa.string(), "name": pa.string(), "size": pa.int64(), "stamp": pa.string(), "times": pa.string()}
)


class VideoFile(NamedTuple):
    """The file that holds a video or its features."""

    id: str
    path: str
    size: int
    stamp: str  # changes when the file does
    times_path: str | None = None


class Files(Sequence[VideoFile]):
    """Rows of `COLUMNS`, whose names are paths inside `folder`."""

    def __init__(self, folder: str, table: pa.Table) -> None:
        self.folder, self.table = folder, table

    @property
    def ids(self) -> pa.ChunkedArray:
        return self.table["id"]

    def has_id_in(self, ids: Collection[str]) -> np.ndarray:
        return pc.is_in(self.ids, pa.array(list(ids), pa.string())).to_numpy()

    def where(self, kept: np.ndarray) -> "Files":
        return self if kept.all() else Files(self.folder, self.table.filter(kept))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        if isinstance(rows, range):  # a copy, since a pickled view would carry all rows
            return Files(self.folder, self.table.take(np.array(rows, np.int64)))
        return next(iter(Files(self.folder, self.table.slice(rows, 1))))

    def __iter__(self) -> Iterator[VideoFile]:
        for batch in self.table.select(COLUMNS.names).to_batches(BATCH):
            for video, name, size, stamp, times in zip(*batch.to_pydict().values(), strict=True):
                yield VideoFile(
                    video, f"{self.folder}/{name}", size, stamp, times and f"{self.folder}/{times}"
                )


def shuffle_key(name: str, seed: int = 0) -> bytes:
    """Sorting by this gives a random order that depends on the names alone."""
    return hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=8).digest()


def find_files(path: str, suffixes: tuple[str, ...]) -> Files:
    """The videos in a folder, or the one video at `path`, in a fixed random order."""
    files = _videos_inside(path, suffixes)
    if not files:
        folder, entries = _entries(path)
        files = as_files(folder, _rows(folder, entries, suffixes))
    if not files:
        raise UserError(
            f"{path} holds no {', '.join(suffixes[:4])} files. "
            "Use `features` for a folder of arrays and `video_folder` for a folder of videos."
        )
    order = np.fromiter((shuffle_key(file.id) for file in files), "S8", len(files)).argsort()
    files = Files(files.folder, files.table.take(order))
    repeated = pc.index(pc.equal(files.ids[1:], files.ids[:-1]), True).as_py()
    if repeated >= 0:
        first, second = sorted(files[repeated : repeated + 2])
        raise UserError(f"{first.path} and {second.path} are both video {first.id!r}. Keep one.")
    return files


def as_files(folder: str, rows: Iterable[tuple[Any, ...]]) -> Files:
    remaining, batches = iter(rows), []
    try:
        while batch := list(itertools.islice(remaining, BATCH)):
            batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=COLUMNS))
    except UnicodeEncodeError as error:
        raise UserError(f"The name {error.object!a} in {folder} is not Unicode. Rename that file.") from None
    return Files(folder, pa.Table.from_batches(batches, COLUMNS))


def _rows(
    folder: str, entries: Iterable[storage.Entry], suffixes: tuple[str, ...]
) -> Iterator[tuple[Any, ...]]:
    place: dict[str, int] = {}
    sizes, times = array.array("q"), array.array("q")
    for entry in entries:
        place[entry.name] = len(place)
        sizes.append(entry.size)
        times.append(entry.modified_ns)
    for video in naming.name_videos(place, suffixes, posixpath.basename(folder)):
        parts = [place[name] for name in (video.main, video.times) if name]
        stamp = "/".join(f"{sizes[part]}/{times[part]}" for part in parts)
        yield video.id, video.main, sizes[parts[0]], stamp, video.times


def _videos_inside(path: str, suffixes: tuple[str, ...]) -> Files | None:
    """The videos of an HDF5 file that holds many."""
    is_hdf5 = path.lower().endswith(hdf5.SUFFIXES) and path.lower().endswith(suffixes)
    if not is_hdf5 or not (entry := storage.describe(path)):
        return None
    try:
        sizes = hdf5.list_videos(path)
    except ValueError as error:
        raise UserError(f"{path}: {error}. Mend or replace it.") from None
    stamp = f"{entry.size}/{entry.modified_ns}"
    rows = ((naming.video_id_of(name), f"{name}.h5", size, stamp, None) for name, size in sizes.items())
    return as_files(path + hdf5.INSIDE, rows)


def _entries(path: str) -> tuple[str, Iterable[storage.Entry]]:
    if storage.is_folder(path):
        return path, storage.walk(path)
    folder, _, name = path.rpartition("/")
    names = [name, *naming.possible_sidecars(name)]
    entries = [entry for name in names if (entry := storage.describe(f"{folder}/{name}"))]
    if not entries:
        raise UserError(f"{path} does not exist. Check the path.")
    return folder, entries
