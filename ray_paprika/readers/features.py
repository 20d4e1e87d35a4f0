"""Finding and reading the features of single videos."""

import io
import os
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ray_paprika.errors import UserError, listing
from ray_paprika.readers import naming, segments
from ray_paprika.readers.array_files import Arrays, as_array, load_arrays
from ray_paprika.readers.arrays import TIME_ARRAYS, main_array, recorded_encoder
from ray_paprika.readers.listing import VideoFile, find_files
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.schema import VideoSource
from ray_paprika.store import storage


@dataclass(frozen=True)
class Video:
    id: str
    features: np.ndarray  # (segments, width), float32
    times: np.ndarray  # (segments, 2): start and end in seconds
    encoder: str | None = None


def reading_settings(source: VideoSource) -> dict[str, Any]:
    """All the settings that `read_video` depends on."""
    return {"segment_seconds": source.segment_seconds, "row_seconds": source.row_seconds}


def read_video(file: VideoFile, width: int, source: VideoSource) -> Video:
    """Raises ValueError, saying why, where the features are unreadable."""
    arrays = load_arrays(file.path)
    array = main_array(arrays, "features")
    times_name = posixpath.basename(file.times_path or "times")
    try:
        given_times = _given_times(file, arrays)
    except ValueError as error:
        raise ValueError(f"{times_name}: {error}") from None
    clips = segments.arrange(array, width, None if given_times is None else len(given_times))
    if not source.row_seconds:
        segments.refuse_too_many(len(clips))
    features = segments.mean_of_clips(clips)
    row_seconds = source.row_seconds or source.segment_seconds
    try:
        times = segments.segment_times(given_times, len(clips), clips.shape[1], row_seconds)
    except ValueError as error:
        raise ValueError(f"{times_name}: {error}") from None
    if source.row_seconds:
        features, times = segments.pool(features, times, source.segment_seconds)
        segments.refuse_too_many(len(features))
    return Video(file.id, features, times, recorded_encoder(arrays))


def _given_times(file: VideoFile, arrays: Arrays) -> np.ndarray | None:
    """The times in seconds that a sidecar or the file itself gives to its rows."""
    if file.times_path:
        unit = 0.001 if file.times_path.endswith(naming.TIMESTAMPS) else 1.0
        return main_array(load_arrays(file.times_path), "times") * unit
    for name, unit in TIME_ARRAYS.items():
        if name in arrays:
            return np.atleast_1d(arrays[name]).astype(np.float64) * unit
    return None


def features_of(source: Any, width: int, settings: VideoSource | None = None) -> np.ndarray:
    """One video's (segments, width) float32, from a feature file's path, an array or a tensor."""
    is_path = isinstance(source, str | os.PathLike)
    try:
        if not is_path:
            return segment_features(source, width)
        files = find_files(resolve_path(source), naming.FEATURE_SUFFIXES)
        if len(files) > 1:
            raise ValueError(f"it holds {len(files):,} videos; give one at a time")
        return read_video(files[0], width, settings or VideoSource()).features
    except ValueError as error:
        raise UserError(f"Cannot use {source if is_path else 'these features'}: {error}.") from None


def segment_features(array: Any, width: int) -> np.ndarray:
    """(segments, width) float32 from an array in memory, which unlike a file may well be a batch."""
    array = as_array(array)
    clips = segments.arrange(array, width)
    if clips.shape[1] > segments.FEW_CLIPS:
        raise ValueError(segments.maybe_batch(array.shape))
    segments.refuse_too_many(len(clips))
    return segments.mean_of_clips(clips)


def write_video(path: str, video: Video) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, features=video.features, times=video.times, encoder=str(video.encoder))
    storage.write_bytes(path, buffer.getvalue())


def require_one_encoder(users: Iterable[tuple[str | None, str]]) -> None:
    """Refuse a mixture, given pairs of an encoder (None if not recorded) and what it made."""
    examples = {encoder: what for encoder, what in users if encoder}
    if len(examples) > 1:
        lines = [f"{encoder}: {what}" for encoder, what in examples.items()]
        raise UserError(f"Vectors of different encoders cannot be mixed:{listing(lines)}\nUse one for all.")
