"""Running a sweep: what its trials share, then the trials, then the table."""

import itertools
import math
import posixpath
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.pipeline.evaluate import Fit, run_fits
from ray_paprika.reports import tables
from ray_paprika.runtime import capacity
from ray_paprika.settings.load import Overrides
from ray_paprika.settings.sweep import load_sweep
from ray_paprika.store import storage
from ray_paprika.store.locks import exclusive
from ray_paprika.sweeps.draws import Draws
from ray_paprika.sweeps.logbook import Logbook
from ray_paprika.sweeps.standings import standings
from ray_paprika.sweeps.trial_work import AdapterWork
from ray_paprika.sweeps.trials import Trial, TrialMaker
from ray_paprika.tracking.readiness import require_ready


class SweepRunner:
    def __init__(self, config_path: str, sweep_path: str, overrides: Overrides) -> None:
        self.sweep = load_sweep(sweep_path)
        name = posixpath.splitext(posixpath.basename(sweep_path))[0]
        maker = TrialMaker(config_path, self.sweep, overrides)
        self.config = maker.pipeline.config
        self.draws = Draws(name, maker)
        self.logbook = Logbook(self.config, name, self.draws)

    @property
    def trials(self) -> list[Trial]:
        return self.draws.trials

    def run(self) -> dict[str, Any]:
        require_ready(self.config)
        with exclusive(f"{self.draws.folder}/.lock"):
            self.draws.resume()
            if not self.draws.complete:
                self.draws.searcher()  # refuses an unknown one before any work
            self._build_shared_stages()
            if self._pending() or not self.draws.complete or not self.logbook.recall(self.trials):
                with self.logbook.parent:
                    self._run_pending()
                    self.logbook.log_summary(*standings(self.trials))
            return self._result()

    def _pending(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.status == "pending"]

    def _build_shared_stages(self) -> None:
        """Labels and the scores of the controls, each once, before the trials take the cores."""
        controls: list[Fit] = []
        for trial in self._pending():
            try:
                capacity.require_room(trial.config, trial.work.workers if trial.work else 1)
                if isinstance(trial.work, AdapterWork):
                    controls += trial.work.prepare()
            except UserError as error:
                trial.error = str(error)
        if all(trial.error for trial in self.trials):
            raise UserError(str(self.trials[0].error))
        run_fits(self.config, controls, keep_heads=False)

    def _run_pending(self) -> None:
        self.logbook.close_ended(self.trials)
        pending = self._pending()
        if not pending and self.draws.complete:
            return
        from ray_paprika.runtime.tuning import Demand, run_trials
        from ray_paprika.sweeps.schedule import Schedule

        workers = max(trial.work.workers for trial in self.trials if trial.work and not trial.error)
        total = len(self.trials) if self.draws.complete else self.sweep.trials
        left = total - len(self.trials) + len(pending)
        works = [trial.work for trial in pending or self.trials if trial.work and not trial.error]
        loads = [work.load() if isinstance(work, AdapterWork) else capacity.HEAVY for work in works]
        load = capacity.Load.together(list(itertools.islice(itertools.cycle(loads), left)))
        demand = Demand(max(1, left), workers, load)
        try:
            with console.progress("Trials", total, len(self.trials) - len(pending)) as show:
                run_trials(self.config, self.sweep, Schedule(self.draws, self.logbook, show), demand)
        finally:
            self.logbook.abandon_open_runs()

    def _result(self) -> dict[str, Any]:
        ablation, best = standings(self.trials)
        table = f"{self.draws.folder}/ablation.csv"
        storage.write_bytes(table, tables.as_csv(ablation.numbers()))
        header, body = ablation.table()
        result: dict[str, Any] = {
            "trials": [self._trial_row(trial) for trial in sorted(self.trials, key=_rank)],
            "best": best.group,
            "ties": [row.name for row in ablation.ties],
            "best_trial": best.name,
            "findings": ablation.findings(),
            "ablation": [header, *body],
            "samples": ablation.samples,
        }
        if isinstance(best.work, AdapterWork) and (verdict := ablation.best.verdict):
            fits = best.work.fits("pretrained")
            run_fits(self.config, fits)  # the trials kept no heads, which are many times an adapter's size
            if not best.config.pretrain.checkpoint:
                result |= best.pipeline.label_outputs()
            result |= verdict.summary() | {
                "model": best.work.model / "adapter",
                "heads": [fit.outputs() for fit in fits],
                "registered_model": self.logbook.registered_name if verdict.gained else None,
            }
        return result | {"table": table} | self.logbook.parent.outputs()

    def _trial_row(self, trial: Trial) -> dict[str, Any]:
        return {
            "name": trial.name,
            "settings": trial.settings,
            "status": trial.status,
            "error": trial.error,
            "validation": trial.scores["validation"].value if trial.scores else None,
            "mlflow_run": self.logbook.run_of(trial).id,
        }


def _rank(trial: Trial) -> float:
    return -trial.scores["validation"].value if trial.scores else math.inf
