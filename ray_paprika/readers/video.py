"""Decoding a video file into segments of a few upright frames, one segment at a time."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ray_paprika import limits
from ray_paprika.readers.playback import Playback, play
from ray_paprika.readers.skipping import Skipping

SHORTEST_TAIL = 0.1  # of a segment; a shorter end joins the segment before it
LATE_SECONDS = 0.5  # a picture often starts a few frames after its sound
ROUNDING_SECONDS = 1e-6  # a frame that appears at the very moment is on show


class Clip(NamedTuple):
    start: float
    end: float
    frames: np.ndarray  # (frames, size, size, 3), RGB bytes


def read_clips(path: str, seconds: float, frames: int, size: int, crop: bool = True) -> Iterator[Clip]:
    """Raises ValueError, saying why, where the file is not a readable video."""
    with play(path) as playback:
        # A segment's frames are spread over its length, so reading runs one segment ahead of decoding.
        skipping = Skipping(playback)
        ahead, behind = itertools.tee(skipping.noting(playback.packets()))
        screen = _Screen(playback.frames(skipping.steering(behind)))
        scaler = playback.av.video.reformatter.VideoReformatter()
        aspect = float(playback.track.sample_aspect_ratio or 1)
        for start, end in _segments(playback, ahead, seconds):
            moments = start + (end - start) * (np.arange(frames) + 0.5) / frames
            skipping.look_at(moments, end)
            pictures = [_picture(scaler, screen.at(moment), aspect, size, crop) for moment in moments]
            yield Clip(start, end, np.stack(pictures))


def read_times(path: str, seconds: float) -> np.ndarray:
    """Each segment's start and end. Reads the file, but decodes nothing."""
    with play(path) as playback:
        return np.array(list(_segments(playback, playback.packets(), seconds)))


def is_plain(path: str) -> bool:
    """Whether the first picture track plays from 0, unmirrored, on one clock. Decodes one frame."""
    with play(path) as playback:
        if playback.is_broadcast or playback.track.index != playback.container.streams.video[0].index:
            return False
        for start, frame in playback.frames(playback.packets()):
            a, b, c, d = _display_matrix(frame)
            return start < LATE_SECONDS and a * d > b * c
    return False


def _segments(playback: Playback, packets: Iterator[Any], seconds: float) -> Iterator[tuple[float, float]]:
    """Each segment's start and end, as soon as the packets show whether it is the last."""
    _segment_count(playback.stated_seconds, seconds)  # refuses an overlong video before any work
    done = 0
    for _ in packets:
        while done + 1 < _segment_count(playback.end, seconds):
            yield round(done * seconds, 6), round((done + 1) * seconds, 6)
            done += 1
    yield round(done * seconds, 6), round(playback.end, 6)


def _segment_count(duration: float, seconds: float) -> int:
    count = max(1, math.ceil(duration / seconds - SHORTEST_TAIL))
    if count > limits.SEGMENTS_PER_VIDEO:
        raise ValueError(f"{count:,} segments; the limit is {limits.SEGMENTS_PER_VIDEO:,}, so split it")
    return count


class _Screen:
    """The frame on show at each of some rising moments. A picture that starts late shows its first frame."""

    def __init__(self, frames: Iterator[tuple[float, Any]]) -> None:
        self.frames = frames
        self.shown: Any = None
        self.next_time, self.next_frame = -math.inf, None

    def at(self, moment: float) -> Any:
        while self.shown is None or self.next_time <= moment + ROUNDING_SECONDS:
            if self.next_time == math.inf:
                raise ValueError("none of its frames can be decoded")
            self.shown = self.next_frame
            self.next_time, self.next_frame = next(self.frames, (math.inf, None))
        return self.shown


def _picture(scaler: Any, frame: Any, pixel_aspect: float, size: int, crop: bool) -> np.ndarray:
    shown_width = frame.width * pixel_aspect
    scale = size / min(shown_width, frame.height)
    width, height = (round(shown_width * scale), round(frame.height * scale)) if crop else (size, size)
    pixels = scaler.reformat(frame, width, height, "rgb24", interpolation="BICUBIC").to_ndarray()
    top, left = (height - size) // 2, (width - size) // 2
    return _upright(pixels[top : top + size, left : left + size], frame)


def _display_matrix(frame: Any) -> tuple[int, int, int, int]:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 1, 0, 0, 1
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    return a, b, c, d


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """The display matrix shows the pixel (x, y) at (ax + cy, bx + dy): a quarter turn, a mirror or both."""
    a, b, c, d = _display_matrix(frame)
    across, down = a, d
    if abs(b) > abs(a):
        pixels, across, down = pixels.swapaxes(0, 1), c, b
    if across < 0:
        pixels = pixels[:, ::-1]
    if down < 0:
        pixels = pixels[::-1]
    return pixels
