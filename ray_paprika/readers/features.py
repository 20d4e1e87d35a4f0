"""Finding and reading the features of single videos."""

import hashlib
import io
import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ray_paprika import limits
from ray_paprika.errors import UserError, listing
from ray_paprika.readers.arrays import load_arrays, main_array, recorded_encoder
from ray_paprika.store import storage

FEATURE_SUFFIXES = (".npy", ".npz")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".wmv", ".mts", ".3gp")
RELEASE_FEATURES, RELEASE_TIMES = "video.npy", "segment_time.npy"


class VideoFile(NamedTuple):
    """The file that holds a video or its features."""

    id: str
    path: str
    size: int
    stamp: str  # changes when the file does
    times_path: str | None = None


@dataclass(frozen=True)
class Video:
    id: str
    features: np.ndarray  # (segments, width), float32
    times: np.ndarray  # (segments, 2): start and end in seconds
    encoder: str | None = None


def shuffle_key(name: str, seed: int = 0) -> bytes:
    """Sorting by this gives a random order that depends on the names alone."""
    return hashlib.blake2b(f"{seed}/{name}".encode(), digest_size=8).digest()


def find_files(path: str, suffixes: tuple[str, ...]) -> list[VideoFile]:
    """The videos in a folder, or the one video at `path`, in a fixed random order."""
    folder, entries = _entries(path)
    by_name = {entry.name: entry for entry in entries}
    release_folders = {
        name.rpartition("/")[0] for name in by_name if f"/{name}".endswith(f"/{RELEASE_FEATURES}")
    }
    found: dict[str, VideoFile] = {}
    for entry in entries:
        parent, _, name = entry.name.rpartition("/")
        times = None
        if not name.lower().endswith(suffixes):
            continue
        if name == RELEASE_FEATURES:
            video_id = posixpath.basename(parent or folder)
            times = by_name.get(posixpath.join(parent, RELEASE_TIMES))
        elif parent in release_folders or name in (RELEASE_TIMES, "text_mpnet.npy", "text.npy"):
            continue
        else:
            video_id = video_id_of(name.rpartition(".")[0])
        file_path = f"{folder}/{entry.name}"
        if video_id in found:
            raise UserError(
                f"{found[video_id].path} and {file_path} are both video {video_id!r}. Rename one."
            )
        stamp = f"{entry.size}/{entry.modified_ns}" + (f"/{times.size}/{times.modified_ns}" if times else "")
        found[video_id] = VideoFile(
            video_id, file_path, entry.size, stamp, times and f"{folder}/{times.name}"
        )
    if not found:
        raise UserError(
            f"{path} holds no {', '.join(suffixes[:4])} files. "
            "Use `features` for a folder of arrays and `video_folder` for a folder of videos."
        )
    return sorted(found.values(), key=lambda file: shuffle_key(file.id))


def _entries(path: str) -> tuple[str, list[storage.Entry]]:
    if storage.is_folder(path):
        return path, storage.list_files(path)
    folder, _, name = path.rpartition("/")
    names = [name, RELEASE_TIMES] if name == RELEASE_FEATURES else [name]
    entries = [entry for name in names if (entry := storage.describe(f"{folder}/{name}"))]
    if not entries:
        raise UserError(f"{path} does not exist. Check the path.")
    return folder, entries


def video_id_of(name: str) -> str:
    """A video's id, also where it is written as a file name."""
    return name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def read_video(file: VideoFile, width: int, segment_seconds: float) -> Video:
    """Raises ValueError, saying why, where the features are unreadable."""
    arrays = load_arrays(file.path)
    clips = main_array(arrays, "features")
    features = segment_features(clips, width)
    times = arrays.get("times")
    try:
        if file.times_path:
            times = main_array(load_arrays(file.times_path), "times")
        clips_per_segment = clips.shape[1] if clips.ndim == 3 else 1
        times = segment_times(times, len(features), clips_per_segment, segment_seconds)
    except ValueError as error:
        raise ValueError(f"{RELEASE_TIMES if file.times_path else 'times'}: {error}") from None
    return Video(file.id, features, times, recorded_encoder(arrays))


def segment_features(clips: np.ndarray, width: int) -> np.ndarray:
    """(segments, width) float32, from that or from (segments, clips, width)."""
    if clips.ndim not in (2, 3) or not clips.size:
        raise ValueError(f"shape {clips.shape}, not (segments, width) or (segments, clips, width)")
    if clips.shape[-1] != width:
        raise ValueError(
            f"width {clips.shape[-1]}, but {width} is expected: "
            "features, step embeddings and adapter must share one encoder"
        )
    if len(clips) > limits.SEGMENTS_PER_VIDEO:
        raise ValueError(f"{len(clips):,} segments; the limit is {limits.SEGMENTS_PER_VIDEO:,}, so split it")
    with np.errstate(over="ignore", invalid="ignore"):
        features = clips.astype(np.float32, copy=False)
        if features.ndim == 3:
            features = np.einsum("scd->sd", features) / np.float32(clips.shape[1])
    if not np.isfinite(features).all():
        raise ValueError("NaN or infinite values")
    return features


def segment_times(given: np.ndarray | None, segments: int, clips: int, seconds: float) -> np.ndarray:
    """(start, end) per segment, from pairs, from clip starts, from segment starts or from nothing."""
    if given is None:
        edges = np.arange(segments + 1) * seconds
        return np.stack([edges[:-1], edges[1:]], 1).round(6)
    if given.ndim == 0 or len(given) != segments:
        raise ValueError(f"shape {given.shape} for {segments} segments")
    flat = given.reshape(segments, -1).astype(np.float64)
    start, last, columns = flat[:, 0], flat[:, -1], flat.shape[1]
    # Two columns beside two clips are their starts, unless each second time reaches the next segment.
    two_clip_starts = clips == 2 and not (last[:-1] >= start[1:] - 1e-3).any()
    if columns == 1:
        end = np.append(start[1:], start[-1] + (start[-1] - start[-2] if segments > 1 else seconds))
    elif given.ndim == 3 or (columns == 2 and not two_clip_starts):
        end = last
    else:
        end = last + (last - start) / (columns - 1)
    if not ((end > start).all() and (start[1:] >= start[:-1]).all() and np.isfinite(end - start).all()):
        raise ValueError("times must rise, and each segment must end after it starts")
    return np.stack([start, end], 1).round(6)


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
