"""What the dashboard says of a run or a model, in Markdown. The finding comes first: little is shown."""

from collections.abc import Mapping
from typing import Any

from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports import accuracy
from ray_paprika.reports.tables import as_markdown, shown
from ray_paprika.tracking.runs import as_text


def describe(
    pipeline: Pipeline, comparison: accuracy.Comparison | None, varied: Mapping[str, Any] | None = None
) -> str:
    paragraphs = [_data(pipeline), _settings(pipeline, varied or {})]
    if comparison:
        paragraphs = [comparison.verdict().words, _test_scores(comparison), *paragraphs]
    else:
        paragraphs.insert(0, "Not evaluated, so it is not known whether training gained.")
    return "\n\n".join(map(as_markdown, paragraphs))


def _test_scores(comparison: accuracy.Comparison) -> str:
    means = [f"{shown(accuracy.overall(comparison.of(name), 'test'))} {name}" for name in accuracy.FEATURES]
    return f"Mean test score (%): {', '.join(means)}."


def _data(pipeline: Pipeline) -> str:
    config = pipeline.config
    if config.pretrain.checkpoint:
        data = f"Imported from {config.pretrain.checkpoint}"
    else:
        counts, folder = pipeline.statistics(), config.corpus.folder
        data = (
            f"Trained on {counts['corpus/videos']:,} videos ({counts['corpus/segments']:,} segments) "
            f"of {folder}, with the {counts['graph/steps']:,} steps of {config.knowledge.articles}"
        )
    return f"{data}. Benchmarks: {', '.join(config.benchmarks) or 'none'}."


def _settings(pipeline: Pipeline, varied: Mapping[str, Any]) -> str:
    config, manifest = pipeline.config, pipeline.model.manifest
    settings: dict[str, Any] = {"preset": config.preset, "seed": config.seed}
    if config.pretrain.checkpoint:
        kept = ""
    else:
        settings["pretrain.adapter"] = config.pretrain.adapter
        settings["pretrain.objectives"] = config.pretrain.objectives
        settings["labels.hops"] = config.labels.hops
        if config.pretrain.start_from:
            settings["pretrain.start_from"] = config.pretrain.start_from
        kept = f" The weights are those after update {manifest.kept_update:,} of {manifest.updates:,}."
    listed = ", ".join(f"{key}={as_text(value)}" for key, value in (settings | dict(varied)).items())
    return f"Settings: {listed}.{kept}"
