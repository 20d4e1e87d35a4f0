"""The index that a run would make of its videos, without storing anything and without Ray."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ray_paprika import console
from ray_paprika.pipeline import ingest
from ray_paprika.pipeline.digests import file_digest
from ray_paprika.pipeline.sources import Selection, refuse_empty_corpus
from ray_paprika.readers import copies, scale, shards
from ray_paprika.readers.features import read_video
from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.readers.video import read_times
from ray_paprika.settings.schema import VideoSource

READERS, BATCH = 8, 1000


@dataclass(frozen=True)
class Inspected:
    source: VideoSource
    files: Files  # the readable ones
    index: pa.Table  # a row of `ingest.INDEX_COLUMNS` for each
    problems: list[str]

    def where(self, kept: np.ndarray) -> "Inspected":
        return replace(self, files=self.files.where(kept), index=self.index.filter(kept))

    @property
    def segments(self) -> int:
        return pc.sum(self.index["segments"]).as_py() or 0

    @property
    def scale(self) -> float:
        """0 for video files, which are not encoded yet."""
        return scale.usual_scale(self.index["scale"].to_numpy())

    @property
    def encoders(self) -> dict[str, str]:
        """Each recorded encoder, with one file that records it."""
        column = self.index["encoder"]
        names = pc.unique(column).drop_null().to_pylist()
        return {name: self.files[pc.index(column, name).as_py()].path for name in names}


def inspect(selection: Selection, width: int) -> Inspected:
    files, batches = selection.files, []
    describe = functools.partial(_describe, selection.source, width)
    with (
        ThreadPoolExecutor(READERS) as pool,
        console.progress(f"Checking {selection.name}", len(files)) as update,
    ):
        for start in range(0, len(files), BATCH):
            rows = list(pool.map(describe, files[start : start + BATCH]))
            batches.append(pa.Table.from_pylist(rows, ingest.INDEX_COLUMNS))
            update(start + len(rows))
    index = ingest.with_scale_problems(pa.concat_tables(batches))
    readable = index["problem"].is_null().to_numpy()
    unreadable = zip(files.where(~readable), index["problem"].drop_null().to_pylist(), strict=True)
    problems = [f"{file.path}: {problem}" for file, problem in unreadable]
    return Inspected(selection.source, files, index, problems).where(readable)


def _describe(source: VideoSource, width: int, file: VideoFile) -> dict[str, Any]:
    try:
        if source.video_folder:
            about = ingest.describe_times(read_times(file.path, source.segment_seconds))
        else:
            about = ingest.describe(read_video(file, width, source))
    except ValueError as error:
        about = {"problem": str(error)}
    return {"video_id": file.id, **about}


def without_copies(corpus: Inspected, originals: Inspected) -> Inspected:
    """The corpus without the videos whose file or features equal those of one of the originals."""
    copied = np.zeros(len(corpus.files), bool)
    if corpus.source.features and originals.source.features and originals.files:
        signatures = (shards.from_vector_column(each.index["signature"]) for each in (corpus, originals))
        copied = copies.are_copies(*signatures)
    sizes = (each.files.table["size"].to_numpy() for each in (corpus, originals))
    candidates = np.isin(*sizes) & ~copied
    if candidates.any() and not _read_alike(corpus.source, originals.source):
        digests = set(map(file_digest, originals.files))
        copied[candidates] = [file_digest(file) in digests for file in corpus.files.where(candidates)]
    refuse_empty_corpus(int((~copied).sum()))
    return corpus.where(~copied)


def _read_alike(one: VideoSource, other: VideoSource) -> bool:
    """Whether equal files have had equal signatures."""
    return bool(one.features and other.features) and not (one.row_seconds or other.row_seconds)
