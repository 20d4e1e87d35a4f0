"""Pretraining and evaluation under one MLflow run."""

from collections.abc import Mapping
from typing import Any

import yaml

from ray_paprika.pipeline.evaluate import Fit, possible
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports import accuracy, explanation, label_accuracy, tables
from ray_paprika.store.locks import exclusive
from ray_paprika.tracking.descriptions import describe
from ray_paprika.tracking.model import ModelCard
from ray_paprika.tracking.readiness import require_ready
from ray_paprika.tracking.runs import Run, parameters

EXAMPLE_PICTURES = 3


def tracked(pipeline: Pipeline, evaluate: bool) -> dict[str, Any]:
    config, model = pipeline.config, pipeline.model
    require_ready(config)
    imported = bool(config.pretrain.checkpoint)
    name = "checkpoint" if imported else f"{config.preset} {','.join(config.pretrain.objectives)}"
    run = Run(config, name, parameters(config), [model, pipeline.benchmarks])
    for benchmark in pipeline.benchmarks:
        benchmark.build()
    if evaluate:
        possible(pipeline.fits("raw"))  # refuses a useless benchmark before the training, not after it
    evaluated = f"{run.key} evaluated"
    enough = [evaluated] if evaluate else [evaluated, run.key]
    if not (run.recall(*enough) and model.finished):
        with exclusive(model / f".lock-{run.key}"), run:  # a twin command would log everything twice
            model.train(run.log_history)
            run.try_again()
            if not run.holds(run.key) and not run.holds(evaluated):
                _log_training(run, pipeline)
            if evaluate and not run.holds(evaluated):
                comparison = compare(pipeline.evaluate())
                log_scores(run, pipeline, comparison)
                run.log_adapter(model_card(pipeline, comparison))
                run.mark_complete(evaluated)
    if not imported:
        pipeline.order.build()
        pipeline.examples.build()
    result = ({} if imported else pipeline.label_outputs()) | {"model": model / "adapter"}
    if evaluate:
        fits = pipeline.evaluate()
        result |= compare(fits).summary() | {"heads": [fit.outputs() for fit in fits]}
    return result | run.outputs()


def compare(fits: list[Fit]) -> accuracy.Comparison:
    return accuracy.Comparison([result for fit in fits for result in fit.results])


def _log_training(run: Run, pipeline: Pipeline) -> None:
    log_losses(run, pipeline)
    run.log_file("settings.yaml", yaml.safe_dump(pipeline.config.model_dump(mode="json")).encode())
    if not pipeline.config.pretrain.checkpoint:
        log_graph(run, pipeline)
    run.describe(describe(pipeline, None))
    run.log_adapter(model_card(pipeline, None))
    run.mark_complete(run.key)


def log_losses(run: Run, pipeline: Pipeline) -> None:
    manifest = pipeline.model.manifest
    run.log_history(manifest.history)
    if not pipeline.config.pretrain.checkpoint:
        run.log_metrics((manifest.kept_update, {"kept_update": manifest.kept_update}))


def log_scores(
    run: Run, pipeline: Pipeline, comparison: accuracy.Comparison, varied: Mapping[str, Any] | None = None
) -> None:
    verdict = comparison.verdict()
    run.log_metrics((pipeline.model.manifest.kept_update, comparison.metrics()))
    table = accuracy.side_by_side(comparison.summary())
    run.log_file("accuracy.html", tables.as_html(table, [verdict.words, accuracy.CAPTION]))
    run.set_tag("gained", "yes" if verdict.gained else "no")
    run.describe(describe(pipeline, comparison, varied))


def model_card(
    pipeline: Pipeline, comparison: accuracy.Comparison | None, varied: Mapping[str, Any] | None = None
) -> ModelCard:
    metrics = comparison.metrics() if comparison else {}
    return ModelCard(
        folder=pipeline.model / "adapter",
        update=pipeline.model.manifest.kept_update,
        description=describe(pipeline, comparison, varied),
        metrics={name: value for name, value in metrics.items() if name.startswith(("accuracy/", "gain/"))},
    )


def log_graph(run: Run, pipeline: Pipeline) -> None:
    """Statistics, and what lets a reviewer judge the labels by eye."""
    from ray_paprika.reports.label_picture import label_picture

    review, graph = pipeline.label_review, pipeline.graph.load()
    run.log_metrics((0, pipeline.statistics() | label_accuracy.metrics(review.accuracy)))
    run.log_file("graph/largest_nodes.csv", explanation.largest_nodes(graph))
    if review.accuracy:
        run.log_file(
            "label_accuracy.html",
            tables.as_html(label_accuracy.table(review.accuracy), [label_accuracy.CAPTION]),
        )
    for number, example in enumerate(review.examples(EXAMPLE_PICTURES), 1):
        picture = label_picture(graph, review.segment(*example, graph.knowledge))
        run.log_file(f"graph/segment_{number}.png", picture)
