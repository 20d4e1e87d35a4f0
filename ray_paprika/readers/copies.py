"""Recognising a video's features under another name or float type, by a few random projections."""

import functools

import numpy as np

SIGNATURE_SIZE = 16
SIGN_PERIOD = 1021
TOLERANCE = 0.005  # rounding to bfloat16 moves a signature by a third of this


@functools.cache
def _projections(width: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.RandomState(0)  # its stream never changes, and signatures are stored
    signs = random.choice(np.array([-1, 1], np.float32), (SIGN_PERIOD, SIGNATURE_SIZE))
    return random.standard_normal((width, SIGNATURE_SIZE)).astype(np.float32), signs


def signature(features: np.ndarray) -> np.ndarray:
    """The number of segments, then the projections. Signs that vary over time make the order count."""
    directions, signs = _projections(features.shape[1])
    projected = features @ directions * signs[np.arange(len(features)) % SIGN_PERIOD]
    return np.append(np.float32(len(features)), projected.sum(0))


def are_copies(signatures: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """For each row of signatures, whether its video has the features of one of the originals."""
    found = np.zeros(len(signatures), bool)
    if not len(signatures) or not len(originals):
        return found
    from scipy.spatial import KDTree

    for length in np.intersect1d(signatures[:, 0], originals[:, 0]):
        rows = np.flatnonzero(signatures[:, 0] == length)
        own, others = signatures[rows, 1:], originals[originals[:, 0] == length, 1:]
        reach = TOLERANCE * np.linalg.norm(own, axis=1)
        found[rows] = KDTree(others).query_ball_point(own, reach, return_length=True) > 0
    return found
