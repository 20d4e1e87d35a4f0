"""A video file → its features, through any encoder. Needs no PyTorch."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from ray_paprika.readers.features import Video, VideoFile
from ray_paprika.readers.video import read_clips


class VideoEncoder(Protocol):
    """What a `module:factory` plug-in returns when called with the device."""

    frames: int  # per segment, evenly spaced
    size: int  # frames are cut to this many pixels square

    def encode_video(self, clips: np.ndarray) -> np.ndarray:
        """(segments, frames, size, size, 3) RGB bytes → (segments, width)."""

    def encode_text(self, texts: Sequence[str]) -> np.ndarray: ...


def frame_format(encoder: VideoEncoder) -> tuple[int, int, bool]:
    """The frames of a segment, their size, and whether they are cropped rather than squeezed."""
    return encoder.frames, encoder.size, getattr(encoder, "crop", True)


def encode_file(encoder: VideoEncoder, name: str, file: VideoFile, seconds: float, batch_size: int) -> Video:
    """Raises ValueError where the file is not a readable video. Holds one batch of frames at a time."""
    clips = read_clips(file.path, seconds, *frame_format(encoder))
    features, times = [], []
    for batch in _batched(clips, batch_size):
        features.append(
            np.asarray(encoder.encode_video(np.stack([clip.frames for clip in batch])), np.float32)
        )
        times += [(clip.start, clip.end) for clip in batch]
    return Video(file.id, np.concatenate(features), np.array(times), name)


def _batched(items: Iterable[Any], size: int) -> Iterable[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
