"""Which files make up the corpus and each benchmark. Needs no Ray."""

from collections.abc import Iterable
from typing import NamedTuple

from ray_paprika.errors import UserError, listing
from ray_paprika.readers.annotations import Annotations, read_benchmarks
from ray_paprika.readers.features import VideoFile, find_files, reading_settings
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES, video_id_of
from ray_paprika.settings.schema import Config, VideoSource


class Selection(NamedTuple):
    name: str
    source: VideoSource
    files: list[VideoFile]
    left_out: int  # corpus: held out for a benchmark; benchmark: annotated but without a file


def all_annotations(config: Config) -> dict[str, Annotations]:
    return read_benchmarks(config.benchmarks)


def select_all(name: str, source: VideoSource) -> Selection:
    return Selection(name, source, _files(source, name), 0)


def select_corpus(config: Config, annotations: Iterable[Annotations]) -> Selection:
    files = _files(config.corpus, "corpus")
    if config.corpus.videos is not None:
        wanted = {video_id_of(name) for name in config.corpus.videos}
        if absent := sorted(wanted - {file.id for file in files}):
            raise UserError(
                f"corpus.videos lists ids that the corpus lacks:{listing(absent)}\n"
                "It takes the ids to keep; a folder of videos goes in corpus.video_folder."
            )
        files = [file for file in files if file.id in wanted]
    held_out = {name for benchmark in annotations for name in benchmark.held_out}
    kept = [file for file in files if file.id not in held_out]
    if not kept:
        raise UserError("No corpus video is left once the validation and test videos are held out. Add some.")
    return Selection("corpus", config.corpus, kept, len(files) - len(kept))


def select_benchmark(config: Config, name: str, annotations: Annotations) -> Selection:
    benchmark = config.benchmarks[name]
    source = benchmark if benchmark.features or benchmark.video_folder else config.corpus
    if source is benchmark:
        own = benchmark.model_dump(include=benchmark.model_fields_set & reading_settings(benchmark).keys())
        source = benchmark.model_copy(update=reading_settings(config.corpus) | own)
    files = [file for file in _files(source, f"benchmarks.{name}") if file.id in annotations.videos]
    if not files:
        raise UserError(
            f"None of the videos in {benchmark.annotations} is in {source.features or source.video_folder}. "
            f"Ids must be the files' names; one annotated id is {next(iter(annotations.videos))!r}."
        )
    return Selection(name, source, files, len(annotations.videos) - len(files))


def _files(source: VideoSource, key: str) -> list[VideoFile]:
    if source.video_folder:
        return find_files(source.video_folder, VIDEO_SUFFIXES)
    if source.features:
        return find_files(source.features, FEATURE_SUFFIXES)
    raise UserError(f"Set {key}.features to a folder of features, or {key}.video_folder to one of videos.")
