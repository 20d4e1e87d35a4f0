"""One video's array → a row and a time span for each segment. Raises ValueError, saying why not."""

import numpy as np

from ray_paprika import limits

FEW_CLIPS = 4  # a middle axis this short is a segment's clips; the release has 3
MANY_CLIPS = 16  # one longer than this and than the first axis looks like time, behind a batch axis
USUAL_WIDTHS = {256, 384, 512, 640, 768, 1024, 1152, 1280, 1408, 1536, 2048, 2304, 4096}


def arrange(array: np.ndarray, width: int, timed_rows: int | None = None) -> np.ndarray:
    """As (rows, clips, width). `timed_rows` is the number of times that came with the array."""
    shape = array.shape
    if array.dtype.kind not in "fiu":
        raise ValueError(f"values of type {array.dtype}, not numbers")
    while array.ndim > 2 and array.shape[-1] == 1 != width:  # left by a network's last pooling
        array = array[..., 0]
    if array.ndim > 2 and len(array) == 1 and _has_batch_axis(array, width, timed_rows):
        array = array[0]
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(f"shape {shape}, not (segments, width) or (segments, clips, width)")
    if array.ndim == 2:
        array = (array.T if _is_transposed(array, width, timed_rows) else array)[:, None]
    rows, clips, found_width = array.shape
    if found_width != width:
        raise ValueError(
            f"width {found_width}, but {width} is expected: "
            "features, step embeddings and adapter must share one encoder"
        )
    if clips > max(MANY_CLIPS, rows) and timed_rows != rows:
        raise ValueError(maybe_batch(shape))
    return array


def maybe_batch(shape: tuple[int, ...]) -> str:
    return (
        f"shape {shape} may be a batch of videos, or one video's (segments, clips, width): "
        "give one video at a time, or average the clips first"
    )


def _has_batch_axis(array: np.ndarray, width: int, timed_rows: int | None) -> bool:
    """Whether an array that starts with an axis of one is more than one segment's clips."""
    if array.ndim > 3 or array.shape[-1] != width:
        return True
    return array.shape[1] > FEW_CLIPS if timed_rows is None else timed_rows != 1


def _is_transposed(array: np.ndarray, width: int, timed_rows: int | None) -> bool:
    rows, columns = array.shape
    if rows != width:
        return False
    if columns == width:
        # Neighbours in time are alike, and an encoder's neighbouring dimensions are not.
        with np.errstate(all="ignore"):
            down, across = (np.abs(np.diff(array.astype(np.float32), axis=axis)).mean() for axis in (0, 1))
        return bool(width >= 16 and across < 0.8 * down)
    if timed_rows is not None:
        return timed_rows == columns
    if columns in USUAL_WIDTHS:
        raise ValueError(
            f"shape {array.shape} is another encoder's width {columns} or a transposed array: "
            f"save it as (segments, {width})"
        )
    return True


def mean_of_clips(array: np.ndarray) -> np.ndarray:
    """(rows, width) float32, from (rows, clips, width)."""
    clips = array.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = array.astype(np.float32, copy=False)
        rows = numbers[:, 0] if clips == 1 else np.einsum("scd->sd", numbers) / np.float32(clips)
    if not np.isfinite(rows).all():
        raise ValueError("NaN or infinite values")
    return np.ascontiguousarray(rows)


def refuse_too_many(segments: int) -> None:
    if segments > limits.SEGMENTS_PER_VIDEO:
        raise ValueError(
            f"{segments:,} segments; the limit is {limits.SEGMENTS_PER_VIDEO:,}, so split it, "
            "or set row_seconds if its rows are frames"
        )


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
        last_length = start[-1] - start[-2] if segments > 1 else seconds
        end = np.append(start[1:], start[-1] + last_length)
    elif given.ndim == 3 or (columns == 2 and not two_clip_starts):
        end = last
    else:
        end = last + (last - start) / (columns - 1)
    if not ((end > start).all() and (start[1:] >= start[:-1]).all() and np.isfinite(end - start).all()):
        raise ValueError("times must rise, and each segment must end after it starts")
    return np.stack([start, end], 1).round(6)


def pool(rows: np.ndarray, times: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """Average the rows whose middles fall in the same stretch of `seconds`; with each average's span."""
    stretch = np.floor(times.mean(1) / seconds + 1e-9)
    firsts = np.flatnonzero(np.diff(stretch, prepend=-np.inf))
    counts = np.diff(firsts, append=len(rows))
    means = np.add.reduceat(rows, firsts) / counts[:, None].astype(np.float32)
    return means, np.stack([times[firsts, 0], times[firsts + counts - 1, 1]], 1)
