"""Video files → one `<video>.npz` of features each."""

import functools

from ray_paprika.pipeline.sources import Selection
from ray_paprika.readers.features import VideoFile, write_video
from ray_paprika.runtime.parallel import run_pool
from ray_paprika.settings.schema import Config, VideoSource
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact, exclusive


def extraction_place(config: Config, source: VideoSource) -> Artifact:
    """Videos come and go, so this stage has no manifest. Each video has its own record of success."""
    return Artifact.of(
        config.output, "extract", config.encoder_name, source.video_folder, source.segment_seconds
    )


def extract_features(config: Config, selection: Selection) -> tuple[list[VideoFile], list[str]]:
    """The feature files, and a line for each video that cannot be decoded and will be tried again."""
    place, files = extraction_place(config, selection.source), selection.files

    def outcomes() -> dict[str, storage.Entry]:
        return {entry.name: entry for entry in storage.list_files(place.folder, missing_ok=True)}

    def pending() -> list[VideoFile]:
        known = outcomes()
        return [
            f for f in files if _failure(f) not in known and not {_success(f), _output(f)} <= known.keys()
        ]

    with exclusive(place / ".lock"):
        known = outcomes()
        for file in files:
            if _failure(file) in known:
                storage.delete(place / _failure(file))
        worker = functools.partial(ExtractWorker, config, place, selection.source.segment_seconds)
        run_pool(config, f"Extracting {selection.name} videos", worker, pending, len(files))
        known = outcomes()
        problems = [
            f"{f.path}: {storage.read_text(place / _failure(f))}" for f in files if _failure(f) in known
        ]
    done = [(file, known[_output(file)]) for file in files if _failure(file) not in known]
    return [VideoFile(file.id, place / out.name, out.size, file.stamp) for file, out in done], sorted(
        problems
    )


def _output(file: VideoFile) -> str:
    return f"features/{file.id}.npz"


def _success(file: VideoFile) -> str:
    return f"done/{file.id}/{file.stamp.replace('/', '-')}"


def _failure(file: VideoFile) -> str:
    return f"failed/{file.id}.txt"


class ExtractWorker:
    def __init__(self, config: Config, place: Artifact, seconds: float, device: str) -> None:
        from ray_paprika.encoders.video_encoders import encode_file, load_encoder

        name, self.place = str(config.encoder_name), place
        self.encode = functools.partial(
            encode_file,
            load_encoder(name, device),
            name,
            seconds=seconds,
            batch_size=config.encoder.batch_size,
        )

    def __call__(self, file: VideoFile) -> None:
        # What an earlier file of this name left must not pass for this one's.
        for entry in storage.list_files(self.place / f"done/{file.id}", missing_ok=True):
            storage.delete(self.place / f"done/{file.id}/{entry.name}")
        storage.delete(self.place / _output(file))
        try:
            write_video(self.place / _output(file), self.encode(file))
        except ValueError as error:
            storage.write_bytes(self.place / _failure(file), str(error).encode())
        else:
            storage.write_bytes(self.place / _success(file), b"")
