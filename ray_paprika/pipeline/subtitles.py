"""Subtitles → the `ds` column: the steps nearest to what is said during each segment."""

import functools
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.ranking import NONE, entries
from ray_paprika.pipeline.digests import joint_digest
from ray_paprika.pipeline.features import FeaturesStage, Part
from ray_paprika.pipeline.knowledge import KnowledgeStage, sentence_embeddings
from ray_paprika.pipeline.match import matcher_for, matching_load
from ray_paprika.pipeline.sources import Selection
from ray_paprika.pipeline.speech import EMBEDDED, EVERY_VIDEO, no_speech, read_embedded
from ray_paprika.readers import shards, subtitles
from ray_paprika.readers.arrays import unit_rows
from ray_paprika.readers.listing import Files
from ray_paprika.readers.subtitle_times import Extent, require_same_clock
from ray_paprika.runtime.capacity import Load
from ray_paprika.runtime.streaming import stream
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.pool import Pool
from ray_paprika.store.stage import Stage

TEXT_SECONDS, CARD_SPEEDUP, TEXT_MODELS_PER_CARD = 0.05, 100, 4  # a core's time to embed a segment's speech
TIMED_VIDEOS = 1000  # enough to tell a wrong clock, before any text is embedded


class Speech(NamedTuple):
    """The subtitles of one part: its videos' files, or its own piece of a file that holds all."""

    source: Files | str
    digest: str
    videos: int


class Job(NamedTuple):
    part: Part
    source: Files | str
    path: str


class SubtitlesManifest(BaseModel):
    videos_without_subtitles: int
    shards: list[str]  # a key for each part of the features


@dataclass(frozen=True, eq=False)
class SubtitlesStage(Stage[SubtitlesManifest]):
    name = "subtitles"
    version = 1
    reads_through = True

    features: FeaturesStage
    knowledge: KnowledgeStage
    speech: Selection

    def settings(self) -> dict[str, Any]:
        return {"corpus.subtitles": self.speech.identify(self.config), **self._matching()}

    def _matching(self) -> dict[str, Any]:
        return {
            "labels.steps": self.config.labels.steps,
            "knowledge.text_model": self.config.knowledge.text_model,
        }

    def work(self) -> SubtitlesManifest:
        parts = self.features.parts()
        one_file = self.speech.files[0].id == EVERY_VIDEO
        spoken = list(self._split_one_file(parts) if one_file else self._files_by_part(parts))
        if not any(speech.videos for speech in spoken):
            raise no_speech(self.config)
        if self.config.corpus.subtitles:
            self._require_same_clock(parts, spoken)
        keys = [
            fingerprint([part.fingerprint, speech.digest]) for part, speech in zip(parts, spoken, strict=True)
        ]
        done = self._pool.whole(keys)
        jobs = [
            Job(part, speech.source, self._pool.path(key))
            for part, speech, key in zip(parts, spoken, keys, strict=True)
            if key not in done
        ]
        if jobs:
            steps = unit_rows(sentence_embeddings(self.config, self.knowledge.load().headlines))
            read = functools.partial(_read_speech, steps.shape[1])
            segments = sum(int(job.part.lengths.sum()) for job in jobs)
            worker = functools.partial(_Worker, self.config, steps, segments)
            load = matching_load(segments, steps)
            if not _is_embedded(jobs[0].source):
                load = Load.together(
                    [load, Load(segments * TEXT_SECONDS, CARD_SPEEDUP, TEXT_MODELS_PER_CARD)]
                )
            stream(self.config, "Matching subtitles", jobs, read, worker, load)
        storage.delete_folder(self / "pieces")
        without = self.features.manifest.videos - sum(speech.videos for speech in spoken)
        if without:
            console.say(f"Subtitles: {without:,} videos have none, and get no ds labels")
        return SubtitlesManifest(videos_without_subtitles=without, shards=keys)

    def pooled(self) -> list[str]:
        return self.shard_paths() + self.features.pooled()

    def shard_paths(self) -> list[str]:
        return [self._pool.path(key) for key in self.manifest.shards]

    @property
    def _pool(self) -> Pool:
        return Pool.of(self.config.output, self.name, self.version, self.knowledge, self._matching())

    def _require_same_clock(self, parts: list[Part], spoken: list[Speech]) -> None:
        extents: dict[str, Extent] = {}
        lengths: dict[str, float] = {}
        for part, speech in zip(parts, spoken, strict=True):
            if speech.videos and len(extents) < TIMED_VIDEOS:
                extents |= {video: Extent.of(cues) for video, cues in _read_cues(speech.source).items()}
                lengths |= {video: times[-1, 1] for video, _, times in part.times()}
        require_same_clock(extents, lengths, self.config.corpus)

    def _files_by_part(self, parts: list[Part]) -> Iterator[Speech]:
        files = self.speech.files
        row_of_video = pc.index_in(self.features.table("video_id")["video_id"], files.ids.combine_chunks())
        for part in parts:
            own = Files(files.folder, files.table.take(row_of_video.take(part.numbers).drop_null()))
            yield Speech(own, joint_digest(own), len(own))

    def _split_one_file(self, parts: list[Part]) -> Iterator[Speech]:
        """One pass, by way of a temporary file, so that no process holds more than a part's subtitles."""
        ids = self.features.table("video_id")["video_id"].to_pylist()
        starts = dict.fromkeys(ids, NONE)
        with tempfile.TemporaryFile() as spool:
            for video, cues in subtitles.read_all_cues(self.speech.files[0].path):
                if video in starts:
                    starts[video] = spool.tell()
                    spool.write(json.dumps([video, cues]).encode() + b"\n")
            for part in parts:
                lines = []
                for number in part.numbers:
                    if starts[ids[number]] != NONE:
                        spool.seek(starts[ids[number]])
                        lines.append(spool.readline())
                piece, path = b"".join(lines), self / f"pieces/{part.fingerprint}.jsonl"
                storage.write_bytes(path, piece)
                yield Speech(path, xxhash.xxh3_64_hexdigest(piece), len(lines))


