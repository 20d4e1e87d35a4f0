"""Sizes past which input is refused. Each is far above real use."""

from ray_paprika.errors import UserError

STEPS = 1_000_000
TASKS = 250_000
ARCHIVE_FILES, ARCHIVE_BYTES = 500_000, 500_000_000  # of articles, unpacked
DOCUMENT_BYTES = 64_000_000  # of one article's file, unpacked and with its pictures
DOCUMENT_CHARACTERS = 2_000_000
DOCUMENT_MARKS = 200_000  # lines, tags and other markup, each of which a parser keeps as objects
DOCUMENT_DEPTH = 200
JSON_VALUES = 10_000_000
WORKBOOK_BYTES, WORKBOOK_RATIO = (
    8_000_000,
    100,
)  # it may unpack to the greater; a parsed cell is far larger than its text
YAML_CHARACTERS = 500_000
SEGMENTS_PER_VIDEO = 20_000
UNPACKED_BYTES, UNPACKED_RATIO = 128_000_000, 20  # a data file may unpack to the greater of these
MATCHES_PER_SEGMENT = 5_000
MEAN_MATCHES_PER_SEGMENT = 100
SETTINGS_DEPTH = 20
SETTINGS_ALIASED_CHARACTERS = 200_000


def refuse_above(limit: int, count: int, what: str, source: str, cure: str) -> None:
    if count > limit:
        raise UserError(f"{source} has {count:,} {what}; the limit is {limit:,}. {cure}")


def refuse_inflation(claimed_bytes: int, file_bytes: int) -> None:
    """Raises ValueError where a file unpacks to far more than any real data would."""
    if claimed_bytes > max(UNPACKED_BYTES, UNPACKED_RATIO * file_bytes):
        raise ValueError(
            f"its {file_bytes:,} bytes claim to unpack to {claimed_bytes:,}; the limit is "
            f"{UNPACKED_RATIO} times the file's size, so save it uncompressed"
        )
