"""Where the corpus's subtitles are: a file for each video, one file for all, or the release's vectors."""

import posixpath
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ray_paprika.errors import UserError
from ray_paprika.readers import shards, subtitles
from ray_paprika.readers.array_files import load_arrays
from ray_paprika.readers.arrays import main_array
from ray_paprika.readers.features import segment_features
from ray_paprika.readers.listing import Files, as_files
from ray_paprika.readers.naming import RELEASE_FEATURES
from ray_paprika.readers.subtitle_files import find_subtitles
from ray_paprika.readers.subtitle_times import Extent, require_same_clock
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage

EMBEDDED = "text_mpnet.npy"
EVERY_VIDEO = ""  # the id of a file that holds all subtitles


def wants_speech(config: Config) -> bool:
    return "ds" in config.pretrain.objectives or bool(config.corpus.subtitles)


def find_speech(config: Config, corpus: Files, other_videos: Iterable[str] = ()) -> Files:
    """`other_videos` are left out of the corpus, so their subtitles are neither used nor reported."""
    path = config.corpus.subtitles
    if path and storage.is_folder(path):
        videos = {*corpus.ids.to_pylist(), *other_videos}
        folder, found = path, find_subtitles(path, videos, config.corpus.subtitle_language)
        entries = [(file.id, found.get(file.id)) for file in corpus]
    elif path:
        folder, entries = posixpath.dirname(path), [(EVERY_VIDEO, storage.describe(path))]
    else:
        folder = corpus.folder
        found = {
            f"{folder}/{entry.name}": entry for entry in storage.walk(folder) if entry.name.endswith(EMBEDDED)
        }
        entries = [
            (file.id, found.get(file.path.removesuffix(RELEASE_FEATURES) + EMBEDDED)) for file in corpus
        ]
    rows = ((video, e.name, e.size, f"{e.size}/{e.modified_ns}", None) for video, e in entries if e)
    if not (files := as_files(folder, rows)):
        raise no_speech(config)
    return files


def no_speech(config: Config) -> UserError:
    place = config.corpus.subtitles or EMBEDDED
    return UserError(
        f"The ds labels need subtitles, but no corpus video has any in {place}. "
        "Set corpus.subtitles to a folder of <video>.srt, .vtt, .csv or .json files."
    )


def check_speech(config: Config, speech: Files, videos: pa.Table) -> int:
    """Read every subtitle file, given the index of the corpus's videos. Returns how many have one."""
    lengths = shards.lengths_of(videos)
    used = speech.where(speech.has_id_in(lengths))
    if not config.corpus.subtitles:
        segments = dict(zip(lengths, videos["segments"].to_pylist(), strict=True))
        for file in used:
            read_embedded(file.path, segments[file.id], None)
        return len(used)
    if speech[0].id == EVERY_VIDEO:
        spoken = subtitles.read_all_cues(speech[0].path)
    else:
        spoken = ((file.id, subtitles.read_cues(file.path)) for file in used)
    extents = {video: Extent.of(cues) for video, cues in spoken if video in lengths}
    if not extents:
        raise no_speech(config)
    require_same_clock(extents, lengths, config.corpus)
    return len(extents)


def read_embedded(path: str, segments: int, width: int | None) -> np.ndarray:
    try:
        clips = main_array(load_arrays(path), "text")
        vectors = segment_features(clips, width or clips.shape[-1])
        if len(vectors) != segments:
            raise ValueError(f"it has {len(vectors)} segments, but the video's features have {segments}")
    except ValueError as error:
        raise UserError(f"{path}: {error}. Mend or remove the file.") from None
    return vectors
