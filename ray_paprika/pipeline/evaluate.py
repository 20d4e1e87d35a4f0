"""Trained heads → their scores on validation and test videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel

from ray_paprika.errors import UserError
from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.evaluation.scoring import Result, Scored
from ray_paprika.evaluation.tasks import task_named
from ray_paprika.pipeline.benchmark import Benchmark
from ray_paprika.pipeline.graph import GraphStage
from ray_paprika.pipeline.heads import TrainedHead
from ray_paprika.runtime.capacity import MOST_PER_CARD, Load
from ray_paprika.runtime.cards import own_device
from ray_paprika.runtime.parallel import run_tasks
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.stage import Stage

PREDICTIONS, TALLIES = "test_predictions.parquet", "tallies.json"
SEGMENT_SECONDS, CARD_SPEEDUP = 1.5e-5, 3  # a core's time for each segment and epoch


class FitManifest(BaseModel):
    task: str
    head: str
    test_samples: int
    classes: list[str]


@dataclass(frozen=True, eq=False)
class Fit(Stage[FitManifest]):
    """A stage apart from its head, so that a sweep can keep the scores and drop the weights."""

    name = "evaluate"
    version = 1

    trained: TrainedHead
    features: str  # raw, untrained or pretrained

    def work(self) -> FitManifest:
        from ray_paprika.evaluation.saved_head import DownstreamHead

        task, stored = self.trained.task, self.trained.benchmark.stored
        head, samples = DownstreamHead.load(self.trained.folder, own_device()), stored.samples(task)
        scored, tallies = {}, {}
        for split in ("validation", "test"):
            chosen = samples.in_split(split)
            scores = head.scores(self.trained.streams(), samples, chosen)
            scored[split] = Scored(stored.times, samples, chosen, scores)
            metrics = task_named(task).metrics
            tallies[split] = {
                name: scored[split].tallies(metric, stored.annotations) for name, metric in metrics.items()
            }
        storage.write_json(self / TALLIES, tallies)
        storage.write_table(self / PREDICTIONS, scored["test"].table(head.classes))
        count = len(scored["test"].targets)
        return FitManifest(task=task, head=self.trained.head, test_samples=count, classes=head.classes)

    @cached_property
    def results(self) -> list[Result]:
        """One per metric of the task."""
        tallies = storage.read_json(self / TALLIES)
        return [
            Result(
                **self._names(),
                metric=metric,
                validation=Estimate.of_ratio(tallies["validation"][metric]),
                test=Estimate.of_ratio(tallies["test"][metric]),
                samples=self.manifest.test_samples,
                leads=place == 0,
            )
            for place, metric in enumerate(tallies["test"])
        ]

    def load(self) -> Load:
        settings, segments = self.config.evaluate, self.trained.benchmark.build().features.manifest.segments
        epochs = min(settings.epochs, 4 * settings.patience)
        return Load(segments * epochs * SEGMENT_SECONDS, CARD_SPEEDUP, MOST_PER_CARD)

    def outputs(self) -> dict[str, str]:
        return self._names() | {"folder": self.trained.folder, "predictions": self / PREDICTIONS}

    def _names(self) -> dict[str, str]:
        trained = self.trained
        return {
            "benchmark": trained.benchmark.key,
            "task": trained.task,
            "head": trained.head,
            "features": self.features,
        }


def plan_fits(
    config: Config,
    benchmarks: Sequence[Benchmark],
    features: str,
    model: Stage[Any] | None,
    graph: GraphStage | None,
) -> list[Fit]:
    """Runs nothing, so it includes tasks that turn out to have no samples; see `possible`."""
    fits = []
    for benchmark in benchmarks:
        for name in dict.fromkeys(config.evaluate.tasks):
            task = task_named(name)
            for head in dict.fromkeys(task.heads or config.evaluate.heads):
                trained = TrainedHead(config, benchmark, model, graph if task.transfers else None, name, head)
                fits.append(Fit(config, trained, features))
    return fits


def may_be_possible(fit: Fit) -> bool:
    """As `possible`, as far as that is known without running anything."""
    benchmark = fit.trained.benchmark
    return not benchmark.finished or benchmark.supports(fit.trained.task)


def possible(fits: Sequence[Fit]) -> list[Fit]:
    """Those whose task has samples in every split. Builds the benchmarks."""
    kept: list[Fit] = []
    for benchmark in dict.fromkeys(fit.trained.benchmark for fit in fits):
        own = [fit for fit in fits if fit.trained.benchmark is benchmark]
        stored = benchmark.build().stored
        empty = {task: stored.splits_without_samples(task) for task in {fit.trained.task for fit in own}}
        if all(empty.values()):
            lacks = "; ".join(f"{task} has none in {' and '.join(empty[task])}" for task in sorted(empty))
            raise UserError(
                f"Benchmark {benchmark.key} has a split with no samples: {lacks}. "
                "Annotate videos with features for training, validation and test."
            )
        kept += [fit for fit in own if not empty[fit.trained.task]]
    return kept


def run_fits(config: Config, fits: Sequence[Fit], keep_heads: bool = True) -> None:
    """One Ray task per fit. Without `keep_heads`, no head is added to those that are stored."""
    distinct = {fit.folder: fit for fit in fits}.values()
    pending = [fit for fit in distinct if not fit.finished or (keep_heads and not fit.trained.finished)]
    for stage in {stage.folder: stage for fit in pending for stage in fit.trained.inputs.values()}.values():
        stage.build()
    pending.sort(key=lambda fit: (_encoding(fit), fit.trained.head == "mlp"))  # the quickest ones end
    load = Load.together([fit.load() for fit in pending])
    run_tasks(config, "Evaluating", partial(_build, keep_heads), pending, gpu_helps=True, load=load)


def _encoding(fit: Fit) -> list[str]:
    return [stage.fingerprint for stage in fit.trained.inputs.values()]


def _build(keep_head: bool, fit: Fit, _device: str) -> None:
    keep_head = keep_head or fit.trained.finished
    fit.trained.build()
    fit.build()
    if not keep_head:
        storage.delete_folder(fit.trained.folder)
