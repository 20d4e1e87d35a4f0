"""Downstream accuracy of raw and pretrained features: one small training per task and head."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ray_paprika.evaluation.benchmark import StoredBenchmark
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.graph import open_graph
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config, Evaluate
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact

COST_ORDER = ("step_forecasting", "step_recognition", "task_recognition")


class Encoding(NamedTuple):
    """A benchmark under one adapter, or raw."""

    artifact: Artifact
    benchmark: StoredBenchmark
    model: Artifact | None
    graph: Artifact | None  # for knowledge transfer


class Fit(NamedTuple):
    artifact: Artifact
    encoding: Encoding
    settings: Evaluate
    seed: int
    benchmark: str
    task: str
    head: str

    def row(self) -> dict[str, Any]:
        features = "pretrained" if self.encoding.model else "raw"
        accuracy = {split: self.artifact.manifest[split] for split in ("validation", "test")}
        return {
            "benchmark": self.benchmark,
            "task": self.task,
            "head": self.head,
            "features": features,
        } | accuracy


def plan_fits(
    config: Config, benchmarks: Sequence[Benchmark], model: Artifact | None, graph: Artifact | None
) -> list[Fit]:
    fits = []
    for benchmark in benchmarks:
        stored = Artifact.of(config.output, "encoded", benchmark, model, graph)
        encoding = Encoding(stored, benchmark.stored, model, graph)
        for task in benchmark.tasks(config):
            transfers = task == "step_forecasting" and graph
            settings = (
                config.evaluate if transfers else config.evaluate.model_copy(update={"transfer": "none"})
            )
            shared = (
                settings.model_dump(exclude={"tasks", "heads"}),
                config.seed,
                graph if transfers else None,
            )
            for head in dict.fromkeys(config.evaluate.heads):
                artifact = Artifact.of(config.output, "evaluate", benchmark, model, task, head, shared)
                fits.append(Fit(artifact, encoding, settings, config.seed, benchmark.name, task, head))
    return fits


def run_fits(config: Config, fits: Sequence[Fit]) -> None:
    pending = list({fit.artifact: fit for fit in fits if not fit.artifact.finished}.values())
    encodings = {fit.encoding.artifact: fit.encoding for fit in pending if not fit.encoding.artifact.finished}
    run_tasks(config, "Encoding benchmarks", _encode, list(encodings.values()), gpu_helps=True)
    pending.sort(key=lambda fit: (fit.head == "mlp", COST_ORDER.index(fit.task)))  # the longest start first
    run_tasks(config, "Evaluating", _fit, pending, gpu_helps=True)


def _encode(encoding: Encoding, device: str) -> None:
    from ray_paprika.evaluation import transfer
    from ray_paprika.pretraining.adapter import Adapter

    model, arrays = encoding.model, {}
    if model:
        adapter = Adapter.load(model / "adapter")
        arrays["features"] = encoding.benchmark.features(adapter.to(device).encode)
    if encoding.graph:
        graph = open_graph(encoding.graph)
        if model and storage.exists(head := model / "step_head.safetensors"):
            arrays["steps"] = transfer.head_predictions(graph, adapter.cpu(), head, arrays["features"])
        else:
            arrays["steps"] = transfer.best_matches(graph, encoding.benchmark.features())
    storage.write_arrays(encoding.artifact / "encoded.safetensors", arrays)
    encoding.artifact.publish({})


def _fit(fit: Fit, device: str) -> None:
    from ray_paprika.evaluation import downstream, transfer

    benchmark, settings = fit.encoding.benchmark, fit.settings
    samples, names = benchmark.samples(fit.task), benchmark.class_names(fit.task)
    encoded = storage.read_arrays(fit.encoding.artifact / "encoded.safetensors")
    prepare = (
        functools.partial(downstream.standardized, samples=samples) if settings.standardize else np.asarray
    )
    features = prepare(encoded["features"] if fit.encoding.model else benchmark.features())
    if fit.encoding.graph and settings.transfer != "none":
        texts = transfer.next_step_embeddings(open_graph(fit.encoding.graph), settings.transfer)
        features, samples = transfer.interleaved(features, prepare(texts[encoded["steps"]]), samples)
    outcome = downstream.fit_head(
        features, samples, len(names), fit.task, fit.head, settings, fit.seed, device
    )
    predictions = {
        "target": [names[index] for index in samples.target[samples.in_split("test")]],
        "predicted": [names[index] for index in outcome.predictions],
    }
    storage.write_table(fit.artifact / "test_predictions.parquet", pa.table(predictions))
    accuracy = {"validation": outcome.validation, "test": outcome.test, "epoch": outcome.epoch}
    fit.artifact.publish({"task": fit.task, "head": fit.head, **accuracy, "classes": names})
