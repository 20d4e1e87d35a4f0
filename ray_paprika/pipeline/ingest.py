"""Feature files → Parquet shards in a pool. A video is read and checked once, and stays in its shard.

Beside each shard, `<key>.videos.parquet` has a row for each video that was meant for it.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika import console
from ray_paprika.errors import UserError, listing
from ray_paprika.pipeline.digests import identities, joint_digest
from ray_paprika.pipeline.extract import Extraction
from ray_paprika.readers import copies, scale, shards
from ray_paprika.readers.features import Video, read_video
from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config, VideoSource
from ray_paprika.store import storage
from ray_paprika.store.pool import Pool

INDEX = ".videos"
INDEX_COLUMNS = pa.schema(
    {
        "video_id": pa.string(),
        "digest": pa.string(),
        "problem": pa.string(),  # why it is unreadable; the columns below are then null
        "place": pa.int32(),  # among the videos of its shard
        "segments": pa.int32(),
        "seconds": pa.float64(),  # where the last segment ends
        "segment_seconds": pa.float64(),  # of the median segment
        "scale": pa.float64(),
        "encoder": pa.string(),
        "signature": pa.binary(4 * (1 + copies.SIGNATURE_SIZE)),
    }
)


@dataclass(frozen=True)
class Ingest:
    config: Config
    pool: Pool
    width: int
    source: VideoSource
    extraction: Extraction | None  # where the files are videos

    def stored(self, files: Files) -> tuple[list[str], pa.Table]:
        """The keys of the whole shards; and each file's row of their indexes, with `shard`, or else nulls."""
        whole = self.pool.whole(self.pool.keys())
        keys = sorted(key for key in whole if key + INDEX in whole)
        indexes = storage.map_files(storage.read_table, [self.pool.path(key + INDEX) for key in keys])
        shard = np.repeat(np.arange(len(keys), dtype=np.int32), [len(each) for each in indexes])
        index = pa.concat_tables([INDEX_COLUMNS.empty_table(), *indexes]).append_column(
            "shard", pa.array(shard)
        )
        del indexes
        rows = pc.index_in(
            identities(files.ids, files.table["digest"]), identities(index["video_id"], index["digest"])
        )
        # One column at a time, so as not to hold the whole twice.
        columns = dict(zip(index.column_names, index.columns, strict=True))
        del index
        return keys, pa.table({name: columns.pop(name).take(rows) for name in list(columns)})

    def add(self, name: str, files: Files) -> None:
        run_tasks(self.config, f"Reading {name} features", self._write_shard, list(self._into_shards(files)))

    def _into_shards(self, files: Files) -> Iterator[Files]:
        """Whole videos, about `corpus.shard_segments` to a shard, going by the sizes of their features."""
        sizes = self._feature_sizes(files)
        segment_sizes = []
        for file, size in zip(self._feature_files(files[:3]), sizes, strict=False):
            with contextlib.suppress(ValueError):
                segment_sizes.append(size / len(read_video(file, self.width, self.source).features))
        room = self.config.corpus.shard_segments * min(segment_sizes, default=4 * self.width)
        ends, start = np.cumsum(sizes), 0
        while start < len(files):
            stop = max(start, int(np.searchsorted(ends, ends[start] - sizes[start] + room))) + 1
            yield files[start:stop]
            start = stop

    def _feature_sizes(self, files: Files) -> np.ndarray:
        if not self.extraction:
            return files.table["size"].to_numpy()
        sizes = {entry.name: entry.size for entry in storage.walk(self.extraction.folder)}
        return np.array([sizes[f"{digest}.npz"] for digest in files.table["digest"].to_pylist()], np.int64)

    def _feature_files(self, files: Files) -> list[VideoFile]:
        if not self.extraction:
            return list(files)
        paths = map(self.extraction.path, files.table["digest"].to_pylist())
        return [file._replace(path=path) for file, path in zip(files, paths, strict=True)]

    def _read(self, file: VideoFile) -> Video | str:
        try:
            return read_video(file, self.width, self.source)
        except ValueError as error:
            if self.extraction and "truncated" in str(error):
                raise storage.damaged(file.path, error) from None
            return str(error)

    def _write_shard(self, files: Files) -> None:
        listed = self._feature_files(files)
        storage.read_ahead(path for file in listed for path in (file.path, file.times_path) if path)
        found = storage.map_on(listed[0].path, self._read, listed)
        videos: list[Video] = []
        index = files.table.select(["id", "digest"]).rename_columns(["video_id", "digest"]).to_pylist()
        for row, video in zip(index, found, strict=True):
            if isinstance(video, str):
                row["problem"] = video
                continue
            row |= {"place": len(videos), **describe(video)}
            videos.append(video)
        key = joint_digest(files)
        shards.write_videos(self.pool.path(key), videos, self.width)
        storage.write_table(self.pool.path(key + INDEX), pa.Table.from_pylist(index, INDEX_COLUMNS))


def describe(video: Video) -> dict[str, Any]:
    """What the index says about a readable video."""
    return describe_times(video.times) | {
        "scale": scale.scale_of(video.features),
        "encoder": video.encoder,
        "signature": copies.signature(video.features).tobytes(),
    }


def describe_times(times: np.ndarray) -> dict[str, Any]:
    starts, ends = times.T
    spans = np.sort(ends - starts)
    return {"segments": len(times), "seconds": times[-1, 1], "segment_seconds": spans[len(spans) // 2]}


def with_scale_problems(index: pa.Table) -> pa.Table:
    """The index, with a problem for each video that is far off the others' scale."""
    found = scale.off_scale(index["scale"].to_numpy())
    if not found:
        return index
    added = pa.array([found.get(row) for row in range(len(index))], pa.string())
    return index.drop_columns("problem").append_column("problem", pc.coalesce(index["problem"], added))


def report_unreadable(config: Config, problems: list[str], folder: str | None) -> None:
    """Stop, or with `corpus.skip_unreadable` warn, listing every file."""
    if not problems:
        return
    text = f"{len(problems):,} unreadable file(s):{listing(problems, 100 if folder else len(problems))}"
    if folder and len(problems) > 100:
        storage.write_bytes(f"{folder}/unreadable.txt", "\n".join(problems).encode())
        text += f"\nAll are listed in {folder}/unreadable.txt"
    if not config.corpus.skip_unreadable:
        raise UserError(f"{text}\nMend or remove them, or set corpus.skip_unreadable=true.")
    console.warn(f"skipping {text}")
