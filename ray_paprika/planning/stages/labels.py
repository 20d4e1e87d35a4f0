"""Annotated videos → pseudo labels, in a Ray Data actor pool; then how good they are."""

import functools
import math
import statistics
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.pipeline.digests import with_digests
from ray_paprika.pipeline.sources import all_annotations
from ray_paprika.planning.evidence import SourceVideo, describe
from ray_paprika.planning.judge import LABEL_QUESTIONS, LABEL_RATING, rate_labels
from ray_paprika.planning.pictures import jpeg
from ray_paprika.planning.plans import Plan, write_plans
from ray_paprika.planning.prompts import Prompt
from ray_paprika.planning.stages.scores import open_chat, score_plans, scoring_settings
from ray_paprika.planning.teacher import REWRITING, rewrite
from ray_paprika.readers import subtitles
from ray_paprika.readers.annotations import SPLITS, AnnotatedVideo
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
    unparsed: int
    against_generic: dict[str, int | float] | None = None
    ratings: dict[str, dict[str, int | float | None]] | None = None


@dataclass(frozen=True, eq=False)
class PseudoLabelsStage(Stage[PseudoLabelsManifest]):
    """Holds `<split>.jsonl` for each split, and `generic.jsonl`, the plans as they were annotated."""

    name = "plan_labels"
    version = 1  # covers evidence.py, pictures.py, and how replies are read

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
        settings = self.config.plan
        shards = {
            self / f"shards/{start:06d}.parquet": self.videos[start : start + SHARD_VIDEOS]
            for start in range(0, len(self.videos), SHARD_VIDEOS)
        }
        pending = [(path, videos) for path, videos in shards.items() if not storage.is_whole_table(path)]
        runs_here = any(chat and not chat.endpoint for chat in (settings.teacher, settings.judge))
        worker = functools.partial(LabelWorker, self.config, self.folder)
        run_actors(self.config, "Writing pseudo labels", pending, worker, gpu_helps=runs_here)
        rows = [row for path in shards for row in storage.read_table(path).to_pylist()]
        return PseudoLabelsManifest(**_collect(self.config, self.folder, self.videos, rows))


def pseudo_labels(config: Config) -> PseudoLabelsStage:
    """The stage for the annotated videos of which the teacher can see or hear something."""
    if not config.plan.teacher or not config.benchmarks:
        raise UserError("Pseudo labels need plan.teacher.model, and annotated videos under `benchmarks`.")
    annotated: dict[str, AnnotatedVideo] = {}
    files: dict[str, str] = {}
    digests: dict[str, str] = {}
    for name, annotations in all_annotations(config).items():
        annotated |= {video: entry for video, entry in annotations.videos.items() if entry.steps}
        if folder := config.benchmarks[name].video_folder or config.corpus.video_folder:
            listed = find_files(folder, VIDEO_SUFFIXES)
            listed = with_digests(config, listed.where(listed.has_id_in(annotated)))
            files |= {file.id: file.path for file in listed}
            digests |= dict(zip(listed.ids.to_pylist(), listed.table["digest"].to_pylist(), strict=True))
    path = config.plan.subtitles or config.corpus.subtitles
    if path and storage.is_folder(path):
        names = [entry.name for entry in storage.list_files(path)]
        found = match_files(names, annotated, config.corpus.subtitle_language).files
        cues = {video: subtitles.read_cues(f"{path}/{name}") for video, name in found.items()}
    else:
        cues = (
            {name: said for name, said in subtitles.read_all_cues(path) if name in annotated} if path else {}
        )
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


class LabelWorker:
    def __init__(self, config: Config, folder: str, device: str) -> None:
        assert config.plan.teacher
        self.config, self.folder, self.name = config, folder, config.plan.teacher.model
        self.teacher = open_chat(config, config.plan.teacher, device)
        self.judge = config.plan.judge and open_chat(config, config.plan.judge, device)

    def __call__(self, shard: tuple[str, list[SourceVideo]]) -> None:
        path, videos = shard
        shown = [(video.generic, describe(video, self.config.plan.frames)) for video in videos]
        labels = rewrite(shown, self.teacher, self.name)
        read = [
            (self._pictured(plan, seen), seen) for plan, (_, seen) in zip(labels, shown, strict=True) if plan
        ]
        ratings = rate_labels(read, self.judge) if self.judge else [{}] * len(read)
        rows = [plan.model_dump() | rating for (plan, _), rating in zip(read, ratings, strict=True)]
        storage.write_table(path, pa.Table.from_pylist(rows))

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
