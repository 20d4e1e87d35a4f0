"""Video files → features: `<output>/extracted/<encoder and seconds>/<digest of the video>.npz`.

This is the dearest work of all, so it has no version and nothing else is in its key.
"""

import contextlib
import functools
import io
import math
import zipfile
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ray_paprika.encoders.encoding import encode_file, frame_format
from ray_paprika.pipeline.adoption import adoptable
from ray_paprika.pipeline.digests import file_digest
from ray_paprika.readers.features import Video, read_video, write_video
from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.runtime import capacity, session
from ray_paprika.runtime.parallel import ATTEMPTS
from ray_paprika.runtime.serving import ServerLost, Servers, serving
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.settings.schema import Config, VideoSource
from ray_paprika.store import storage
from ray_paprika.store.extracted import extraction_folder
from ray_paprika.store.locks import exclusive

MOST_JOBS = 20_000  # beyond it, a job holds several videos


@dataclass(frozen=True)
class Extraction:
    config: Config
    encoder: str
    seconds: float

    @property
    def folder(self) -> str:
        return extraction_folder(self.config.output, self.encoder, self.seconds)

    def path(self, digest: str) -> str:
        return f"{self.folder}/{digest}.npz"

    def run(self, name: str, files: Files) -> dict[str, str]:
        """Extract what is missing of files with digests. Returns why a digest's video cannot be decoded."""
        with exclusive(f"{self.folder}/.lock"):
            missing, title = self._adopt(not_yet_stored(self.folder, files)), f"Extracting {name} videos"
            for _ in range(ATTEMPTS - 1):
                with contextlib.suppress(ServerLost):
                    return self._extract(title, missing)
                missing = not_yet_stored(self.folder, missing)
            return self._extract(title, missing)

    def _extract(self, title: str, files: Files) -> dict[str, str]:
        """On CPUs each actor decodes and encodes. With GPUs, every core decodes for the actors on them."""
        config, size = self.config, math.ceil(len(files) / MOST_JOBS) or 1
        jobs = [files[start : start + size] for start in range(0, len(files), size)]
        spreads = len(jobs) > 1 and not session.works_in_place()
        if spreads and (slots := capacity.actor_slots(config, len(jobs), capacity.HEAVY)).gpus:
            with serving(config, functools.partial(_load_encoder, self.encoder), slots) as servers:
                resources = config.resources.model_copy(update={"actors": None})
                every_core = config.model_copy(update={"resources": resources})
                worker = functools.partial(ServedExtractor, self, servers)
                failures = run_actors(every_core, title, jobs, worker, gpu_helps=False)
        else:
            failures = run_actors(config, title, jobs, functools.partial(Extractor, self))
        return {digest: problem for found in failures for digest, problem in found.items()}

    def _adopt(self, files: Files) -> Files:
        """Take over what format 1 extracted. Returns the other files."""
        found = adoptable(self.config.output, self.encoder, self.seconds, files) if files else {}
        is_found = files.has_id_in(found)

        def link(row: dict[str, str]) -> None:
            storage.link(found[row["id"]], self.path(row["digest"]))

        storage.map_on(self.folder, link, files.where(is_found).table.select(["id", "digest"]).to_pylist())
        return files.where(~is_found)


def not_yet_stored(folder: str, files: Files) -> Files:
    """One file for each content whose `<digest>.npz` in the folder is absent or cut."""
    stored = {entry.name.removesuffix(".npz") for entry in storage.walk(folder)}
    digests = files.table["digest"].to_pylist()
    present = sorted(stored.intersection(digests))
    are_whole = storage.map_files(is_whole, [f"{folder}/{digest}.npz" for digest in present])
    done = {digest for digest, whole in zip(present, are_whole, strict=True) if whole}
    wanted = np.zeros(len(files), bool)
    for row, digest in enumerate(digests):
        wanted[row] = digest not in done
        done.add(digest)
    return files.where(wanted)


def is_whole(path: str) -> bool:
    with storage.open_file(path) as file:
        return zipfile.is_zipfile(io.BytesIO(file.read_at(1024, max(0, file.size() - 1024))))


class Extractor:
    """Extracts in this process. The encoder is loaded when a video first needs it."""

    def __init__(self, extraction: Extraction, device: str) -> None:
        self.extraction, self.device = extraction, device

    def __call__(self, files: Files) -> dict[str, str]:
        failures = {}
        for file, digest in zip(files, files.table["digest"].to_pylist(), strict=True):
            try:
                self._store(file, self.extraction.path(digest))
            except ValueError as error:
                failures[digest] = str(error)
        return failures

    def video(self, file: VideoFile, width: int) -> Video:
        """One file's features, which are kept. Raises ValueError where it is no readable video."""
        path = self.extraction.path(file_digest(file))
        if not (storage.exists(path) and is_whole(path)):
            self._store(file, path)
        return read_video(file._replace(path=path), width, VideoSource())

    def _store(self, file: VideoFile, path: str) -> None:
        name, seconds = self.extraction.encoder, self.extraction.seconds
        write_video(
            path, encode_file(self._encoder, name, file, seconds, self.extraction.config.encoder.batch_size)
        )

    @functools.cached_property
    def _encoder(self) -> Any:
        return _load_encoder(self.extraction.encoder, self.device)


class ServedExtractor(Extractor):
    """Decodes in this process, which never imports PyTorch, and has the frames encoded on a GPU."""

    def __init__(self, extraction: Extraction, servers: Servers, device: str) -> None:
        super().__init__(extraction, device)
        self.servers = servers

    @functools.cached_property
    def _encoder(self) -> Any:
        frames, size, crop = self.servers.call(frame_format)
        encode = functools.partial(self.servers.call, lambda encoder, clips: encoder.encode_video(clips))
        return SimpleNamespace(frames=frames, size=size, crop=crop, encode_video=encode)


def _load_encoder(name: str, device: str) -> Any:
    from ray_paprika.encoders.video_encoders import load_encoder

    return load_encoder(name, device)
