"""How often `search` finds a step where people annotated it, among the annotated training videos."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.harness import REAL_DATA, report
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.search import Hit, by_scores, search_corpus, steps_named
from ray_paprika.readers.annotations import Step
from ray_paprika.runtime import session
from ray_paprika.settings.load import load_config


def search(folder: Path) -> None:
    for name in ("kitchen", "narration"):
        config, output = REAL_DATA / name / "config.yaml", {"output": folder / name}
        notes = Pipeline(load_config(config, output)).annotations[name]
        videos = sorted(notes.in_split("train"))
        pipeline = Pipeline(load_config(config, output, {"corpus.videos": videos}))
        with session.in_place():
            pipeline.labels.build()
        knowledge = pipeline.knowledge.load()
        truth: dict[str, list[tuple[str, Step]]] = defaultdict(list)
        for video in videos:
            for step in notes.videos[video].steps:
                truth[step.name].append((video, step))

        found: dict[str, list[tuple[bool, float]]] = {"search": [], "raw scores": []}
        for text, places in truth.items():
            if steps := steps_named(knowledge, text):
                count, vector = len({video for video, _ in places}), knowledge.embeddings[steps].mean(0)
                found["search"].append(_judge(search_corpus(pipeline, text, count)["hits"], places, count))
                found["raw scores"].append(_judge(by_scores(pipeline, vector, count), places, count))
        for method, results in found.items():
            first, of_all = 100 * np.mean(results, 0)
            detail = f"R-precision {of_all:.1f}%; {len(results)} steps, {len(videos)} videos"
            report(f"{name}: {method}", f"first hit {first:.1f}%", detail)


def _judge(hits: list[Hit], places: list[tuple[str, Step]], count: int) -> tuple[bool, float]:
    """A hit is right if its middle lies in the annotated step, so a long hit gains nothing."""
    right = [
        any(
            video == hit["video_id"] and step.start <= (hit["start"] + hit["end"]) / 2 <= step.end
            for video, step in places
        )
        for hit in hits
    ]
    return right[0], sum(right) / count
