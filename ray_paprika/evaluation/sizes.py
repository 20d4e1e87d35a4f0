"""What bounds the memory of a downstream fit. Needs no PyTorch, so that `check` can ask."""

POSITIONS = 1024  # the later segments of a longer sample carry no position
PADDED_SEGMENTS = 2**15  # in one piece of a batch, unless a single sample is longer


def fit_bytes(width: int, segments: int) -> int:
    """The features as read, encoded, and in two steps of scaling; and one padded piece with a gradient."""
    return 4 * width * (4 * segments + 2 * PADDED_SEGMENTS)
