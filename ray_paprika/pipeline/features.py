"""The videos of the corpus or of a benchmark, as places in a pool of feature shards.

Only new and changed videos are read. Those that were dropped or are held out stay in their shards, unused.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.pipeline.extract import Extraction
from ray_paprika.pipeline.ingest import INDEX, Ingest, report_unreadable, with_scale_problems
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.sources import Selection, refuse_empty_corpus
from ray_paprika.readers import copies, scale, shards
from ray_paprika.readers.features import Video, reading_settings, require_one_encoder
from ray_paprika.readers.listing import Files
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.locks import exclusive
from ray_paprika.store.pool import Pool
from ray_paprika.store.stage import Stage


class Part(NamedTuple):
    """The videos that a stage uses of one shard."""

    key: str  # of the shard, among all pools
    path: str
    places: np.ndarray  # of the videos among the shard's, ascending
    numbers: np.ndarray  # of the videos among the stage's
    lengths: np.ndarray

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.key, self.places.tolist()])

    def select(self, table: pa.Table) -> pa.Table:
        """The part's rows of a table that has a row for each segment of the shard."""
        if len(table) == self.lengths.sum():
            return table
        place_of_row = np.cumsum(table["segment"].to_numpy() == 0) - 1
        return table.filter(np.isin(place_of_row, self.places))

    def read(self, columns: list[str] | None = None) -> pa.Table:
        return self.select(storage.read_table(self.path, columns))

    def videos(self) -> Iterator[Video]:
        return shards.videos_of(self.read())

    def times(self) -> Iterator[tuple[str, slice, np.ndarray]]:
        """Each video's id, rows and times."""
        return shards.video_rows(self.read(["video_id", "segment", "start", "end"]))


class FeaturesManifest(BaseModel):
    videos: int
    segments: int
    width: int
    scale: float  # the usual length of a row
    copies_held_out: int
    pool: str  # inside the output
    shards: list[str]
    encoders: dict[str, str]  # each with one file that records it
    unreadable: dict[str, str]  # by the file's name


