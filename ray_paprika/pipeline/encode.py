"""Features or videos → adapted features: `<output>/encode/<adapter and input>/features/<video>.npz`.

Results are kept by the content of their source, so only new and changed files are encoded.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ray_paprika.errors import UserError
from ray_paprika.pipeline.digests import way_to, with_digests
from ray_paprika.pipeline.extract import Extraction, Extractor, not_yet_stored
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.knowledge import KnowledgeStage, local_device
from ray_paprika.pipeline.named_features import link_by_name
from ray_paprika.readers import features as feature_files
from ray_paprika.readers.features import Video
from ray_paprika.readers.listing import Files, VideoFile
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.runtime.parallel import run_here
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.locks import exclusive
from ray_paprika.store.stage import Stage

VERSION = 1
JOB_BYTES = 1 << 25  # of input
RAY_FROM_BYTES = 1 << 28  # below it, one process is done about when Ray would have started


def encode_files(knowledge: KnowledgeStage, model: Stage[Any], path: str, files: Files) -> dict[str, Any]:
    """`files` are those found at `path`. The model is built."""
    config = knowledge.build().config
    reading = feature_files.reading_settings(config.corpus)
    place = f"{config.output}/encode/{fingerprint([VERSION, model, way_to(config, path), reading])}"
    by_content = f"{place}/by_content"
    files = with_digests(config, files)
    listed = list(zip(files, files.table["digest"].to_pylist(), strict=True))

    with exclusive(f"{place}/.lock"):
        missing = not_yet_stored(by_content, files)
        failures = _run(knowledge, model, by_content, missing) if missing else {}
        problems = [f"{file.path}: {failures[digest]}" for file, digest in listed if digest in failures]
        report_unreadable(config, sorted(problems), config.output)
        wanted = {f"{file.id}.npz": digest for file, digest in listed if digest not in failures}
        if not wanted:
            raise UserError(f"No video of {path} is readable. Mend the files listed above.")
        link_by_name(by_content, wanted, place)
        stored = {entry.name.removesuffix(".npz") for entry in storage.walk(by_content)}
        for outdated in stored.difference(wanted.values()):
            storage.delete(f"{by_content}/{outdated}.npz")
    return {"videos": len(wanted), "model": model / "adapter", "features": f"{place}/features"}


def _run(knowledge: KnowledgeStage, model: Stage[Any], folder: str, files: Files) -> dict[str, str]:
    """Returns why a digest's file is unreadable."""
    config, jobs = knowledge.config, list(_into_jobs(files))
    make_worker = functools.partial(_Worker, knowledge, model / "adapter", model.fingerprint, folder)
    if files.table["size"].to_numpy().sum() >= RAY_FROM_BYTES and len(jobs) > 1:
        is_video = [name.lower().endswith(VIDEO_SUFFIXES) for name in files.table["name"].to_pylist()]
        if any(is_video):  # a GPU helps with these, but not with the small adapter
            InputReader(knowledge).extraction.run("the", files.where(np.array(is_video)))
        found = run_actors(config, "Encoding", jobs, make_worker, gpu_helps=False)
    else:
        found = run_here("Encoding", jobs, make_worker(local_device(config)))
    return {digest: problem for failures in found for digest, problem in failures.items()}


def _into_jobs(files: Files) -> Iterator[Files]:
    sizes = files.table["size"].to_numpy()
    job_of_file = (np.cumsum(sizes) - sizes) // JOB_BYTES
    starts = np.unique(job_of_file, return_index=True)[1].tolist()
    for start, stop in zip(starts, [*starts[1:], len(files)], strict=True):
        yield files[start:stop]


class _Worker:
    def __init__(self, knowledge: KnowledgeStage, adapter: str, name: str, folder: str, device: str) -> None:
        from ray_paprika.pretraining.adapter import Adapter

        self.reader, self.folder = InputReader(knowledge, device), folder
        self.adapter = Adapter.load(adapter).to(device)
        self.encoder = f"adapter {name}"  # recorded, so that these never pass for raw features

    def __call__(self, files: Files) -> dict[str, str]:
        failures = {}
        for file, digest in zip(files, files.table["digest"].to_pylist(), strict=True):
            try:
                video = self.reader(file)
            except ValueError as error:
                failures[digest] = str(error)
                continue
            features = self.adapter.encode(video.features)
            adapted = dataclasses.replace(video, features=features, encoder=self.encoder)
            feature_files.write_video(f"{self.folder}/{digest}.npz", adapted)
        return failures


class InputReader:
    """Reads a feature file or a video file into the space of the step embeddings."""

    def __init__(self, knowledge: KnowledgeStage, device: str | None = None) -> None:
        self.config, self.manifest, self.device = knowledge.config, knowledge.manifest, device

    def __call__(self, file: VideoFile) -> Video:
        """Raises ValueError where the file is unreadable."""
        if file.path.lower().endswith(VIDEO_SUFFIXES):
            return self._extractor.video(file, self.manifest.width)
        video = feature_files.read_video(file, self.manifest.width, self.config.corpus)
        feature_files.require_one_encoder(
            [(video.encoder, file.path), (self.manifest.encoder, "the step embeddings")]
        )
        return video

    @property
    def extraction(self) -> Extraction:
        if not self.manifest.encoder:
            raise UserError("To read video files, set encoder.name to the encoder of your step embeddings.")
        return Extraction(self.config, self.manifest.encoder, self.config.corpus.segment_seconds)

    @functools.cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self.extraction, self.device or local_device(self.config))
