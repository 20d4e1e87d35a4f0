"""Running a sweep: what its trials share, then the trials, each under its own MLflow run."""

import math
import posixpath
from collections.abc import Callable
from typing import Any

from ray_paprika import console
from ray_paprika.errors import UserError
from ray_paprika.pipeline.evaluate import run_fits
from ray_paprika.pipeline.pipeline import Pipeline
from ray_paprika.reports import accuracy
from ray_paprika.runtime import capacity
from ray_paprika.settings.load import Overrides, load_config
from ray_paprika.settings.sweep import load_sweep
from ray_paprika.store import storage
from ray_paprika.store.artifacts import Artifact, exclusive, fingerprint
from ray_paprika.sweeps.trial_work import AdapterWork
from ray_paprika.sweeps.trials import Trial, ablation_rows, best_trial, list_trials
from ray_paprika.tracking.location import completed_run
from ray_paprika.tracking.run_report import log_graph
from ray_paprika.tracking.runs import Run, parameters

RUN_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
SUMMARY_TAG = "paprika.summary"


class SweepRunner:
    def __init__(self, config_path: str, sweep_path: str, overrides: Overrides) -> None:
        self.sweep = load_sweep(sweep_path)
        self.name = posixpath.splitext(posixpath.basename(sweep_path))[0]
        self.registered_name = f"paprika-{self.name}".replace(":", "-")
        self.config = load_config(config_path, self.sweep.settings, overrides)
        self.pipeline = Pipeline(self.config)
        self.trials = list_trials(config_path, self.sweep, overrides)
        self._build_shared_stages()

        identity = [self.sweep, [trial.work for trial in self.trials]]
        self.place = Artifact.of(self.config.output, "sweeps", self.name, identity)
        unrelated = ("plan",) if self.sweep.trains == "adapter" else ("pretrain", "evaluate", "labels")
        params = {t: parameters(t.config, unrelated) | {"trial": t.group} for t in self.trials}
        shared = dict(set.intersection(*(set(each.items()) for each in params.values())))
        self.parent = Run(self.config, f"sweep {self.name}", shared, identity)
        self.runs = {t: Run(self.config, t.name, params[t], t.work, self.parent) for t in self.trials}
        self.pending: list[Trial] = []
        self.open_trials = set(self.trials)
        self.show_progress: Callable[[int], None] = lambda _: None

    def run(self) -> dict[str, Any]:
        with exclusive(self.place / ".lock"):
            self.pending = [t for t in self.trials if t.work and not (t.scores or self._stopped(t).finished)]
            runs = [self.parent, *self.runs.values()]
            for run in runs:
                run.id = completed_run(run.uri, run.key)
            if self.pending or not all(run.id for run in runs):
                with self.parent:
                    self._run_pending()
                    self._log_summary()
        return self._result()

    def _build_shared_stages(self) -> None:
        """Matches, labels and raw accuracy, each once, before the trials take the cores."""
        for trial in self.trials:
            try:
                if self.sweep.trains == "planner":
                    from ray_paprika.sweeps.planner_work import prepare_planner

                    trial.work = prepare_planner(trial.config)
                else:
                    trial.work = AdapterWork.prepare(self.pipeline.under(trial.config))
            except UserError as error:
                trial.error = str(error)
        if all(trial.error for trial in self.trials):
            raise UserError(str(self.trials[0].error))
        works = [trial.work for trial in self.trials if isinstance(trial.work, AdapterWork)]
        run_fits(self.config, [fit for work in works for fit in work.raw_fits])

    def _stopped(self, trial: Trial) -> Artifact:
        """Marks a trial that ASHA stopped, so that a rerun does not take it up again."""
        return Artifact(self.place / f"stopped/{fingerprint(trial.name)}")

    def _run_pending(self) -> None:
        for trial in self.pending:
            try:
                capacity.worker_slots(trial.config, trial.work.workers if trial.work else 1)
            except UserError as error:
                trial.error = str(error)
        self.pending = [trial for trial in self.pending if not trial.error]
        for trial in self.trials:
            if trial not in self.pending:
                self._close(trial)
        if not (works := [trial.work for trial in self.pending if trial.work]):
            return
        from ray_paprika.runtime.tuning import run_trials

        try:
            with console.progress("Trials", len(self.trials), len(self.trials) - len(works)) as show:
                self.show_progress = show
                jobs, workers = [work.run for work in works], max(work.workers for work in works)
                run_trials(self.config, jobs, workers, self.sweep.asha, self)
        finally:
            for run in self.runs.values():
                if run.is_open:
                    run.end("KILLED")

    def started(self, index: int) -> None:
        self.runs[self.pending[index]].open()

    def epoch(self, index: int, entry: dict[str, float]) -> None:
        self.runs[self.pending[index]].log_history([entry])

    def ended(self, index: int, error: str | None) -> None:
        trial = self.pending[index]
        trial.error = error
        if trial.status == "stopped":
            self._stopped(trial).publish({})
        self._close(trial)

    def _close(self, trial: Trial) -> None:
        run, status = self.runs[trial].open(), trial.status
        if trial.error:
            console.warn(f"trial {trial.name} failed: {trial.error}")
        if status == "finished" and trial.work and not run.holds(run.key):
            run.log_history(trial.work.history())
            run.log_metrics((0, trial.work.metrics()))
        run.set_tag("outcome", f"failed: {trial.error}" if trial.error else status)
        if not trial.error:
            run.mark_complete(run.key)
        run.end(RUN_STATUS[status])
        self.open_trials.discard(trial)
        self.show_progress(len(self.trials) - len(self.open_trials))

    def _log_summary(self) -> None:
        parent, rows, best = self.parent, ablation_rows(self.trials), best_trial(self.trials)
        content = fingerprint([trial.name for trial in self.trials if trial.scores])
        if parent.tags.get(SUMMARY_TAG) != content:
            of_adapters = isinstance(best.work, AdapterWork)
            label = "Validation accuracy (%)" if of_adapters else "Validation score"
            parent.log_file("ablation.csv", accuracy.ablation_csv(rows))
            chart = accuracy.ablation_chart(rows, label, baseline=of_adapters)
            parent.log_file("ablation.png", chart)
            caption = f"Mean ± standard deviation over seeds. {accuracy.LEGEND * of_adapters}"
            parent.log_file("ablation.html", accuracy.as_html(accuracy.ablation(rows), caption, chart))
            # The overview shows only a few narrow lines, which cut a table off.
            where = "The table and the chart are in **Artifacts**, as `ablation.html`."
            parent.describe(f"Best on validation: {accuracy.as_markdown(best.group)}.\n\n{where}")
            parent.log_metrics((0, {"best_validation": best.scores["validation"]}))
            parent.set_tag("best_trial", best.name)
            if isinstance(best.work, AdapterWork):
                log_graph(parent, self.pipeline.under(best.config))
                self.runs[best].log_adapter(best.work.model, register_as=self.registered_name)
            if self.runs[best].lost:
                return
            parent.set_tag(SUMMARY_TAG, content)
        parent.mark_complete(parent.key)

    def _result(self) -> dict[str, Any]:
        rows, best = ablation_rows(self.trials), best_trial(self.trials)
        storage.write_bytes(self.place / "ablation.csv", accuracy.ablation_csv(rows))
        trials = [
            {
                "name": trial.name,
                "settings": trial.settings,
                "status": trial.status,
                "error": trial.error,
                "validation": trial.scores.get("validation"),
                "mlflow_run": self.runs[trial].id,
            }
            for trial in sorted(self.trials, key=lambda trial: -trial.scores.get("validation", -math.inf))
        ]
        header, body = accuracy.ablation(rows)
        result: dict[str, Any] = {"trials": trials, "best": best.name, "ablation": [header, *body]}
        if isinstance(best.work, AdapterWork):
            result |= self.pipeline.under(best.config).label_outputs()
            result |= {"model": best.work.model, "registered_model": self.registered_name}
        logged = {"mlflow_uri": self.parent.uri, "mlflow_run": None if self.parent.lost else self.parent.id}
        return result | {"table": self.place / "ablation.csv"} | logged
