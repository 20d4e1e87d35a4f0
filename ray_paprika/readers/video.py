"""Decoding a video file into segments of a few upright frames, one segment at a time."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ray_paprika import limits
from ray_paprika.errors import import_extra
from ray_paprika.store import storage

SHORTEST_TAIL = 0.1  # of a segment; a shorter end joins the segment before it
MISSING_END_SECONDS = 2.0  # a file that stops this far before its stated end is truncated


class Clip(NamedTuple):
    start: float
    end: float
    frames: np.ndarray  # (frames, size, size, 3), RGB bytes


def read_clips(path: str, seconds: float, frames: int, size: int, crop: bool = True) -> Iterator[Clip]:
    """Raises ValueError, saying why, where the file is not a readable video."""
    with _opened(path) as (av, container, stream):
        edges = _segment_edges(_duration(container, stream), seconds)
        container.seek(stream.start_time or 0, stream=stream)
        moments = edges[:-1, None] + np.diff(edges)[:, None] * (np.arange(frames) + 0.5) / frames
        shown = _frames_at(container, stream, moments.ravel())
        scaler, aspect = av.video.reformatter.VideoReformatter(), float(stream.sample_aspect_ratio or 1)
        for start, end in itertools.pairwise(edges.tolist()):
            yield Clip(
                start,
                end,
                np.stack([_picture(scaler, next(shown), aspect, size, crop) for _ in range(frames)]),
            )


def count_segments(path: str, seconds: float) -> int:
    with _opened(path) as (_, container, stream):
        return len(_segment_edges(_duration(container, stream), seconds)) - 1


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, Any, Any]]:
    av = import_extra("av", "video")
    try:
        with storage.open_file(path) as file:
            if not file.size():
                raise ValueError("the file is empty")
            # Else a playlist named like a video could make FFmpeg open other files or addresses.
            with av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
                yield av, container, _video_stream(av, container)
    except av.FFmpegError as error:
        raise ValueError(f"corrupt or not a video ({error.strerror})") from None


def _video_stream(av: Any, container: Any) -> Any:
    cover = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not streams:
        raise ValueError("it has no picture, only sound" if container.streams.audio else "it has no picture")
    return streams[0]


def _duration(container: Any, stream: Any) -> float:
    """From the packets, since headers lack or misstate it. Reading them costs little beside decoding."""
    first, last, end_of_file = math.inf, -math.inf, 0.0
    for packet in container.demux():
        moment = packet.dts if packet.pts is None else packet.pts
        if moment is not None and not packet.is_discard:
            end = float((moment + (packet.duration or 1)) * packet.time_base)
            end_of_file = max(end_of_file, end)  # the sound may run longer than the picture
            if packet.stream.index == stream.index:
                first, last = min(first, float(moment * packet.time_base)), max(last, end)
    if first >= last:
        raise ValueError("it has no frames")
    stated = (container.duration or 0) / 1e6
    if stated - end_of_file > min(MISSING_END_SECONDS, 0.2 * stated):
        raise ValueError(f"truncated: it holds {end_of_file:.1f} of {stated:.1f} s")
    return last - first


def _segment_edges(duration: float, seconds: float) -> np.ndarray:
    count = max(1, math.ceil(duration / seconds - SHORTEST_TAIL))
    if count > limits.SEGMENTS_PER_VIDEO:
        raise ValueError(f"{count:,} segments; the limit is {limits.SEGMENTS_PER_VIDEO:,}, so split it")
    return np.append(np.arange(count) * seconds, duration).round(6)


def _frames_at(container: Any, stream: Any, moments: np.ndarray) -> Iterator[Any]:
    """The frame on screen at each moment. Going by timestamps keeps variable frame rates right."""
    wanted, on_screen, origin = 0, None, None
    for frame in container.decode(stream):
        origin = frame.time if origin is None else origin
        while on_screen is not None and wanted < len(moments) and frame.time - origin > moments[wanted]:
            yield on_screen
            wanted += 1
        on_screen = frame
    if on_screen is None:
        raise ValueError("none of its frames can be decoded")
    yield from [on_screen] * (len(moments) - wanted)


def _picture(scaler: Any, frame: Any, pixel_aspect: float, size: int, crop: bool) -> np.ndarray:
    shown_width = frame.width * pixel_aspect
    scale = size / min(shown_width, frame.height)
    width, height = (round(shown_width * scale), round(frame.height * scale)) if crop else (size, size)
    pixels = scaler.reformat(frame, width, height, "rgb24", interpolation="BICUBIC").to_ndarray()
    top, left = (height - size) // 2, (width - size) // 2
    return np.rot90(pixels[top : top + size, left : left + size], round(frame.rotation / 90))
