"""Annotated videos → pseudo labels, in a Ray Data actor pool; then how good they are."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.pipeline.digests import with_digests
from ray_paprika.planning.evidence import SourceVideo, describe
from ray_paprika.planning.judge import LABEL_QUESTIONS, LABEL_RATING, rate_labels
from ray_paprika.planning.pictures import jpeg
from ray_paprika.planning.plans import Plan, write_plans
from ray_paprika.planning.prompts import Prompt
from ray_paprika.planning.stages.scores import open_chat, score_plans, scoring_settings
from ray_paprika.planning.teacher import REWRITING, rewrite
from ray_paprika.readers import subtitles
from ray_paprika.readers.annotations import SPLITS, AnnotatedVideo, read_benchmarks
from ray_paprika.readers.listing import find_files
from ray_paprika.readers.naming import VIDEO_SUFFIXES
from ray_paprika.readers.subtitle_files import match_files
from ray_paprika.runtime.streaming import run_actors
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage

SHARD_VIDEOS = 16


class PseudoLabelsManifest(BaseModel):
    model_labelled: int
    unparsed: int  # the teacher's replies that gave no label
    cut_replies: int  # of the teacher and the judge, as are the empty ones
    empty_replies: int
    against_generic: dict[str, int | float] | None = None
    ratings: dict[str, dict[str, int | float | None]] | None = None


@dataclass(frozen=True, eq=False)
class PseudoLabelsStage(Stage[PseudoLabelsManifest]):
    """Holds `<split>.jsonl` for each split, and `generic.jsonl`, the plans as they were annotated."""

    name = "plan_labels"
    version = 2  # covers evidence.py, pictures.py, and how replies are read

    videos: list[SourceVideo]
    digests: dict[str, str]  # of the videos' files
    left_out: int

    def settings(self) -> dict[str, Any]:
        settings = self.config.plan
        shown = [(v.generic, v.annotation.split, v.annotation.steps, v.cues) for v in self.videos]
        return scoring_settings(self.config) | {
            "videos": fingerprint([shown, self.digests]),
            "prompts": fingerprint([REWRITING, LABEL_RATING, LABEL_QUESTIONS]),
            "plan.teacher": settings.teacher and settings.teacher.identity,
            "plan.frames": settings.frames,
        }

    def work(self) -> PseudoLabelsManifest:
        settings, shards = self.config.plan, self._shards()
        pending = [(path, videos) for path, videos in shards.items() if not storage.exists(path)]
        runs_here = any(chat and not chat.endpoint for chat in (settings.teacher, settings.judge))
        worker = functools.partial(LabelWorker, self.config, self.folder)
        run_actors(self.config, "Writing pseudo labels", pending, worker, gpu_helps=runs_here)
        written = [storage.read_json(path) for path in shards]
        rows = [row for shard in written for row in shard["labels"]]
        return PseudoLabelsManifest(
            cut_replies=sum(shard["cut"] for shard in written),
            empty_replies=sum(shard["empty"] for shard in written),
            **_collect(self.config, self.folder, self.videos, rows),
        )

    def forget_empty_replies(self) -> None:
        """So that the next build asks for them again. All other replies come from the cache."""
        for path in self._shards():
            if storage.exists(path) and storage.read_json(path)["empty"]:
                storage.delete(path)

    def _shards(self) -> dict[str, list[SourceVideo]]:
        shards = {}
        for start in range(0, len(self.videos), SHARD_VIDEOS):
            videos = self.videos[start : start + SHARD_VIDEOS]
            shards[self / f"shards/{start:06d}-{start + len(videos):06d}.json"] = videos
        return shards


def pseudo_labels(config: Config) -> PseudoLabelsStage:
    """The stage for the annotated videos of which the teacher can see or hear something."""
    if not config.plan.teacher or not config.benchmarks:
        raise UserError("Pseudo labels need plan.teacher.model, and annotated videos under `benchmarks`.")
    annotated: dict[str, AnnotatedVideo] = {}
    files: dict[str, str] = {}
    digests: dict[str, str] = {}
    for name, annotations in read_benchmarks(config.benchmarks).items():
        annotated |= {video: entry for video, entry in annotations.videos.items() if entry.steps}
        if folder := config.benchmarks[name].video_folder or config.corpus.video_folder:
            listed = find_files(folder, VIDEO_SUFFIXES)
            listed = with_digests(config, listed.where(listed.has_id_in(annotated)))
            files |= {file.id: file.path for file in listed}
            digests |= dict(zip(listed.ids.to_pylist(), listed.table["digest"].to_pylist(), strict=True))
    cues = _cues(config, annotated)
    sees = config.plan.teacher and config.plan.teacher.pictures
    videos = [
        SourceVideo(name, entry, files.get(name), cues.get(name, []))
        for name, entry in annotated.items()
        if cues.get(name) or (sees and name in files)
    ]
    if not videos:
        raise UserError(
            "The teacher would see and hear nothing of any annotated video. Set the benchmark's "
            "video_folder, or plan.subtitles to a folder of <video>.srt, .vtt, .csv or .json files. "
            f"The videos are {', '.join(list(annotated)[:3])}, ..."
        )
    return PseudoLabelsStage(config, videos, digests, len(annotated) - len(videos))


def _cues(config: Config, videos: Collection[str]) -> dict[str, list[subtitles.Cue]]:
    path = config.plan.subtitles or config.corpus.subtitles
    if not path:
        return {}
    if not storage.is_folder(path):
        return {video: cues for video, cues in subtitles.read_all_cues(path) if video in videos}
    names = [entry.name for entry in storage.list_files(path)]
    found = match_files(names, videos, config.corpus.subtitle_language).files
    return {video: subtitles.read_cues(f"{path}/{name}") for video, name in found.items()}


class LabelWorker:
    def __init__(self, config: Config, folder: str, device: str) -> None:
        assert config.plan.teacher
        self.config, self.folder, self.name = config, folder, config.plan.teacher.model
        self.teacher = open_chat(config, config.plan.teacher, device)
        self.judge = open_chat(config, config.plan.judge, device) if config.plan.judge else None

    def __call__(self, shard: tuple[str, list[SourceVideo]]) -> None:
        path, videos = shard
        shown = [(video.generic, describe(video, self.config.plan.frames)) for video in videos]
        labels = rewrite(shown, self.teacher, self.name)
        read = []
        for label, (_, seen) in zip(labels, shown, strict=True):
            if label:
                read.append((self._pictured(label, seen), seen))
        ratings = rate_labels(read, self.judge) if self.judge else [{}] * len(read)
        rows = [plan.model_dump() | rating for (plan, _), rating in zip(read, ratings, strict=True)]
        counts: Counter[str] = Counter(cut=0, empty=0)
        for chat in filter(None, (self.teacher, self.judge)):
            counts.update(chat.unusable)
            chat.unusable.clear()
        storage.write_json(path, {"labels": rows, **counts})

    def _pictured(self, label: Plan, video: Prompt) -> Plan:
        """The label with its starting picture, if the video has frames."""
        if not video.pictures:
            return label
        name = f"pictures/{label.id}.jpg"
        storage.write_bytes(f"{self.folder}/{name}", jpeg(video.pictures[0]))
        return label.model_copy(update={"image": name})


def _collect(config: Config, folder: str, videos: list[SourceVideo], rows: list[dict]) -> dict[str, Any]:
    labels, source = [Plan(**row) for row in rows], {video.id: video for video in videos}
    generic = [source[label.id].generic for label in labels]
    write_plans(f"{folder}/generic.jsonl", generic)
    for split in SPLITS:
        write_plans(f"{folder}/{split}.jsonl", (p for p in labels if source[p.id].annotation.split == split))
    if unparsed := len(videos) - len(labels):
        console.warn(f"{unparsed:,} of the teacher's {len(videos):,} replies could not be read.")
    result: dict[str, Any] = {"model_labelled": len(labels), "unparsed": unparsed}
    if labels:
        pairs = [
            (Plan(id=plan.id, steps=plan.steps), label) for plan, label in zip(generic, labels, strict=True)
        ]
        result["against_generic"] = score_plans(config, pairs)[0]
    if labels and config.plan.judge:
        result["ratings"] = {name: _rating([row[name] for row in rows]) for name in LABEL_QUESTIONS}
    return result


def _rating(given: list[int | None]) -> dict[str, float | None]:
    read = [rating for rating in given if rating is not None]
    return {
        "mean": statistics.fmean(read) if read else None,
        "standard_error": statistics.stdev(read) / math.sqrt(len(read)) if len(read) > 1 else None,
        "unparsed": len(given) - len(read),
    }
