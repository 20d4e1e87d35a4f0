"""Pictures for the planner and the teacher, from picture files and from videos."""

import io
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageOps

from ray_paprika.errors import UserError
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.readers.video import Clip, read_clips
from ray_paprika.store import storage

FRAME_SIZE = 512
FRAME_SECONDS = 1.0


def read_picture(path: str) -> Image.Image:
    """A picture file, or the end of a clip."""
    if is_clip(path):
        return Image.fromarray(latest_frames(path, FRAME_SECONDS, 1, FRAME_SIZE)[0])
    data = storage.read_bytes(path)
    try:
        return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the picture {path}. Give a JPEG or PNG file, or a video.") from error


def latest_frames(path: str, seconds: float, frames: int, size: int, crop: bool = True) -> np.ndarray:
    """A clip's last segment, or a picture held still: (frames, size, size, 3)."""
    if is_clip(path):
        return deque(clips_of(path, seconds, frames, size, crop), maxlen=1)[0].frames
    square = (ImageOps.fit if crop else Image.Image.resize)(read_picture(path), (size, size))
    return np.stack([np.asarray(square)] * frames)


def frames_at(path: str, moments: Sequence[float]) -> list[Image.Image]:
    """A video's frame at each of the ascending moments, to the second. Those past its end get its last."""
    frames: list[np.ndarray] = []
    for clip in clips_of(path, FRAME_SECONDS, 1, FRAME_SIZE):
        frames += [clip.frames[0] for moment in moments[len(frames) :] if moment < clip.end]
        if len(frames) == len(moments):
            break
    frames += [clip.frames[0]] * (len(moments) - len(frames))
    return [Image.fromarray(frame) for frame in frames]


def is_clip(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def clips_of(path: str, seconds: float, frames: int, size: int, crop: bool = True) -> Iterator[Clip]:
    try:
        yield from read_clips(path, seconds, frames, size, crop)
    except ValueError as error:
        raise UserError(f"Cannot read the video {path}: {error}. Mend or replace the file.") from None


def jpeg(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
