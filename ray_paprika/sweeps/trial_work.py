"""The work behind one trial of a sweep."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Protocol

from ray_paprika.pipeline.evaluate import Fit, possible, run_fits
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.pretrain import History, PretrainStage
from ray_paprika.reports.ablation import Scores, adapter_scores
from ray_paprika.reports.accuracy import CONTROLS, FEATURES, Comparison
from ray_paprika.runtime.capacity import Load
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.stage import Stage
from ray_paprika.tracking.run_report import compare


class Work(Protocol):
    """Made in the driver, run in a trial, read back in the driver."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def workers(self) -> int: ...

    @property
    def finished(self) -> bool: ...

    def missing(self) -> set[str]:
        """The folders that `run` would write."""

    def run(self, on_history: Callable[[History], None]) -> None:
        """History entries have `update`; ASHA reads `part` and `probe/forecasting` where they are."""

    def scores(self) -> Scores: ...


class AdapterWork:
    def __init__(self, pipeline: Pipeline) -> None:
        pipeline.require_benchmarks()
        self.config, self.model = pipeline.config, pipeline.model
        self.planned = pipeline.fits(*FEATURES)
        self.fingerprint = fingerprint(self.planned)
        self.workers = self.config.pretrain.workers

    @cached_property
    def _possible(self) -> list[Fit]:
        return possible(self.planned)

    def fits(self, *features: str) -> list[Fit]:
        return [fit for fit in self._possible if fit.features in features]

    @property
    def finished(self) -> bool:
        return not self.missing()

    def missing(self) -> set[str]:
        if not all(fit.trained.benchmark.finished for fit in self.planned):
            return unfinished(self.planned)
        return unfinished([self.model, *self._possible])

    def prepare(self) -> list[Fit]:
        """Build what training reads, and return the fits of the controls."""
        for stage in self.model.inputs.values():
            stage.build()
        return self.fits(*CONTROLS)

    def load(self) -> Load:
        training = [self.model.load()] if isinstance(self.model, PretrainStage) else []
        return Load.together([*training, *(fit.load() for fit in self.fits("pretrained"))])

    def run(self, on_history: Callable[[History], None]) -> None:
        self.model.train(on_history)
        run_fits(self.config, self.fits(*FEATURES), keep_heads=False)

    def comparison(self) -> Comparison:
        return compare(self.fits(*FEATURES))

    def scores(self, features: str = "pretrained") -> Scores:
        return adapter_scores(self.comparison().of(features))


def unfinished(stages: Iterable[Stage[Any]]) -> set[str]:
    waiting, seen, found = list(stages), set(), set()
    while waiting:
        stage = waiting.pop()
        if stage.folder not in seen and not stage.finished:
            found.add(stage.folder)
            waiting += stage.inputs.values()
        seen.add(stage.folder)
    return found
