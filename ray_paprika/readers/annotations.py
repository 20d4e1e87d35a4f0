"""Annotated videos, ready for use: steps in order, splits that leak nothing, and times that fit."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from ray_paprika import console
from ray_paprika.errors import UserError, listing
from ray_paprika.readers import splits
from ray_paprika.readers.annotation_formats import AnnotatedVideo as AnnotatedVideo
from ray_paprika.readers.annotation_formats import Step as Step
from ray_paprika.readers.annotation_formats import read_coin, read_crosstask, read_table
from ray_paprika.readers.label_studio import is_export, read_label_studio
from ray_paprika.readers.splits import SPLITS as SPLITS
from ray_paprika.readers.timing import Agreement, compare_times
from ray_paprika.settings.schema import AnnotatedSource, Benchmark, Corpus, VideoSource

FAR_PAST = 2  # times a video's length; steps that reach so far would mislabel it


@dataclass
class Annotations:
    videos: dict[str, AnnotatedVideo]  # steps in time order
    tasks: list[str]  # class id → name
    steps: dict[str, str]  # key → name, in the order of class ids
    skipped_steps: int  # negative or reversed times
    reordered_videos: int
    drawn_splits: list[str] = field(default_factory=list)  # those that the file does not give
    tested_elsewhere: int = 0  # videos left out because another benchmark tests on them
    listed_steps: dict[str, list[str]] = field(default_factory=dict)  # by task, where the format has an order

    @property
    def held_out(self) -> set[str]:
        return {name for name, video in self.videos.items() if video.split != "train"}

    def in_split(self, split: str) -> set[str]:
        return {name for name, video in self.videos.items() if video.split == split}


def read_benchmarks(benchmarks: Mapping[str, Benchmark]) -> dict[str, Annotations]:
    """Each benchmark with all three splits. A video that one tests on trains and validates in none."""
    found = {name: read_steps(b.annotations, b.format, b.annotation_fps) for name, b in benchmarks.items()}
    tested = {video for annotations in found.values() for video in annotations.in_split("test")}
    for name, settings in sorted(benchmarks.items()):
        _draw_if_missing(found[name], "test", settings.test_share, settings.split_seed, tested)
        tested |= found[name].in_split("test")
    for name, settings in benchmarks.items():
        leave_out_tested(name, found[name], tested)
        _draw_if_missing(found[name], "validation", settings.validation_share, settings.split_seed, set())
    return found


def leave_out_tested(name: str, annotations: Annotations, tested: set[str]) -> None:
    shared = (annotations.videos.keys() & tested) - annotations.in_split("test")
    if not shared:
        return
    for video in shared:
        del annotations.videos[video]
    annotations.tested_elsewhere += len(shared)
    text = f"{len(shared):,} of its training and validation videos are test videos of another benchmark"
    if not annotations.in_split("train"):
        raise UserError(f"Benchmark {name} has nothing left to train on: {text}. Give both the same splits.")
    console.warn(f"benchmark {name}: {text}, such as {min(shared)}, and are left out")


def _draw_if_missing(annotations: Annotations, split: str, share: float, seed: int, first: set[str]) -> None:
    if annotations.in_split(split):
        return
    task_of = {name: annotations.videos[name].task for name in annotations.in_split("train")}
    for name in splits.draw(task_of, share, seed, first):
        annotations.videos[name].split = split
    annotations.drawn_splits.append(split)


def read_steps(path: str, kind: str = "table", fps: float | None = None) -> Annotations:
    """The annotations as they are written. A video with no split is a training video."""
    listed: dict[str, list[str]] = {}
    if kind == "crosstask":
        videos, listed = read_crosstask(path)
    elif kind == "coin":
        videos = read_coin(path, fps)
    elif kind == "label_studio" or is_export(path):
        videos = read_label_studio(path, fps)
    else:
        videos = read_table(path, fps)
    if not videos:
        raise UserError(f"{path} annotates no video. Check the path and the benchmark's `format`.")
    names = {step.key: step.name for name in sorted(videos, reverse=True) for step in videos[name].steps}
    skipped = reordered = 0
    for video in videos.values():
        timed = [step for step in video.steps if 0 <= step.start < step.end]
        skipped += len(video.steps) - len(timed)
        reordered += any(a.start > b.start for a, b in itertools.pairwise(timed))
        video.steps = sorted(timed)
        video.idle = sorted((start, end) for start, end in video.idle if 0 <= start < end)
        video.split = video.split or "train"
    tasks = sorted({*listed, *(video.task for video in videos.values())})
    videos, names = dict(sorted(videos.items())), dict(sorted(names.items()))
    return Annotations(videos, tasks, names, skipped, reordered, listed_steps=listed)


def require_same_clock(
    annotations: Annotations, lengths: Mapping[str, float], settings: AnnotatedSource, source: VideoSource
) -> Agreement:
    """Stop if the steps' times do not fit the videos, whose lengths in seconds came from `source`."""
    steps = {name: [*video.steps, *video.idle] for name, video in annotations.videos.items()}
    row_seconds = None if source.video_folder else source.row_seconds or source.segment_seconds
    agreement = compare_times(steps, lengths, row_seconds, never_past=FAR_PAST)
    # A corpus video may have just a step or two marked, and those may well be its first.
    only_marks = isinstance(settings, Corpus) and all(len(marked) <= 2 for marked in steps.values())
    if agreement.problem and only_marks and not agreement.past_the_end:
        console.warn(f"the steps in {settings.annotations} {agreement.problem}")
    elif agreement.problem and not settings.trust_times:
        raise UserError(
            f"The steps in {settings.annotations} {agreement.problem}"
            f"{listing(agreement.past_the_end, 5)}\n"
            "If the times are right as they are, set trust_times=true beside `annotations`."
        )
    if late := agreement.past_the_end:
        console.warn(f"{settings.annotations} has steps past the end of these videos:{listing(late, 5)}")
    return agreement
