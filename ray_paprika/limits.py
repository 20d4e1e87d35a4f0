"""Sizes past which input is refused. Each is far above real use."""

from ray_paprika.errors import UserError

STEPS = 1_000_000
TASKS = 250_000
SEGMENTS_PER_VIDEO = 20_000
UNPACKED_BYTES, UNPACKED_RATIO = 128_000_000, 20  # a data file may unpack to the greater of these
MATCHES_PER_SEGMENT = 5_000
MEAN_MATCHES_PER_SEGMENT = 100
SETTINGS_DEPTH = 20
SETTINGS_ALIASED_CHARACTERS = 200_000


def refuse_above(limit: int, count: int, what: str, source: str, cure: str) -> None:
    if count > limit:
        raise UserError(f"{source} has {count:,} {what}; the limit is {limit:,}. {cure}")
