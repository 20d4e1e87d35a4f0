"""A file in a bucket, open for reading."""

import io
import os
import time
from typing import Any

import pyarrow as pa

from ray_paprika.store import buckets

PIECE_BYTES = 16 << 20
# Arrow puts the text of a SlowDown into the read's own buffer. If it does not fit, Arrow tries no more.
REFUSAL_DID_NOT_FIT = "Failed to flush response stream"


class BucketFile(io.RawIOBase):
    """Each read is a request."""

    def __init__(self, path: str, file: pa.NativeFile) -> None:
        self.path, self.file, self.position = path, file, 0

    def size(self) -> int:
        return int(self.file.size())

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size()}
        self.position = origins[whence] + offset
        return self.position

    def read(self, size: int = -1) -> bytes:
        data = self.read_at(self.size() if size < 0 else size, self.position)
        self.position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)

    def read_at(self, count: int, start: int) -> bytes:
        count = min(count, self.size() - start)
        if count <= 0:
            return b""
        with buckets.explained(self.path):
            for retry in range(buckets.S3_RETRIES - 1):
                try:
                    return bytes(self.file.read_at(count, start))
                except OSError as error:
                    if REFUSAL_DID_NOT_FIT not in str(error):
                        raise
                time.sleep(0.05 * 2**retry)
            return bytes(self.file.read_at(count, start))


class PieceReader(BucketFile):
    """For FFmpeg, which goes through a file in small steps with a look at its end. A read may come up short.

    FFmpeg would repeat a failed read or pass over it, so that ends the file, and is kept in `failure`.
    """

    def __init__(self, path: str, file: pa.NativeFile) -> None:
        super().__init__(path, file)
        self.pieces: dict[int, bytes] = {}
        self.failure: OSError | None = None

    def read_at(self, count: int, start: int) -> bytes:
        number, offset = divmod(start, PIECE_BYTES)
        if number not in self.pieces and not self.failure:
            self._fetch(number)
        return self.pieces.get(number, b"")[offset : offset + count]

    def _fetch(self, number: int) -> None:
        # A video's header and index lie at its ends, and its tracks may overlap two pieces.
        last = (self.size() - 1) // PIECE_BYTES
        kept = {0, number - 1, last - 1, last}
        self.pieces = {key: piece for key, piece in self.pieces.items() if key in kept}
        try:
            self.pieces[number] = super().read_at(PIECE_BYTES, number * PIECE_BYTES)
        except OSError as error:
            self.failure = error
