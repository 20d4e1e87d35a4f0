"""What `check` says about each kind of input, as plain values."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ray_paprika.commands.inspection import Inspected
from ray_paprika.graph.calibration import calibrate, sample_rows
from ray_paprika.graph.chance import VIDEOS, measure_match, require_match
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.graph.ranking import NONE
from ray_paprika.readers.annotations import SPLITS, Annotations, Step
from ray_paprika.readers.articles import Survey
from ray_paprika.readers.features import read_video
from ray_paprika.readers.timing import compare_times
from ray_paprika.settings.schema import Config

LISTED = 200  # articles, tasks or ids; the counts beside them are of all
Findings = dict[str, Any]


def articles(knowledge: Knowledge, survey: Survey) -> Findings:
    bounds = knowledge.article_bounds
    listed = itertools.pairwise(bounds[: LISTED + 1])
    return {
        "articles": len(bounds) - 1,
        "wikihow_tasks": len(knowledge.task_names),
        "steps": len(knowledge.headlines),
        "nodes": knowledge.nodes,
        "articles_not_read": [note._asdict() for note in survey.not_read],
        "articles_unclear": [note._asdict() for note in survey.unclear],
        "steps_per_article": _range(np.diff(bounds)),
        "first_articles": [
            {"title": knowledge.titles[first], "steps": knowledge.headlines[first:last]}
            for first, last in listed
        ],
    }


def videos(inspected: Inspected) -> Findings:
    index = inspected.index
    first_ids = pc.take(index["video_id"], pc.sort_indices(index["video_id"])[:3])
    return {
        "videos": len(index),
        "segments": inspected.segments,
        "total_seconds": round(pc.sum(index["seconds"]).as_py(), 3),
        "video_seconds": _range(index["seconds"].to_numpy()),
        "segment_seconds": _range(index["segment_seconds"].to_numpy()),
        "first_ids": first_ids.to_pylist(),
    }


def tasks(knowledge: Knowledge, task_of_video: Mapping[str, str], article_of: Mapping[str, int]) -> Findings:
    """What may be wrong comes first: tasks with no article, then those whose article has another title."""
    counts = Counter(task_of_video.values())
    rows: list[Findings] = []
    for task, count in sorted(counts.items()):
        article = article_of[task]
        title = None if article == NONE else knowledge.titles[knowledge.article_bounds[article]]
        rows.append({"task": task, "videos": count, "article": title})
    rows.sort(key=lambda row: (row["article"] is not None, row["article"] == row["task"], -row["videos"]))
    return {
        "corpus_tasks": len(counts),
        "tasks_without_article": sum(row["article"] is None for row in rows),
        "task_articles": rows[:LISTED],
    }


def annotations(notes: Annotations, lengths: Mapping[str, float]) -> Findings:
    steps = {name: video.steps for name, video in notes.videos.items() if name in lengths}
    stepped = [name for name in steps if steps[name]]
    covered = sum(_covered_seconds(steps[name], lengths[name]) for name in stepped)
    reach = compare_times(steps, lengths).reach
    return {
        "annotated_steps": sum(map(len, steps.values())),
        "skipped_steps": notes.skipped_steps,
        "steps_past_the_end": sum(step.start >= lengths[name] for name in steps for step in steps[name]),
        "coverage": round(covered / sum(lengths[name] for name in stepped), 3) if stepped else None,
        "last_step_ends": reach and round(reach, 3),
    }


def benchmark(notes: Annotations, lengths: Mapping[str, float]) -> Findings:
    absent = sorted(notes.videos.keys() - lengths.keys())
    return annotations(notes, lengths) | {
        "tasks": len(notes.tasks),
        "steps": len(notes.steps),
        "splits": {split: len(notes.in_split(split) & lengths.keys()) for split in SPLITS},
        "drawn_splits": notes.drawn_splits,
        "videos_tested_elsewhere": notes.tested_elsewhere,
        "videos_without_features": len(absent),
        "ids_without_features": absent[:LISTED],
    }


def match(
    config: Config, knowledge: Knowledge, corpus: Inspected, article_of: Mapping[str, int], trusted: bool
) -> Findings:
    """`article_of` is by video. Stops where a run would."""
    embeddings = knowledge.embeddings

    def features() -> Iterator[np.ndarray]:
        return (read_video(file, embeddings.shape[1], corpus.source).features for file in corpus.files)

    quality = measure_match(features(), embeddings)
    require_match(quality, trusted)
    calibration = calibrate(sample_rows(features()), embeddings, config.graph)
    found = quality.model_dump(exclude={"conclusive"}) if quality else {}
    own_articles = [article_of.get(file.id, NONE) for file in corpus.files[:VIDEOS]]
    found |= _own_article(knowledge, zip(own_articles, features(), strict=False))
    return {"matches_per_segment": calibration.matches_per_segment, "match": found}


def _own_article(knowledge: Knowledge, videos: Iterable[tuple[int, np.ndarray]]) -> Findings:
    """How often a segment's best step is in its task's article. Rows in a wrong order bring it to chance."""
    shares = np.diff(knowledge.article_bounds) / len(knowledge.headlines)
    hits, chances = [], []
    for article, features in videos:
        if article != NONE:
            best_steps = (sample_rows([features])[:8] @ knowledge.embeddings.T).argmax(1)
            hits.append(np.mean(knowledge.article_of_step[best_steps] == article))
            chances.append(shares[article])
    if not hits or len(shares) == 1:
        return {}
    return {
        "own_article": round(float(np.mean(hits)), 3),
        "own_article_by_chance": round(float(np.mean(chances)), 3),
    }


def _covered_seconds(steps: list[Step], length: float) -> float:
    """The steps are in order of their starts, and may overlap."""
    covered = reached = 0.0
    for step in steps:
        end = min(step.end, length)
        covered += max(0, end - max(step.start, reached))
        reached = max(reached, end)
    return covered


def _range(values: np.ndarray) -> Findings:
    least, median, most = np.quantile(values, [0, 0.5, 1], method="lower").round(3).tolist()
    return {"least": least, "median": median, "most": most}
