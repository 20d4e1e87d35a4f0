"""Segments in Parquet: whole videos, one row per segment, in time order."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika.readers.features import Video
from ray_paprika.store import storage


def write_videos(path: str, videos: Sequence[Video], width: int) -> None:
    lengths = np.array([len(video.features) for video in videos], np.int64)
    times = np.concatenate([np.empty((0, 2)), *(video.times for video in videos)])
    features = np.concatenate([np.empty((0, width), np.float32), *(video.features for video in videos)])
    owner = np.repeat(np.arange(len(videos)), lengths)
    table = {
        "video_id": pa.array([video.id for video in videos], pa.string()).take(owner),
        "segment": (np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]).astype(np.int32),
        "start": times[:, 0],
        "end": times[:, 1],
        "features": to_vector_column(features),
    }
    write_vectors(path, pa.table(table))


def write_vectors(path: str, table: pa.Table) -> None:
    # Floats barely compress, and trying costs as much as matching them.
    plain = [name for name in table.column_names if name != "features"]
    storage.write_table(
        path, table, compression="none", use_dictionary=plain, write_statistics=False, write_batch_size=256
    )


def videos_of(table: pa.Table) -> Iterator[Video]:
    features = from_vector_column(table["features"])
    return (Video(name, features[rows], times) for name, rows, times in video_rows(table))


def video_rows(table: pa.Table) -> Iterator[tuple[str, slice, np.ndarray]]:
    """Each video's id, rows and times."""
    times = np.stack([table["start"].to_numpy(), table["end"].to_numpy()], 1)
    starts = np.flatnonzero(table["segment"].to_numpy() == 0).tolist()
    for first, last in itertools.pairwise([*starts, len(table)]):
        yield table["video_id"][first].as_py(), slice(first, last), times[first:last]


def to_vector_column(vectors: np.ndarray) -> pa.Array:
    """Rows of float32 as fixed-size bytes, which Parquet copies instead of decoding float by float."""
    buffer = pa.py_buffer(np.ascontiguousarray(vectors, np.float32))
    return pa.Array.from_buffers(pa.binary(4 * vectors.shape[1]), len(vectors), [None, buffer])


def from_vector_column(column: pa.ChunkedArray) -> np.ndarray:
    array, width = _one_chunk(column), column.type.byte_width // 4
    floats = np.frombuffer(
        array.buffers()[1] or b"", np.float32, len(array) * width, array.offset * width * 4
    )
    return floats.reshape(-1, width)


def to_list_column(rows: np.ndarray, values: np.ndarray, count: int) -> pa.Array:
    """`count` lists, from values with their ascending row numbers."""
    offsets = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=count), out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, values)


def from_list_column(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The row number of each value, and the values."""
    array = _one_chunk(column)
    return pc.list_parent_indices(array).to_numpy(), array.flatten().to_numpy()


def _one_chunk(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def lengths_of(index: pa.Table) -> dict[str, float]:
    """Each video's length in seconds, from a table with a row for each video."""
    return dict(zip(index["video_id"].to_pylist(), index["seconds"].to_pylist(), strict=True))
