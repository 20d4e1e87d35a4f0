"""Timelines of unseen videos. Needs the articles only: no Ray, no corpus, no annotations."""

import functools
import os
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.pipeline.extract import Extraction, Extractor
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.knowledge import KnowledgeStage, local_device
from ray_paprika.pipeline.review import write_review
from ray_paprika.readers import features as feature_files
from ray_paprika.readers.features import Video, VideoFile
from ray_paprika.readers.naming import FEATURE_SUFFIXES, VIDEO_SUFFIXES
from ray_paprika.readers.segments import segment_times
from ray_paprika.reports.timeline import Timeline, chapters, picture
from ray_paprika.runtime.session import refuse_doomed_output
from ray_paprika.settings.base import resolve_path
from ray_paprika.settings.load import load_config
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.timelines.decoding import Decoder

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


class Predictor:
    """`Predictor.load("config.yaml")(features)` gives one video's timeline."""

    def __init__(self, config: Config) -> None:
        self.config, self.artifact = config, KnowledgeStage(config).build()
        self.knowledge = Knowledge.load(self.artifact.folder)
        self.decoder = Decoder(self.knowledge, config.predict.unfinished)

    @classmethod
    def load(cls, config: str | os.PathLike[str], *overrides: str) -> Self:
        return cls(load_config(config, overrides))

    def __call__(self, video: np.ndarray | str | os.PathLike[str]) -> Timeline:
        """Takes an array of features, or the path of one video or feature file."""
        try:
            if isinstance(video, str | os.PathLike):
                files = find_inputs(resolve_path(video))
                if len(files) > 1:
                    raise ValueError("it holds several videos; `ray_paprika.predict` takes a folder")
                return self.timeline(self.read(files[0]), files[0].path)
            features = feature_files.segment_features(np.asarray(video), self.artifact.manifest.width)
        except ValueError as error:
            source = video if isinstance(video, str | os.PathLike) else "these features"
            raise UserError(f"Cannot use {source}: {error}.") from None
        times = segment_times(None, len(features), 1, self.config.corpus.segment_seconds)
        return self.timeline(Video("video", features, times))

    def read(self, file: VideoFile) -> Video:
        """Raises ValueError where the file is unreadable."""
        manifest = self.artifact.manifest
        if file.path.lower().endswith(VIDEO_SUFFIXES):
            return self._extractor.video(file, manifest.width)
        video = feature_files.read_video(file, manifest.width, self.config.corpus)
        feature_files.require_one_encoder(
            [(video.encoder, file.path), (manifest.encoder, "the step embeddings")]
        )
        return video

    def timeline(self, video: Video, source: str | None = None) -> Timeline:
        decoded, knowledge = self.decoder(video.features), self.knowledge
        task = knowledge.titles[decoded.steps[0]]
        fits = decoded.fit is None or decoded.fit >= self.config.predict.min_fit

        def named(step: int, confidence: float) -> dict[str, Any]:
            fields = {"step_id": step, "headline": knowledge.headlines[step], "confidence": confidence}
            return fields if fits else dict.fromkeys(fields)

        rows = zip(video.times.tolist(), decoded.steps.tolist(), decoded.confidence.tolist(), strict=True)
        segments = [
            {"segment": number, "start": start, "end": end, "task": task if fits else None}
            | named(step, confidence)
            for number, ((start, end), step, confidence) in enumerate(rows)
        ]
        following = [named(*step) for step in decoded.next_steps if fits]
        article = knowledge.article_of_step[decoded.steps[0]]
        checklist = []
        for step in range(*knowledge.article_bounds[article : article + 2]) if fits else ():
            shown = [segment for segment in segments if segment["step_id"] == step]
            checklist.append(
                {
                    "step_id": step,
                    "headline": knowledge.headlines[step],
                    "task": task,
                    "status": "done" if shown else "skipped",
                    "chance_done": max((segment["confidence"] for segment in shown), default=0.0),
                    "start": shown[0]["start"] if shown else None,
                    "end": shown[-1]["end"] if shown else None,
                    "precondition_id": None,
                    "precondition": None,
                }
            )
        task_shown = task if fits else None
        return Timeline(video.id, task_shown, task, decoded.fit, segments, following, checklist, source)

    @functools.cached_property
    def _extractor(self) -> Extractor:
        if not self.artifact.manifest.encoder:
            raise UserError(
                "To predict from video files, set encoder.name to the encoder of your step embeddings."
            )
        extraction = Extraction(
            self.config, self.artifact.manifest.encoder, self.config.corpus.segment_seconds
        )
        return Extractor(extraction, local_device(self.config))


def find_inputs(path: str) -> list[VideoFile]:
    return sorted(feature_files.find_files(path, FEATURE_SUFFIXES + VIDEO_SUFFIXES))


def predict_files(config: Config, path: str) -> dict[str, Any]:
    refuse_doomed_output(config)
    files, predictor = find_inputs(path), Predictor(config)
    recipe = predictor.artifact, files, config.predict, feature_files.reading_settings(config.corpus)
    place = f"{config.output}/predict/{fingerprint(recipe)}"
    timelines, unreadable = [], []
    with console.progress("Predicting", len(files)) as update:
        for done, file in enumerate(files, 1):
            try:
                timelines.append(predictor.timeline(predictor.read(file), file.path))
            except ValueError as error:
                unreadable.append(f"{file.path}: {error}")
            update(done)
    report_unreadable(config, unreadable, config.output)
    summaries, rows = [], []
    for number, timeline in enumerate(timelines):
        about = {key: getattr(timeline, key) for key in ("video_id", "task", "nearest_task", "fit")}
        rows += [about | segment for segment in timeline.segments]
        written = {"chapters": f"{place}/{timeline.video_id}.vtt"}
        storage.write_bytes(written["chapters"], chapters(timeline))
        if number < config.predict.pictures:
            written["picture"] = f"{place}/{timeline.video_id}.png"
            storage.write_bytes(written["picture"], picture(timeline))
        summaries.append(about | {"steps": timeline.steps, "next_steps": timeline.next_steps} | written)
    storage.write_table(f"{place}/timeline.parquet", pa.Table.from_pylist(rows, SEGMENT_COLUMNS))
    return {
        "timeline": f"{place}/timeline.parquet",
        "pictures_and_chapters": place,
        **write_review(config, predictor.knowledge, timelines, place),
        "predictions": summaries,
    }
