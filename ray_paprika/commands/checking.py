"""Validating every input, and estimating what a run needs. Starts no Ray."""

from collections.abc import Mapping
from typing import Any

from ray_paprika.commands import findings
from ray_paprika.commands.inspection import Inspected, inspect, without_copies
from ray_paprika.errors import UserError
from ray_paprika.evaluation.sizes import fit_bytes
from ray_paprika.graph.knowledge import Knowledge
from ray_paprika.labels.names import articles_of_tasks
from ray_paprika.labels.objectives import Target, head_weights, targets_of
from ray_paprika.pipeline.agreement import require_agreement
from ray_paprika.pipeline.decode import Marked, require_known_names
from ray_paprika.pipeline.ingest import report_unreadable
from ray_paprika.pipeline.knowledge import configured_survey, make_knowledge
from ray_paprika.pipeline.match import trusts_embeddings
from ray_paprika.pipeline.sources import Selection, Sources
from ray_paprika.pipeline.speech import check_speech, wants_speech
from ray_paprika.pipeline.tasks import corpus_tasks, read_corpus_steps
from ray_paprika.readers.features import require_one_encoder
from ray_paprika.readers.scale import require_same_scale
from ray_paprika.readers.shards import lengths_of
from ray_paprika.runtime import allowance
from ray_paprika.settings.schema import Config
from ray_paprika.tracking.readiness import require_ready

LABEL_BYTES = 200  # per segment, matches included
RAY_BYTES, PROCESS_BYTES = 1.5e9, 0.6e9


def check(config: Config) -> dict[str, Any]:
    """Stops wherever a run would, by the same functions. A project that only predicts needs no corpus."""
    require_ready(config)
    sources = Sources()
    annotations = sources.annotations(config)
    selections = [sources.benchmark(config, name) for name in annotations]
    has_corpus = bool(config.corpus.folder)
    if has_corpus:
        selections.append(sources.corpus(config))
    survey = configured_survey(config)
    knowledge, encoder = make_knowledge(config, survey)
    width = knowledge.embeddings.shape[1]

    inspected, problems = _inspect_all(config, selections, width, encoder)
    benchmarks = dict(zip(annotations, inspected, strict=False))
    require_agreement(config, annotations, {name: each.index for name, each in benchmarks.items()})
    found: dict[str, Any] = {
        **findings.articles(knowledge, survey),
        "width": width,
        "unreadable_files": problems,
        "benchmarks": {
            name: findings.videos(each) | findings.benchmark(annotations[name], lengths_of(each.index))
            for name, each in benchmarks.items()
        },
    }
    if not has_corpus:
        return found

    corpus = inspected[-1]
    for name, each in benchmarks.items():
        if each.scale and corpus.scale:
            require_same_scale(each.files.folder, each.scale, corpus.scale)
        corpus = without_copies(corpus, each.where(each.files.has_id_in(annotations[name].held_out)))
    found["copies_held_out"] = len(inspected[-1].files) - len(corpus.files)
    found["videos_held_out"] = sources.corpus(config).left_out + found["copies_held_out"]
    about_tasks, article_of_video = _tasks(config, knowledge, lengths_of(corpus.index))
    found |= findings.videos(corpus) | about_tasks
    if config.corpus.features:
        trusted = trusts_embeddings(config, [encoder, min(corpus.encoders, default=None)])
        found |= findings.match(config, knowledge, corpus, article_of_video, trusted)
    if wants_speech(config):
        found["videos_with_subtitles"] = check_speech(config, sources.speech(config).files, corpus.index)
    segments = [each.segments for each in (corpus, *benchmarks.values())]
    return found | estimate(config, targets_of(config, found), width, found["steps"], segments)


def _inspect_all(
    config: Config, selections: list[Selection], width: int, encoder: str | None
) -> tuple[list[Inspected], int]:
    """The readable videos of each selection, and the number of files that are skipped."""
    inspected = [inspect(selection, width) for selection in selections]
    problems = sorted({problem for each in inspected for problem in each.problems})
    report_unreadable(config, problems, None)
    for selection, each in zip(selections, inspected, strict=True):
        if not each.files:
            raise UserError(f"No video of {selection.name} is readable. Mend the files listed above.")
    recorded = [pair for each in inspected for pair in each.encoders.items()]
    require_one_encoder([*recorded, (encoder, "the step embeddings")])
    return inspected, len(problems)


def _tasks(
    config: Config, knowledge: Knowledge, lengths: Mapping[str, float]
) -> tuple[dict[str, Any], dict[str, int]]:
    """The findings on the corpus's tasks and annotations, and the article of each video with a task."""
    found: dict[str, Any] = {}
    annotated = {}
    if config.corpus.annotations:
        notes = read_corpus_steps(config.corpus, lengths)
        annotated = notes.videos
        found["annotations"] = {"videos": len(annotated), **findings.annotations(notes, lengths)}
    task_of_video = corpus_tasks(config.corpus, lengths, annotated)
    names = sorted(set(task_of_video.values()))
    article_of_task = dict(zip(names, articles_of_tasks(knowledge, names).tolist(), strict=True))
    article_of_video = {video: article_of_task[task] for video, task in task_of_video.items()}
    if config.labels.source == "decoded":
        marked = [
            Marked(video, task_of_video[video], article_of_video[video], about.steps)
            for video, about in annotated.items()
        ]
        require_known_names(config, knowledge, marked)
    found["videos_without_task"] = len(lengths) - len(task_of_video)
    return found | findings.tasks(knowledge, task_of_video, article_of_task), article_of_video


def estimate(
    config: Config, objectives: list[Target], width: int, steps: int, segments: list[int]
) -> dict[str, float]:
    """Gigabytes of disk for the output, and of memory on one machine at the peak."""
    corpus, benchmarks = (4 * width * count for count in (segments[0], sum(segments[1:])))
    weights = 4 * head_weights(width, objectives, config.pretrain)
    copies = 1 + bool(config.corpus.video_folder)
    disk = copies * corpus + LABEL_BYTES * segments[0] + benchmarks + 3 * weights + 8 * width * steps
    actors = config.resources.actors or config.resources.cpus or allowance.cpus()
    matching = actors * (PROCESS_BYTES + 3 * 4 * width * steps)
    fitting = actors * (PROCESS_BYTES + fit_bytes(width, max(segments[1:], default=0))) * bool(benchmarks)
    held = min(corpus * config.pretrain.workers, config.resources.cache_gb * 1e9)
    # Weights, gradients and two moments, and the checkpoint's two copies of three of them.
    training = held + config.pretrain.workers * (2 * PROCESS_BYTES + 10 * weights) + 3 * benchmarks
    return {
        "disk_gb": round(disk / 1e9, 2),
        "memory_gb": round((RAY_BYTES + max(matching, training, fitting)) / 1e9, 1),
    }
