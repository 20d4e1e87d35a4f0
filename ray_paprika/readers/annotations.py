"""Annotated benchmarks: COIN, CrossTask, or one table."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.readers import tables
from ray_paprika.readers.features import shuffle_key
from ray_paprika.readers.naming import video_id_of
from ray_paprika.settings.schema import Benchmark
from ray_paprika.store import storage

SPLITS = ("train", "validation", "test")
SPLIT_NAMES = {"": "", "train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= dict.fromkeys(["val", "valid", "validation", "dev"], "validation")


class Step(NamedTuple):
    start: float
    end: float
    key: str  # steps with one key are one class
    name: str


@dataclass
class AnnotatedVideo:
    task: str
    split: str = ""
    steps: list[Step] = field(default_factory=list)


@dataclass
class Annotations:
    videos: dict[str, AnnotatedVideo]  # steps in time order
    tasks: list[str]  # class id → name
    steps: dict[str, str]  # key → name, in the order of class ids
    skipped_steps: int  # negative or reversed times
    reordered_videos: int

    @property
    def held_out(self) -> set[str]:
        return {name for name, video in self.videos.items() if video.split != "train"}


def read_annotations(settings: Benchmark) -> Annotations:
    path = settings.annotations
    listed_tasks: list[str] = []
    if settings.format == "crosstask":
        videos, listed_tasks = _read_crosstask(path)
    else:
        videos = _read_coin(path) if settings.format == "coin" else _read_table(path)
    if not videos:
        raise UserError(f"{path} annotates no video. Check the path and the benchmark's `format`.")
    names = {step.key: step.name for name in sorted(videos, reverse=True) for step in videos[name].steps}
    skipped = reordered = 0
    for video in videos.values():
        timed = [step for step in video.steps if 0 <= step.start < step.end]
        skipped += len(video.steps) - len(timed)
        reordered += any(a.start > b.start for a, b in itertools.pairwise(timed))
        video.steps = sorted(timed)
        video.split = video.split or "train"
    _carve("test", settings.test_share, videos, settings.split_seed)
    _carve("validation", settings.validation_share, videos, settings.split_seed)
    tasks = sorted({*listed_tasks, *(video.task for video in videos.values())})
    return Annotations(dict(sorted(videos.items())), tasks, dict(sorted(names.items())), skipped, reordered)


def _carve(split: str, share: float, videos: dict[str, AnnotatedVideo], seed: int) -> None:
    """Where a split is missing, move a share of the training videos to it, evenly over the tasks."""
    if any(video.split == split for video in videos.values()):
        return
    by_task = defaultdict(list)
    for name in sorted(videos, key=lambda name: shuffle_key(name, seed)):
        if videos[name].split == "train":
            by_task[videos[name].task].append(name)
    # A task's last video has place 1, so it is the last to leave training.
    place = {name: (i + 1) / len(names) for names in by_task.values() for i, name in enumerate(names)}
    ranked = sorted(place, key=lambda name: (place[name], shuffle_key(name, seed)))
    for name in ranked[: min(max(1, round(share * len(ranked))), len(ranked) - 1)]:
        videos[name].split = split


def _split(text: str, place: str) -> str:
    if text.lower() not in SPLIT_NAMES:
        raise UserError(f"{place}: unknown split {text!r}. Write train, validation or test.")
    return SPLIT_NAMES[text.lower()]


def _read_coin(path: str) -> dict[str, AnnotatedVideo]:
    document = storage.read_json(path)
    videos, place = {}, path
    try:
        for name, entry in document["database"].items():
            place = f"{path}, video {name}"
            steps = [
                Step(float(step["segment"][0]), float(step["segment"][1]), str(step["id"]), step["label"])
                for step in entry["annotation"]
            ]
            videos[video_id_of(name)] = AnnotatedVideo(
                str(entry["class"]), _split(entry.get("subset", ""), place), steps
            )
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise UserError(
            f"{place}: not COIN's format ({error!r}). It is "
            '{"database": {video: {class, subset, annotation: [{id, segment, label}]}}}.'
        ) from None
    return videos


def _read_crosstask(folder: str) -> tuple[dict[str, AnnotatedVideo], list[str]]:
    if storage.is_folder(f"{folder}/crosstask_release"):
        folder += "/crosstask_release"
    tasks: dict[str, tuple[str, list[str]]] = {}
    for path in (f"{folder}/tasks_primary.txt", f"{folder}/tasks_related.txt"):
        lines = [line.strip() for line in storage.read_text(path).split("\n") if line.strip()]
        if len(lines) % 5:
            raise UserError(f"{path} must have five lines per task: id, name, URL, step count, steps.")
        tasks |= {lines[i]: (lines[i + 1], lines[i + 4].split(",")) for i in range(0, len(lines), 5)}
    videos = {}
    for entry in storage.list_files(f"{folder}/annotations"):
        path = f"{folder}/annotations/{entry.name}"
        task_id, _, name = entry.name.removesuffix(".csv").partition("_")
        if task_id not in tasks:
            raise UserError(f"{path} must be named <task id>_<video id>.csv, with a listed task.")
        task, step_names = tasks[task_id]
        videos[name] = AnnotatedVideo(task)
        rows = list(tables.read_headerless(path, 3))
        times = iter(tables.parse_seconds([(place, cell) for place, cells in rows for cell in cells[1:]]))
        for place, (number, *_) in rows:
            if not number.isdigit() or not 1 <= int(number) <= len(step_names):
                raise UserError(f"{place}: the step must be a number from 1 to {len(step_names)}.")
            step = step_names[int(number) - 1].strip()
            videos[name].steps.append(Step(next(times), next(times), step, step))
    for _, (task_id, name, _url) in tables.read_headerless(f"{folder}/videos.csv", 3):
        if task_id in tasks:  # videos of related tasks have no steps, but serve task recognition
            videos.setdefault(name, AnnotatedVideo(tasks[task_id][0]))
    return videos, [task for task, _ in tasks.values()]


def _read_table(path: str) -> dict[str, AnnotatedVideo]:
    if path.lower().endswith(".json") or storage.is_folder(path):
        raise UserError(f"{path} is not a table. Set the benchmark's `format` to coin or crosstask.")
    columns = {
        "video": ["video_id"],
        "task": [],
        "step": ["label"],
        "start": ["start_time"],
        "end": ["end_time"],
    }
    rows = list(tables.read_rows(path, columns, {"split": ["subset"]}))
    for column in ("task", "step"):
        spelling = tables.one_spelling(cells[column] for _, cells in rows)
        for _, cells in rows:
            cells[column] = spelling[cells[column]]
    timed = [(place, cells[edge]) for place, cells in rows if cells["step"] for edge in ("start", "end")]
    times = iter(tables.parse_seconds(timed))
    videos: dict[str, AnnotatedVideo] = {}
    for place, cells in rows:
        name, split = video_id_of(cells["video"]), _split(cells["split"], place)
        if not name or not (cells["task"] or name in videos):
            raise UserError(f"{place}: the video or its task is blank. Fill it in.")
        video = videos.setdefault(name, AnnotatedVideo(cells["task"]))
        video.split = video.split or split
        if cells["task"] not in ("", video.task) or split not in ("", video.split):
            raise UserError(f"{place}: video {name!r} has a second task or split. Give it one of each.")
        if cells["step"]:
            video.steps.append(Step(next(times), next(times), cells["step"], cells["step"]))
    return videos
