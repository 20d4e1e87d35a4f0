"""Which files make up the corpus and each benchmark. Needs no Ray."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ray_paprika.errors import UserError, listing
from ray_paprika.pipeline.digests import joint_digest, with_digests
from ray_paprika.pipeline.speech import find_speech
from ray_paprika.readers.annotations import Annotations, read_benchmarks
from ray_paprika.readers.features import reading_settings
from ray_paprika.readers.listing import Files, find_files
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES, video_id_of
from ray_paprika.settings.schema import Config, VideoSource

Finder = Callable[[str, tuple[str, ...]], Files]


@dataclass(eq=False)
class Selection:
    name: str
    source: VideoSource
    files: Files
    left_out: int  # corpus: held out by id; benchmark: annotated but without a file
    digest: str | None = None

    def identify(self, config: Config) -> str:
        """A hash of the videos' ids and contents. From then on, `files` has their digests."""
        if self.digest is None:
            self.files = with_digests(config, self.files)
            self.digest = joint_digest(self.files)
        return self.digest

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"files": None}  # a worker gets the files of its own shard only


class Sources:
    """Lists each folder and reads each table once, however many settings a sweep asks with."""

    def __init__(self) -> None:
        self.find: Finder = functools.cache(find_files)
        self.known: dict[tuple[str, ...], Any] = {}

    def annotations(self, config: Config) -> dict[str, Annotations]:
        benchmarks = config.benchmarks
        return self._once(("annotations", repr(benchmarks)), lambda: read_benchmarks(benchmarks))

    def corpus(self, config: Config) -> Selection:
        notes = self.annotations(config).values()
        return self._once(("corpus", *_key(config)), lambda: select_corpus(config, notes, self.find))

    def benchmark(self, config: Config, name: str) -> Selection:
        notes = self.annotations(config)[name]
        return self._once(
            ("benchmark", name, *_key(config)), lambda: select_benchmark(config, name, notes, self.find)
        )

    def held_out(self, config: Config) -> list[Selection]:
        notes = self.annotations(config)
        return self._once(("held out", *_key(config)), lambda: select_held_out(config, notes, self.find))

    def speech(self, config: Config) -> Selection:
        def select() -> Selection:
            listed = _files(config.corpus, "corpus", self.find).ids.to_pylist()
            annotated = [video for notes in self.annotations(config).values() for video in notes.videos]
            files = find_speech(config, self.corpus(config).files, listed + annotated)
            return Selection("subtitles", config.corpus, files, 0)

        return self._once(("speech", *_key(config)), select)

    def _once(self, key: tuple[str, ...], make: Callable[[], Any]) -> Any:
        if key not in self.known:
            self.known[key] = make()
        return self.known[key]


def _key(config: Config) -> tuple[str, str]:
    return repr(config.corpus), repr(config.benchmarks)


def select_all(name: str, source: VideoSource) -> Selection:
    return Selection(name, source, _files(source, name, find_files), 0)


def select_corpus(config: Config, annotations: Iterable[Annotations], find: Finder = find_files) -> Selection:
    files = _files(config.corpus, "corpus", find)
    if config.corpus.videos is not None:
        wanted = {video_id_of(name) for name in config.corpus.videos}
        files = files.where(files.has_id_in(wanted))
        if absent := sorted(wanted.difference(files.ids.to_pylist())):
            raise UserError(
                f"corpus.videos lists ids that the corpus lacks:{listing(absent)}\n"
                "It takes the ids to keep; a folder of videos goes in corpus.video_folder."
            )
    held_out = {name for benchmark in annotations for name in benchmark.held_out}
    kept = files.where(~files.has_id_in(held_out))
    refuse_empty_corpus(len(kept))
    return Selection("corpus", config.corpus, kept, len(files) - len(kept))


def refuse_empty_corpus(videos: int) -> None:
    if not videos:
        raise UserError("No corpus video is left once the validation and test videos are held out. Add some.")


def select_benchmark(
    config: Config, name: str, annotations: Annotations, find: Finder = find_files
) -> Selection:
    source = benchmark_source(config, name)
    files = _files(source, f"benchmarks.{name}", find)
    files = files.where(files.has_id_in(annotations.videos))
    if not files:
        raise UserError(
            f"None of the videos in {config.benchmarks[name].annotations} is in {files.folder}. "
            f"Ids must be the files' names; one annotated id is {next(iter(annotations.videos))!r}."
        )
    return Selection(name, source, files, len(annotations.videos) - len(files))


def select_held_out(
    config: Config, annotations: dict[str, Annotations], find: Finder = find_files
) -> list[Selection]:
    """The validation and test videos of each benchmark that has files of any."""
    selections = []
    for name, notes in annotations.items():
        source = benchmark_source(config, name)
        files = _files(source, f"benchmarks.{name}", find)
        if held_out := files.where(files.has_id_in(notes.held_out)):
            selections.append(Selection(f"{name} (held out)", source, held_out, 0))
    return selections


def benchmark_source(config: Config, name: str) -> VideoSource:
    """What a benchmark does not say about its files, it takes from the corpus."""
    benchmark = config.benchmarks[name]
    if not benchmark.folder:
        return config.corpus
    own = benchmark.model_dump(include=benchmark.model_fields_set & reading_settings(benchmark).keys())
    return benchmark.model_copy(update=reading_settings(config.corpus) | own)


def _files(source: VideoSource, key: str, find: Finder) -> Files:
    if source.video_folder:
        return find(source.video_folder, VIDEO_SUFFIXES)
    if source.features:
        return find(source.features, FEATURE_SUFFIXES)
    raise UserError(f"Set {key}.features to a folder of features, or {key}.video_folder to one of videos.")
