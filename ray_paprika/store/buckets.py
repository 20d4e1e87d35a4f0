"""Buckets of S3 and Google Cloud Storage: reaching them, and outlasting their bad moments."""

import datetime
import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow.fs as pafs

from ray_paprika.errors import UserError

S3_RETRIES = 11  # the pauses double, and add up to 51 s
GCS_RETRY_SECONDS = 60
CURES = {
    "s3": "check the bucket's name, AWS_ENDPOINT_URL and the AWS_* credentials",
    "gs": "check the bucket's name and GOOGLE_APPLICATION_CREDENTIALS",
}
CLIENT_ERROR = re.compile(r"AWS Error|google::cloud::Status|When resolving region")


class BucketError(OSError):
    """A request failed. That says nothing of the file, so it must not count as missing or damaged."""


def filesystem(path: str) -> pafs.FileSystem:
    scheme, _, inner = path.partition("://")
    if scheme == "s3":
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        return _s3(inner.partition("/")[0], endpoint)
    if scheme == "gs":
        return _gcs(os.environ.get("STORAGE_EMULATOR_HOST"))
    raise UserError(f"Cannot open {path}. Give a path, or an s3:// or gs:// URI.")


class _PatientS3(pafs.S3FileSystem):
    def __init__(self, bucket: str, endpoint: str | None) -> None:
        self.address = bucket, endpoint
        place = {"endpoint_override": endpoint} if endpoint else {"region": pafs.resolve_s3_region(bucket)}
        # The "standard" strategy has a quota of retries, which many threads use up in seconds.
        super().__init__(retry_strategy=pafs.AwsDefaultS3RetryStrategy(S3_RETRIES), **place)

    def __reduce__(self) -> Any:
        """Ray Train sends it to the workers, and Arrow's own copy would lose the retries."""
        return _s3, self.address


@functools.cache
def _s3(bucket: str, endpoint: str | None) -> pafs.FileSystem:
    return _PatientS3(bucket, endpoint)


@functools.cache
def _gcs(emulator: str | None) -> pafs.FileSystem:
    patience = datetime.timedelta(seconds=GCS_RETRY_SECONDS)  # its own 15 minutes would look like a hang
    if not emulator:
        return pafs.GcsFileSystem(retry_time_limit=patience)
    scheme, _, address = emulator.rpartition("://")
    return pafs.GcsFileSystem(
        anonymous=True, scheme=scheme or "http", endpoint_override=address, retry_time_limit=patience
    )


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Adds the cure to a request that has failed for good."""
    try:
        yield
    except BucketError:
        raise
    except OSError as error:
        if not CLIENT_ERROR.search(str(error)):
            raise
        reason = str(error).strip().partition(" error_info=")[0]
        cure = CURES[path.partition("://")[0]]
        raise BucketError(
            f"Cannot reach {path} ({reason}). If the service was busy or away, "
            f"the same command goes on from here. Else, on every node, {cure}."
        ) from None
