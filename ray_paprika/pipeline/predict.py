"""Videos or features → timelines, checklists and the files to review them."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pydantic import BaseModel

from ray_paprika import console
from ray_paprika.pipeline.digests import joint_digest, with_digests
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.knowledge import KnowledgeStage
from ray_paprika.pipeline.predictor import Predictor, find_inputs
from ray_paprika.pipeline.review import write_review
from ray_paprika.readers.features import reading_settings
from ray_paprika.readers.listing import Files
from ray_paprika.reports.timeline import chapters, picture
from ray_paprika.runtime import session
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage
from ray_paprika.timelines.timeline import Row, Timeline

SEGMENT_COLUMNS = pa.schema(
    {
        "video_id": pa.string(),
        "segment": pa.int32(),
        "start": pa.float64(),
        "end": pa.float64(),
        "task": pa.string(),
        "headline": pa.string(),
        "step_id": pa.int32(),
        "confidence": pa.float64(),
        "nearest_task": pa.string(),
        "fit": pa.float64(),
    }
)
CHECKLIST_COLUMNS = pa.schema(
    {
        "video_id": pa.string(),
        "step_id": pa.int32(),
        "headline": pa.string(),
        "status": pa.string(),
        "chance_done": pa.float64(),
        "task": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "precondition_id": pa.int32(),
        "precondition": pa.string(),
        "due": pa.bool_(),
    }
)
SUMMARY = "video_id", "task", "tasks", "nearest_task", "fit", "warning", "steps", "next_steps", "checklist"


class PredictManifest(BaseModel):
    review: dict[str, str]  # paths
    unreadable: list[str]


@dataclass(frozen=True, eq=False)
class PredictStage(Stage[PredictManifest]):
    name = "predict"
    version = 2

    knowledge: KnowledgeStage
    predictor: Predictor
    videos: Files  # with digests

    def settings(self) -> dict[str, Any]:
        predict, corpus = self.config.predict, self.config.corpus
        return {f"predict.{key}": value for key, value in predict} | {
            "predict.tasks": storage.content_hash(predict.tasks),
            "corpus.task_names": storage.content_hash(corpus.task_names) if predict.tasks else None,
            "videos": joint_digest(self.videos),
            "reading": reading_settings(corpus),
            "learnt": self.predictor.learnt._asdict(),
            # The page links to the videos, and holds the annotations that its corrections are added to.
            "places": [self.videos.folder, self.config.output, corpus.annotations],
            "corpus.annotations": storage.content_hash(corpus.annotations),
            "corpus.annotation_fps": corpus.annotation_fps,
        }

    def work(self) -> PredictManifest:
        timelines, unreadable = self._timelines()
        if not self.config.corpus.skip_unreadable:
            report_unreadable(self.config, unreadable, self.config.output)
        segments = [
            {"video_id": one.video_id, "nearest_task": one.nearest_task, "fit": one.fit} | segment
            for one in timelines
            for segment in one.segments
        ]
        checks = [{"video_id": one.video_id} | row for one in timelines for row in one.checklist]
        storage.write_table(self / "timeline.parquet", pa.Table.from_pylist(segments, SEGMENT_COLUMNS))
        storage.write_table(self / "checklist.parquet", pa.Table.from_pylist(checks, CHECKLIST_COLUMNS))
        summaries = [self._write_video(number, one) for number, one in enumerate(timelines)]
        storage.write_json(self / "predictions.json", summaries)
        review = write_review(self.config, self.predictor.knowledge, timelines, self.folder)
        return PredictManifest(review=review, unreadable=unreadable)

    def outputs(self) -> dict[str, Any]:
        report_unreadable(self.config, self.manifest.unreadable, self.config.output)
        return {
            "model": self.predictor.model,
            "timeline": self / "timeline.parquet",
            "checklist": self / "checklist.parquet",
            "pictures_and_chapters": self.folder,
            **self.manifest.review,
            "predictions": storage.read_json(self / "predictions.json"),
        }

    def _timelines(self) -> tuple[list[Timeline], list[str]]:
        files, predictor = sorted(self.videos), self.predictor
        given = [predictor.given_article(file.id) for file in files]  # a slip should not wait for the videos
        if self.config.predict.tasks and None in given:
            console.warn(
                f"{self.config.predict.tasks} gives no task for {given.count(None):,} videos, "
                f"such as {files[given.index(None)].id}"
            )
        timelines, unreadable = [], []
        with console.progress("Predicting", len(files)) as update:
            for done, file in enumerate(files, 1):
                try:
                    video = predictor.read(file)
                except ValueError as error:
                    unreadable.append(f"{file.path}: {error}")
                else:
                    timelines.append(predictor.timeline(video, file.path))
                update(done)
        return timelines, unreadable

    def _write_video(self, number: int, timeline: Timeline) -> Row:
        written = {"chapters": self / f"{timeline.video_id}.vtt"}
        storage.write_bytes(written["chapters"], chapters(timeline))
        if number < self.config.predict.pictures:
            written["picture"] = self / f"{timeline.video_id}.png"
            storage.write_bytes(written["picture"], picture(timeline))
        return {key: getattr(timeline, key) for key in SUMMARY} | written


def predict_files(config: Config, path: str) -> dict[str, Any]:
    videos, predictor = find_inputs(path), Predictor(config)
    if predictor.model:
        console.say("Predicting with the trained model.")
    else:
        console.say("Predicting without a model. `paprika pretrain` trains one for these settings and files.")
    with session.in_place():  # this process reads every file anyway, so a cluster would save nothing
        videos = with_digests(config, videos)
    stage = PredictStage(config, predictor.knowledge_stage, predictor, videos)
    return stage.build().outputs()
