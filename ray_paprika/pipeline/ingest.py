"""Feature files → Parquet shards, checked once."""

import contextlib
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError, listing
from ray_paprika.pipeline.extract import extract_features
from ray_paprika.pipeline.sources import Selection
from ray_paprika.readers import shards
from ray_paprika.readers.features import Video, VideoFile, read_video, reading_settings, require_one_encoder
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config, VideoSource
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

S3_READERS = 16  # threads per task, which hide the wait for each small file


def ingest(config: Config, selection: Selection, knowledge: Artifact) -> Artifact:
    files, undecodable = selection.files, list[str]()
    if selection.source.video_folder:
        files, undecodable = extract_features(config, selection)
        report_unreadable(config, undecodable, config.output, stop_only=True)
    width, source = knowledge.manifest.width, selection.source
    listed = [f"{file.path}:{file.stamp}" for file in files]
    reading = reading_settings(source)
    artifact = Artifact.of(config.output, "features", listed, width, reading, config.corpus.shard_segments)

    def make() -> dict[str, Any]:
        groups = _into_shards(files, width, source, config.corpus.shard_segments)
        work = functools.partial(_ingest_shard, artifact, width, source)
        pending = [(index, groups[index]) for index in artifact.missing_shards(len(groups))]
        run_tasks(config, f"Reading {selection.name} features", work, pending)
        notes = [storage.read_json(artifact / f"notes/{index}.json") for index in range(len(groups))]
        return {
            "rows": [note["rows"] for note in notes],
            "videos": sum(note["videos"] for note in notes),
            "width": width,
            "encoders": {name: path for note in notes for name, path in note["encoders"].items()},
            "unreadable": sorted(line for note in notes for line in note["unreadable"]),
        }

    manifest = artifact.build(make).manifest
    report_unreadable(config, undecodable + manifest["unreadable"], config.output)
    if not manifest["videos"]:
        raise UserError(f"No video of {selection.name} is readable. Mend the files listed above.")
    require_one_encoder([*manifest["encoders"].items(), (knowledge.manifest.encoder, "the step embeddings")])
    return artifact


def shard_paths(features: Artifact) -> list[str]:
    return [features.shard(index) for index in range(len(features.manifest["rows"]))]


def report_unreadable(
    config: Config, problems: list[str], folder: str | None, stop_only: bool = False
) -> None:
    """Stop, or with `corpus.skip_unreadable` warn, listing every file."""
    if not problems or (stop_only and config.corpus.skip_unreadable):
        return
    text = f"{len(problems):,} unreadable file(s):{listing(problems, 100 if folder else len(problems))}"
    if folder and len(problems) > 100:
        storage.write_bytes(f"{folder}/unreadable.txt", "\n".join(problems).encode())
        text += f"\nAll are listed in {folder}/unreadable.txt"
    if not config.corpus.skip_unreadable:
        raise UserError(f"{text}\nMend or remove them, or set corpus.skip_unreadable=true.")
    console.warn(f"skipping {text}")


def _into_shards(
    files: Sequence[VideoFile], width: int, source: VideoSource, segments: int
) -> list[list[VideoFile]]:
    """Whole videos, about `segments` to a shard, going by the files' sizes."""
    bytes_per_segment = 4.0 * width
    for file in files[:20]:
        with contextlib.suppress(ValueError):
            bytes_per_segment = file.size / len(read_video(file, width, source).features)
            break
    groups: list[list[VideoFile]] = []
    room = 0.0
    for file in files:
        if room <= 0:
            groups.append([])
            room = segments * bytes_per_segment
        groups[-1].append(file)
        room -= file.size
    return groups


def _ingest_shard(
    artifact: Artifact, width: int, source: VideoSource, item: tuple[int, list[VideoFile]]
) -> None:
    index, files = item

    def read(file: VideoFile) -> Video | str:
        try:
            return read_video(file, width, source)
        except ValueError as error:
            return f"{file.path}: {error}"

    storage.read_ahead(path for file in files for path in (file.path, file.times_path) if path)
    with ThreadPoolExecutor(S3_READERS) as pool:
        apply: Any = map if storage.is_local(files[0].path) else pool.map
        found = list(zip(files, apply(read, files), strict=True))
    videos = [video for _, video in found if isinstance(video, Video)]
    unreadable = [problem for _, problem in found if isinstance(problem, str)]
    encoders = {
        video.encoder: file.path for file, video in found if isinstance(video, Video) and video.encoder
    }
    rows = sum(len(video.features) for video in videos)
    note = {"rows": rows, "videos": len(videos), "encoders": encoders, "unreadable": unreadable}
    storage.write_json(artifact / f"notes/{index}.json", note)
    shards.write_videos(artifact.shard(index), videos, width)
