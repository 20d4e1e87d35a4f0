"""Video files → features: `<output>/extracted/<encoder and seconds>/<digest of the video>.npz`.

This is the dearest work of all, so it has no version and nothing else is in its key.
"""

import functools
import io
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ray_paprika.readers.features import write_video
from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.artifacts import fingerprint
from ray_paprika.store.locks import exclusive

MOST_JOBS = 20_000  # beyond it, a job holds several videos


@dataclass(frozen=True)
class Extraction:
    config: Config
    encoder: str
    seconds: float

    @property
    def folder(self) -> str:
        return f"{self.config.output}/extracted/{fingerprint([self.encoder, self.seconds])}"

    def path(self, digest: str) -> str:
        return f"{self.folder}/{digest}.npz"

    def run(self, name: str, files: Files) -> dict[str, str]:
        """Extract what is missing of files with digests. Returns why a digest's video cannot be decoded."""
        with exclusive(f"{self.folder}/.lock"):
            missing = self.missing(files)
            size = math.ceil(len(missing) / MOST_JOBS) or 1
            jobs = [missing[start : start + size] for start in range(0, len(missing), size)]
            worker = functools.partial(_ExtractWorker, self)
            failures = run_actors(self.config, f"Extracting {name} videos", jobs, worker)
        return {digest: problem for found in failures for digest, problem in found.items()}

    def missing(self, files: Files) -> Files:
        """One file for each content whose features are absent or cut."""
        stored = {entry.name.removesuffix(".npz") for entry in storage.walk(self.folder)}
        digests = files.table["digest"].to_pylist()
        present = [self.path(digest) for digest in stored.intersection(digests)]
        done = {
            path for path, whole in zip(present, storage.map_files(is_whole, present), strict=True) if whole
        }
        wanted = np.zeros(len(files), bool)
        for row, path in enumerate(map(self.path, digests)):
            wanted[row] = path not in done
            done.add(path)
        return files.where(wanted)

    def extractor(self, device: str) -> Callable[[VideoFile, str], None]:
        """Stores a file's features under its digest. Raises ValueError where it is no readable video."""
        from ray_paprika.encoders.video_encoders import encode_file, load_encoder

        encoder, batch_size = load_encoder(self.encoder, device), self.config.encoder.batch_size

        def extract(file: VideoFile, digest: str) -> None:
            write_video(self.path(digest), encode_file(encoder, self.encoder, file, self.seconds, batch_size))

        return extract


def is_whole(path: str) -> bool:
    with storage.open_file(path) as file:
        return zipfile.is_zipfile(io.BytesIO(file.read_at(1024, max(0, file.size() - 1024))))


class _ExtractWorker:
    def __init__(self, extraction: Extraction, device: str) -> None:
        self.extract = extraction.extractor(device)

    def __call__(self, files: Files) -> dict[str, str]:
        failures = {}
        for file, digest in zip(files, files.table["digest"].to_pylist(), strict=True):
            try:
                self.extract(file, digest)
            except ValueError as error:
                failures[digest] = str(error)
        return failures
