"""Validating every input, and estimating what a run needs. Starts no Ray."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ray_paprika import console
from ray_paprika.graph.calibration import calibrate, sample_rows
from ray_paprika.labels.objectives import Objective, head_weights, objective_table
from ray_paprika.pipeline import sources
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.knowledge import make_knowledge
from ray_paprika.pipeline.speech import check_speech
from ray_paprika.readers.corpus_tasks import read_video_tasks
from ray_paprika.readers.features import VideoFile, read_video, require_one_encoder
from ray_paprika.readers.video import count_segments
from ray_paprika.settings.schema import Config

LABEL_BYTES = 200  # per segment, matches included
RAY_BYTES, PROCESS_BYTES = 1.5e9, 0.6e9
READERS = 8


def check(config: Config) -> dict[str, Any]:
    annotations = sources.all_annotations(config)
    corpus = sources.select_corpus(config, annotations.values())
    selections = [corpus, *(sources.select_benchmark(config, *item) for item in annotations.items())]
    knowledge, encoder = make_knowledge(config)
    width = knowledge.embeddings.shape[1]

    inspected = [_inspect_all(selection, width) for selection in selections]
    found = [entry for entries in inspected for entry in entries.values()]
    problems = sorted({problem for _, _, problem in found if problem})
    report_unreadable(config, problems, None)
    encoders = [(entry[1], file.path) for entries in inspected for file, entry in entries.items()]
    require_one_encoder([*encoders, (encoder, "the step embeddings")])

    segments = [sum(count for count, _, _ in entries.values()) for entries in inspected]
    readable = [file for file, (count, _, _) in inspected[0].items() if count]
    ids = {file.id for file in readable}
    tasks = (
        read_video_tasks(config.corpus.tasks, config.corpus.task_names, ids) if config.corpus.tasks else {}
    )
    counts: dict[str, Any] = {
        "steps": len(knowledge.headlines),
        "nodes": knowledge.nodes,
        "wikihow_tasks": len(knowledge.task_names),
        "width": width,
        "videos": len(readable),
        "segments": segments[0],
        "corpus_tasks": len(set(tasks.values())),
        "videos_without_task": len(ids) - len(tasks),
        "videos_held_out": corpus.left_out,
        "unreadable_files": len(problems),
    }
    if config.corpus.features and readable:
        sample = sample_rows(read_video(file, width, config.corpus).features for file in readable)
        counts["matches_per_segment"] = calibrate(
            sample, knowledge.embeddings, config.graph
        ).matches_per_segment
    if "ds" in config.pretrain.objectives or config.corpus.subtitles:
        counts["videos_with_subtitles"] = check_speech(
            config, corpus.files, {f: inspected[0][f][0] for f in readable}
        )
    counts["benchmarks"] = {
        selection.name: {
            "videos": len(selection.files),
            "segments": count,
            "tasks": len(notes.tasks),
            "steps": len(notes.steps),
            "videos_without_features": selection.left_out,
            "skipped_steps": notes.skipped_steps,
        }
        for selection, notes, count in zip(selections[1:], annotations.values(), segments[1:], strict=True)
    }
    return counts | estimate(config, objective_table(config, counts), width, counts["steps"], segments)


def estimate(
    config: Config, objectives: list[Objective], width: int, steps: int, segments: list[int]
) -> dict[str, float]:
    """Gigabytes of disk for the output, and of memory on one machine at the peak."""
    corpus, benchmarks = (4 * width * count for count in (segments[0], sum(segments[1:])))
    weights = 4 * head_weights(width, objectives, config.pretrain)
    copies = 1 + (config.pretrain.adapter == "context") + bool(config.corpus.video_folder)
    disk = copies * corpus + LABEL_BYTES * segments[0] + 2 * benchmarks + 3 * weights + 8 * width * steps
    actors = config.resources.actors or config.resources.cpus or os.cpu_count() or 1
    matching = actors * (PROCESS_BYTES + 3 * 4 * width * steps + 3 * benchmarks)
    held = min(corpus * config.pretrain.workers, config.resources.cache_gb * 1e9)
    # Weights, gradients and two moments, and the checkpoint's two copies of three of them.
    training = held + config.pretrain.workers * (2 * PROCESS_BYTES + 10 * weights) + 3 * benchmarks
    return {
        "disk_gb": round(disk / 1e9, 2),
        "memory_gb": round((RAY_BYTES + max(matching, training)) / 1e9, 1),
    }


def _inspect_all(selection: sources.Selection, width: int) -> dict[VideoFile, tuple[int, str | None, str]]:
    inspect = functools.partial(_inspect, selection, width)
    found: dict[VideoFile, tuple[int, str | None, str]] = {}
    with (
        ThreadPoolExecutor(READERS) as pool,
        console.progress(f"Checking {selection.name}", len(selection.files)) as update,
    ):
        for start in range(0, len(selection.files), 1000):
            files = selection.files[start : start + 1000]
            found |= dict(zip(files, pool.map(inspect, files), strict=True))
            update(len(found))
    return found


def _inspect(selection: sources.Selection, width: int, file: VideoFile) -> tuple[int, str | None, str]:
    """The number of segments, the recorded encoder, and the problem if there is one."""
    try:
        if selection.source.video_folder:
            return count_segments(file.path, selection.source.segment_seconds), None, ""
        video = read_video(file, width, selection.source)
        return len(video.features), video.encoder, ""
    except ValueError as error:
        return 0, None, f"{file.path}: {error}"