@dataclass(frozen=True, eq=False)
class FeaturesStage(Stage[FeaturesManifest]):
    name = "features"
    version = 2
    reads_through = True
    prerequisites = ("knowledge",)  # only its width counts, so editing an article changes nothing here

    selection: Selection
    knowledge: KnowledgeStage
    held_out: tuple["FeaturesStage", ...] = ()  # copies of these videos are left out

    def settings(self) -> dict[str, Any]:
        videos = self.selection.identify(self.config)  # first: a wrong path should not wait for the steps
        return {"videos": videos, "width": self.knowledge.width_source, **self._storing()}

    def _storing(self) -> dict[str, Any]:
        source = self.selection.source
        return reading_settings(source) | {
            "pool": "corpus" if self.selection.name == "corpus" else "benchmarks",
            "encoder.name": self.config.encoder_name if source.video_folder else None,
            "corpus.shard_segments": self.config.corpus.shard_segments,
        }

    def build(self) -> Self:
        """What may stop a run is looked at every time, since the settings that allow it may have changed."""
        manifest = super().build().manifest
        self._report(manifest.unreadable)
        encoders = [(name, f"{self._source_folder}/{file}") for name, file in manifest.encoders.items()]
        require_one_encoder([*encoders, (self.knowledge.manifest.encoder, "the step embeddings")])
        return self

    def work(self) -> FeaturesManifest:
        files = self._without_copied_files(self.selection.files)
        pool, keys, index = self._store(files)
        index = with_scale_problems(index).append_column("name", files.table["name"])
        is_readable = index["problem"].is_null()
        unreadable = _by_first(index.filter(pc.invert(is_readable)), "name", "problem")
        self._report(unreadable)
        videos = index.filter(is_readable) if unreadable else index
        if not len(videos):
            raise UserError(f"No video of {self.selection.name} is readable. Mend the files listed above.")
        usual_scale = scale.usual_scale(videos["scale"].to_numpy())
        for stage in self.held_out:
            scale.require_same_scale(stage._source_folder, stage.manifest.scale, usual_scale)
        videos = self._without_copied_features(videos)

        used, shard = np.unique(videos["shard"].to_numpy(), return_inverse=True)
        columns = videos.select(["video_id", "digest", "place", "segments", "seconds", "signature"])
        storage.write_table(
            self / "videos.parquet", columns.append_column("shard", pa.array(shard)), use_dictionary=False
        )
        held_out = len(self.selection.files) - len(unreadable) - len(videos)
        if held_out:
            console.say(f"Corpus: {held_out:,} copies of validation or test videos are held out")
        return FeaturesManifest(
            videos=len(videos),
            segments=pc.sum(videos["segments"]).as_py(),
            width=self.knowledge.manifest.width,
            scale=usual_scale,
            copies_held_out=held_out,
            pool=pool.folder.removeprefix(f"{self.config.output}/"),
            shards=[keys[number] for number in used],
            encoders=_by_first(videos.select(["encoder", "name"]).drop_null(), "encoder", "name"),
            unreadable=unreadable,
        )

    def pooled(self) -> list[str]:
        return [self._pool.path(key + suffix) for key in self.manifest.shards for suffix in ("", INDEX)]

    def table(self, *columns: str) -> pa.Table:
        """A row for each video, in a random order that depends on the ids alone."""
        return storage.read_table(self / "videos.parquet", list(columns))

    def parts(self) -> list[Part]:
        shard, places, lengths = (column.to_numpy() for column in self.table("shard", "place", "segments"))
        groups = np.split(np.argsort(shard, kind="stable"), np.cumsum(np.bincount(shard))[:-1])
        return [
            Part(
                fingerprint([self.manifest.pool, key]),
                self._pool.path(key),
                places[rows],
                rows,
                lengths[rows],
            )
            for key, rows in zip(self.manifest.shards, groups, strict=True)
        ]

    def videos(self) -> Iterator[Video]:
        """In the order of `table`, however the pool grew. Each shard is read once."""
        parts, opened = self.parts(), {}
        for number, shard in enumerate(self.table("shard")["shard"].to_numpy()):
            if shard not in opened:
                opened[shard] = parts[shard].videos()
            yield next(opened[shard])
            if number == parts[shard].numbers[-1]:
                del opened[shard]

    @cached_property
    def _pool(self) -> Pool:
        return Pool(f"{self.config.output}/{self.manifest.pool}")

    @property
    def _source_folder(self) -> str:
        return str(self.selection.source.folder)

    def _store(self, files: Files) -> tuple[Pool, list[str], pa.Table]:
        """Add what the pool lacks. Returns it, its keys, and each file's row of its index."""
        config, source, width = self.config, self.selection.source, self.knowledge.manifest.width
        pool = Pool.of(config.output, self.name, self.version, width, self._storing())
        extraction = None
        if source.video_folder:
            extraction = Extraction(config, str(config.encoder_name), source.segment_seconds)
        ingest, failures = Ingest(config, pool, width, source, extraction), {}
        with exclusive(f"{pool.folder}/.lock"):
            keys, index = ingest.stored(files)
            new = files.where(index["shard"].is_null().to_numpy())
            if new and extraction:
                failures = extraction.run(self.selection.name, new)
                new = new.where(~_is_in(new.table["digest"], list(failures)))
            if new:
                del index
                ingest.add(self.selection.name, new)
                keys, index = ingest.stored(files)
        failed = pc.index_in(files.table["digest"], pa.array(list(failures), pa.string()))
        problems = pc.coalesce(index["problem"], pa.array(list(failures.values()), pa.string()).take(failed))
        return pool, keys, index.drop_columns("problem").append_column("problem", problems)

    def _without_copied_files(self, files: Files) -> Files:
        for stage in self.held_out:
            files = files.where(~_is_in(files.table["digest"], stage.table("digest")["digest"].to_pylist()))
        refuse_empty_corpus(len(files))
        return files

    def _without_copied_features(self, videos: pa.Table) -> pa.Table:
        for stage in self.held_out:
            originals = shards.from_vector_column(stage.table("signature")["signature"])
            copied = copies.are_copies(shards.from_vector_column(videos["signature"]), originals)
            videos = videos.filter(~copied) if copied.any() else videos
            refuse_empty_corpus(len(videos))
        return videos

    def _report(self, unreadable: dict[str, str]) -> None:
        lines = sorted(f"{self._source_folder}/{name}: {problem}" for name, problem in unreadable.items())
        report_unreadable(self.config, lines, self.config.output)


def _is_in(column: pa.ChunkedArray, values: list[str]) -> np.ndarray:
    return pc.is_in(column, pa.array(values, pa.string())).to_numpy()


def _by_first(table: pa.Table, key: str, value: str) -> dict[str, str]:
    firsts = table.group_by(key, use_threads=False).aggregate([(value, "first")])
    return dict(zip(firsts[key].to_pylist(), firsts[f"{value}_first"].to_pylist(), strict=True))
