"""The work behind one trial of a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ray_paprika.pipeline.evaluate import Fit, run_fits
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.pipeline.pretrain import History, Pretraining
from ray_paprika.reports.accuracy import ablation_scores, accuracy_metrics
from ray_paprika.settings.schema import Config


class Work(Protocol):
    """Made in the driver, once all that trials share is built; run in a trial; read back in the driver."""

    @property
    def fingerprint(self) -> str: ...

    @property
    def workers(self) -> int: ...

    @property
    def finished(self) -> bool: ...

    def run(self, on_history: Callable[[History], None]) -> None: ...

    def history(self) -> History:
        """Entries with `epoch`, and with `probe/forecasting` where ASHA may stop the trial."""

    def scores(self) -> dict[str, float]:
        """The columns of the sweep's table. `validation` ranks the trials, greatest first."""

    def metrics(self) -> dict[str, float]: ...


@dataclass
class AdapterWork:
    config: Config
    pretraining: Pretraining | None  # None for an adapter that was trained elsewhere
    model: str
    raw_fits: list[Fit]
    fits: list[Fit]

    @classmethod
    def prepare(cls, pipeline: Pipeline) -> "AdapterWork":
        pipeline.require_benchmarks()
        pretraining = None if pipeline.config.pretrain.checkpoint else pipeline.pretraining
        model = pipeline.model / "adapter"
        return cls(pipeline.config, pretraining, model, pipeline.fits(False), pipeline.fits(True))

    @property
    def fingerprint(self) -> str:
        return "".join(fit.artifact.fingerprint for fit in self.fits)

    @property
    def workers(self) -> int:
        return self.config.pretrain.workers

    @property
    def finished(self) -> bool:
        return all(fit.artifact.finished for fit in self.fits)

    def run(self, on_history: Callable[[History], None]) -> None:
        if self.pretraining:
            self.pretraining.run(on_history)
        run_fits(self.config, self.fits)

    def history(self) -> History:
        return self.pretraining.artifact.manifest["history"] if self.pretraining else []

    def scores(self) -> dict[str, float]:
        return ablation_scores([fit.row() for fit in self.fits])

    def metrics(self) -> dict[str, float]:
        chosen = (
            {"chosen_epoch": self.pretraining.artifact.manifest["best_epoch"]} if self.pretraining else {}
        )
        return accuracy_metrics([fit.row() for fit in self.raw_fits + self.fits]) | chosen
