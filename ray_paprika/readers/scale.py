"""Feature files that are far off the others' scale, such as normalized ones among raw ones.

Scores are dot products, so one such file would take all the matches or none, and skew the adapter's inputs.
"""

import numpy as np

from ray_paprika.errors import UserError

FAR_OFF = 6  # times the usual scale, either way; normalizing shrinks CLIP's vectors about ten times


def scale_of(features: np.ndarray) -> float:
    """The median length of a video's rows, leaving out rows of zeros."""
    lengths = np.sqrt(np.einsum("sd,sd->s", features, features))
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 0.0


def usual_scale(scales: np.ndarray) -> float:
    return float(np.quantile(scales[scales > 0], 0.5, method="lower")) if (scales > 0).any() else 0.0


def off_scale(scales: np.ndarray) -> dict[int, str]:
    """The problem of each video that is far off, by its place among the scales. NaN stands for unknown."""
    usual = usual_scale(scales)
    far_off = np.flatnonzero((scales > usual * FAR_OFF) | (scales < usual / FAR_OFF))
    return {int(place): _problem(float(scales[place]), usual) for place in far_off}


def _problem(scale: float, usual: float) -> str:
    if not scale:
        return "all zeros, as a failed extraction leaves"
    return (
        f"off the others' scale: its rows have length {scale:.3g}, theirs {usual:.3g}; normalize all or none"
    )


def require_same_scale(name: str, scale: float, corpus_scale: float) -> None:
    if max(scale, corpus_scale) > FAR_OFF * min(scale, corpus_scale):
        raise UserError(
            f"The features in {name} are off the corpus's scale: their rows have length {scale:.3g}, and the "
            f"corpus's {corpus_scale:.3g}. Extract both in the same way, and normalize both or neither."
        )
