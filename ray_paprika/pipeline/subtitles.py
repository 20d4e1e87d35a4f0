"""Subtitles → the `ds` column: the steps nearest to what is said during each segment."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE, entries
from ray_paprika.pipeline.knowledge import sentence_embeddings
from ray_paprika.pipeline.match import matcher_for
from ray_paprika.readers import shards, subtitles
from ray_paprika.readers.array_files import load_arrays
from ray_paprika.readers.arrays import main_array, unit_rows
from ray_paprika.readers.features import VideoFile, segment_features
from ray_paprika.readers.naming import RELEASE_FEATURES
from ray_paprika.runtime.parallel import run_pool
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

EMBEDDED = "text_mpnet.npy"


def find_speech(config: Config, files: Sequence[VideoFile]) -> dict[str, tuple[str, Any]]:
    """For each video that has subtitles, their file and its stamp."""
    path = config.corpus.subtitles
    if path and storage.is_folder(path):
        found = subtitles.find_subtitles(path)
        speech: dict[str, tuple[str, Any]] = {
            f.id: (f"{path}/{found[f.id].name}", found[f.id]) for f in files if f.id in found
        }
    elif path:
        speech = dict.fromkeys((file.id for file in files), (path, storage.describe(path)))
    else:
        beside = {f.id: f.path.removesuffix(RELEASE_FEATURES) + EMBEDDED for f in files}
        speech = {name: (at, entry) for name, at in beside.items() if (entry := storage.describe(at))}
    if not speech:
        raise UserError(
            f"The ds labels need subtitles, but no corpus video has any in {path or EMBEDDED}. "
            "Set corpus.subtitles to a folder of <video>.srt, .vtt, .csv or .json files."
        )
    return speech


def check_speech(config: Config, segments: dict[VideoFile, int]) -> int:
    """Read every subtitle file, given each video's length. Returns how many videos have one."""
    speech, whole = find_speech(config, list(segments)), config.corpus.subtitles
    if whole and not storage.is_folder(whole):
        return len(subtitles.read_all_cues(whole).keys() & speech.keys())
    for file, count in segments.items():
        if file.id in speech:
            path = speech[file.id][0]
            subtitles.read_cues(path) if whole else _read_embedded(path, count, None)
    return len(speech)


def _read_embedded(path: str, segments: int, width: int | None) -> np.ndarray:
    try:
        clips = main_array(load_arrays(path), "text")
        vectors = segment_features(clips, width or clips.shape[-1])
        if len(vectors) != segments:
            raise ValueError(f"it has {len(vectors)} segments, but the video's features have {segments}")
    except ValueError as error:
        raise UserError(f"{path}: {error}. Mend or remove the file.") from None
    return vectors


def match_subtitles(
    config: Config, knowledge: Artifact, features: Artifact, files: Sequence[VideoFile]
) -> Artifact:
    speech = find_speech(config, files)
    recipe = speech, config.labels.steps, config.knowledge.text_model
    artifact = Artifact.of(config.output, "subtitles", knowledge, features, recipe)

    def make() -> dict[str, Any]:
        steps = sentence_embeddings(config, Knowledge.load(knowledge.folder).headlines)
        storage.write_arrays(artifact / "steps.safetensors", {"steps": unit_rows(steps)})
        paths = {name: path for name, (path, _) in speech.items()}
        count = len(features.manifest["rows"])
        worker = functools.partial(SubtitleWorker, config, features, artifact, paths)
        run_pool(config, "Matching subtitles", worker, lambda: artifact.missing_shards(count), count)
        if len(speech) < len(files):
            console.say(f"Subtitles: {len(files) - len(speech):,} videos have none, and get no ds labels")
        return {"videos_without_subtitles": len(files) - len(speech)}

    return artifact.build(make)


class SubtitleWorker:
    def __init__(
        self, config: Config, features: Artifact, output: Artifact, paths: dict[str, str], device: str
    ) -> None:
        self.config, self.features, self.output, self.paths, self.device = (
            config,
            features,
            output,
            paths,
            device,
        )
        steps = storage.read_arrays(output / "steps.safetensors")["steps"]
        self.width = steps.shape[1]
        self.matcher = matcher_for(config, steps, np.arange(len(steps)), device)
        path = config.corpus.subtitles
        self.all_cues = subtitles.read_all_cues(path) if path and not storage.is_folder(path) else None

    @functools.cached_property
    def embed(self) -> Any:
        from ray_paprika.encoders.text_encoder import TextEncoder

        return TextEncoder(self.config.knowledge.text_model, self.device)

    def __call__(self, index: int) -> None:
        table = storage.read_table(self.features.shard(index), ["video_id", "segment", "start", "end"])
        vectors = np.zeros((len(table), self.width), np.float32)
        for name, rows, times in shards.video_rows(table):
            if name in self.paths:
                vectors[rows] = self._vectors(name, times)
        nearest = self.matcher.match(vectors, 1, self.config.labels.steps).steps.ids
        nearest[~vectors.any(1)] = NONE  # silence
        column = shards.to_list_column(*entries(nearest), len(table))
        storage.write_table(self.output.shard(index), pa.table({"ds": column}))

    def _vectors(self, name: str, times: np.ndarray) -> np.ndarray:
        path = self.paths[name]
        if path.endswith(EMBEDDED):
            return _read_embedded(path, len(times), self.width)
        cues = subtitles.read_cues(path) if self.all_cues is None else self.all_cues.get(name, [])
        texts = subtitles.spoken_during(cues, times)
        vectors = np.zeros((len(times), self.width), np.float32)
        if spoken := [row for row, text in enumerate(texts) if text]:
            embedded = self.embed([texts[row] for row in spoken])
            if embedded.shape[1] != self.width:
                raise UserError(
                    "knowledge.dedup_embeddings must come from knowledge.text_model for ds labels."
                )
            vectors[spoken] = embedded
        return vectors