def _read_cues(source: Files | str) -> dict[str, list[subtitles.Cue]]:
    if isinstance(source, str):
        pairs = map(json.loads, storage.read_bytes(source).splitlines())
        return {video: [subtitles.Cue(*cue) for cue in listed] for video, listed in pairs}
    return {file.id: subtitles.read_cues(file.path) for file in source}


def _is_embedded(source: Files | str) -> bool:
    return isinstance(source, Files) and bool(source) and source[0].path.endswith(EMBEDDED)


def _read_speech(width: int, job: Job) -> pa.Table:
    """For each segment its `text`, or the release's `vector` of it."""
    videos = list(job.part.times())
    if isinstance(job.source, Files) and _is_embedded(job.source):
        paths = {file.id: file.path for file in job.source}
        vectors = np.zeros((job.part.lengths.sum(), width), np.float32)
        for video, rows, times in videos:
            if video in paths:
                vectors[rows] = read_embedded(paths[video], len(times), width)
        return pa.table({"vector": shards.to_vector_column(vectors)})
    cues = _read_cues(job.source)
    texts = [
        text for video, _, times in videos for text in subtitles.spoken_during(cues.get(video, []), times)
    ]
    return pa.table({"text": texts})


class _Worker:
    def __init__(self, config: Config, steps: np.ndarray, segments: int, device: str) -> None:
        self.config, self.device, self.width = config, device, steps.shape[1]
        self.matcher = matcher_for(config, steps, np.arange(len(steps)), device, segments)

    @functools.cached_property
    def encoder(self) -> Any:
        from ray_paprika.encoders.text_encoder import TextEncoder

        return TextEncoder(self.config.knowledge.text_model, self.device)

    def __call__(self, job: Job, block: pa.Table) -> None:
        if "vector" in block.column_names:
            vectors = shards.from_vector_column(block["vector"])
        else:
            vectors = self._embed(block["text"].to_pylist())
        nearest = self.matcher.match(vectors, 1, self.config.labels.steps).steps.ids
        nearest[~vectors.any(1)] = NONE  # silence
        storage.write_table(job.path, pa.table({"ds": shards.to_list_column(*entries(nearest), len(block))}))

    def _embed(self, texts: list[str]) -> np.ndarray:
        vectors = np.zeros((len(texts), self.width), np.float32)
        if spoken := [row for row, text in enumerate(texts) if text]:
            embedded = self.encoder([texts[row] for row in spoken])
            if embedded.shape[1] != self.width:
                raise UserError(
                    "knowledge.dedup_embeddings must come from knowledge.text_model for ds labels."
                )
            vectors[spoken] = embedded
        return vectors
