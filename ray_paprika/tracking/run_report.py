"""Pretraining and evaluation under one MLflow run."""

from typing import Any

import numpy as np
import yaml

from ray_paprika.pipeline.graph import open_graph
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports import accuracy, explanation
from ray_paprika.store import storage
from ray_paprika.store.artifacts import exclusive
from ray_paprika.tracking.location import completed_run
from ray_paprika.tracking.runs import Run, parameters

EXAMPLE_PICTURES = 3


def tracked(pipeline: Pipeline, evaluate: bool) -> dict[str, Any]:
    config = pipeline.config
    imported = bool(config.pretrain.checkpoint)
    name = "checkpoint" if imported else f"{config.preset} {','.join(config.pretrain.objectives)}"
    model = pipeline.model
    run = Run(config, name, parameters(config), [model, pipeline.benchmarks])
    result = ({} if imported else pipeline.label_outputs()) | {"model": model / "adapter"}
    evaluated = f"{run.key} evaluated"
    wanted = [evaluated] if evaluate else [evaluated, run.key]
    run.id = next((found for content in wanted if (found := completed_run(run.uri, content))), None)
    if not run.id or not model.finished:
        with exclusive(model / f".lock-{run.key}"), run:  # a twin command would log everything twice
            pipeline.train(run.log_history)
            if not run.holds(run.key) and not run.holds(evaluated):
                _log_training(run, pipeline, imported)
            if evaluate and not run.holds(evaluated):
                rows = pipeline.evaluate()
                metrics = accuracy.accuracy_metrics(rows)
                run.log_metrics((0, metrics))
                run.log_file(
                    "accuracy.html", accuracy.as_html(accuracy.comparison(rows), "Test accuracy (%)")
                )
                run.describe(
                    f"Mean test accuracy: **{metrics['accuracy/test']:.1f}%** pretrained, "
                    f"{metrics['accuracy/test_raw']:.1f}% raw. Each task and head is under **Artifacts**."
                )
                run.mark_complete(evaluated)
    result |= {"accuracy": pipeline.evaluate()} if evaluate else {}
    return result | {"mlflow_uri": run.uri, "mlflow_run": None if run.lost else run.id}


def _log_training(run: Run, pipeline: Pipeline, imported: bool) -> None:
    manifest = pipeline.model.manifest
    run.log_history(manifest["history"])
    run.log_file("settings.yaml", yaml.safe_dump(pipeline.config.model_dump(mode="json")).encode())
    if not imported:
        run.log_metrics((0, {"chosen_epoch": manifest["best_epoch"]}))
        log_graph(run, pipeline)
    run.log_adapter(pipeline.model / "adapter")
    run.mark_complete(run.key)


def log_graph(run: Run, pipeline: Pipeline) -> None:
    """Statistics, and what lets a reviewer judge the labels by eye."""
    graph, rows = open_graph(pipeline.graph.build()), pipeline.labels.build().manifest.rows
    run.log_metrics((0, pipeline.statistics()))
    run.log_file("graph/largest_nodes.csv", explanation.largest_nodes(graph))
    labels = storage.read_table(pipeline.labels.shard(int(np.argmax(rows))))
    chosen = np.random.default_rng(0).choice(len(labels), min(EXAMPLE_PICTURES, len(labels)), replace=False)
    for number, row in enumerate(labels.take(chosen).to_pylist(), 1):
        run.log_file(f"graph/segment_{number}.png", explanation.subgraph_picture(graph, row))
