"""A sweep: its trials, their MLflow runs, and the table that compares them."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ray_paprika import console, storage
from ray_paprika.artifacts import Artifact, exclusive, fingerprint
from ray_paprika.errors import UserError, listing
from ray_paprika.reports import accuracy
from ray_paprika.settings.load import Overrides, flatten, load_config
from ray_paprika.settings.schema import Config
from ray_paprika.settings.sweep import Point, Sweep, load_sweep
from ray_paprika.stages.evaluate import run_fits
from ray_paprika.stages.pipeline import Pipeline
from ray_paprika.stages.run_report import log_graph
from ray_paprika.stages.runtime import capacity, session
from ray_paprika.stages.trials import AdapterWork, Work
from ray_paprika.tracking.location import completed_run
from ray_paprika.tracking.runs import Run, as_text, parameters


@dataclass
class Trial:
    group: str  # names what differs, apart from the seed
    name: str
    settings: dict[str, Any]
    config: Config
    work: Work | None = None
    error: str | None = None
    run: Run | None = None

    @property
    def scores(self) -> dict[str, float] | None:
        return self.work.scores() if self.work and self.work.finished else None

    @property
    def status(self) -> str:
        return "failed" if self.error else "finished" if self.scores else "stopped"


class SweepRunner:
    def __init__(self, config_path: str, sweep_path: str, overrides: Overrides) -> None:
        self.sweep: Sweep = load_sweep(sweep_path)
        self.name = posixpath.splitext(posixpath.basename(sweep_path))[0]
        self.config = load_config(config_path, self.sweep.settings, overrides)
        self.pipeline = Pipeline(self.config)
        trials = [
            self._trial(point, load_config(config_path, self.sweep.settings, overrides, changes), changes)
            for point in self.sweep.points()
            for seed in self.sweep.seeds or [None]
            for changes in [point.fixed | point.varied | ({} if seed is None else {"seed": seed})]
        ]
        self.trials = list({trial.name: trial for trial in trials}.values())
        self.pending: list[Trial] = []
        self.advance: Callable[[int], None] = lambda _: None
        self.ended_count = 0

    def run(self) -> dict[str, Any]:
        self._prepare()
        identity = [self.sweep, [trial.work for trial in self.trials]]
        self.place = Artifact.of(self.config.output, "sweeps", self.name, identity)
        self.parent = Run(self.config, f"sweep {self.name}", self._shared_parameters(), identity)
        for trial in self.trials:
            params = parameters(trial.config, self._unrelated()) | {"trial": trial.group}
            trial.run = Run(self.config, trial.name, params, trial.work, self.parent)
        with exclusive(self.place / ".lock"):
            self.pending = [
                t for t in self.trials if t.work and not t.scores and not self._stopped(t).finished
            ]
            runs = [self.parent, *(trial.run for trial in self.trials if trial.run)]
            for run in runs:
                run.id = completed_run(run.uri, run.key)
            if self.pending or not all(run.id for run in runs):
                with self.parent:
                    self._run_pending()
                    self._log_summary()
        return self._result()

    def _trial(self, point: Point, config: Config, changes: dict[str, Any]) -> Trial:
        values = flatten(config.model_dump(mode="json"))
        settings = {key: values.get(key) for key in flatten(changes)}
        short = [key.rpartition(".")[2] for key in point.varied]
        names = short if len(set(short)) == len(short) else list(point.varied)
        differences = [
            f"{name}={as_text(values.get(key, point.varied[key]))}" for name, key in zip(names, point.varied)
        ]
        group = " ".join([point.variant, *differences]).strip() or "base"
        return Trial(
            group,
            f"{group} seed={config.seed}" if len(self.sweep.seeds or []) > 1 else group,
            settings,
            config,
        )

    def _prepare(self) -> None:
        """Build all that trials share, before they take the cores."""
        for trial in self.trials:
            try:
                if self.sweep.trains == "planner":
                    from ray_paprika.stages.plan_sweep import prepare_planner

                    trial.work = prepare_planner(trial.config)
                else:
                    trial.work = AdapterWork.prepare(self.pipeline.under(trial.config))
            except UserError as error:
                trial.error = str(error)
        if all(trial.error for trial in self.trials):
            raise UserError(str(self.trials[0].error))
        run_fits(self.config, [fit for work in self._adapter_works() for fit in work.raw_fits])

    def _adapter_works(self) -> list[AdapterWork]:
        return [trial.work for trial in self.trials if isinstance(trial.work, AdapterWork)]

    def _unrelated(self) -> Sequence[str]:
        return ("plan",) if self.sweep.trains == "adapter" else ("pretrain", "evaluate", "labels")

    def _shared_parameters(self) -> dict[str, str]:
        first, *others = (parameters(trial.config, self._unrelated()) for trial in self.trials)
        return {
            key: value for key, value in first.items() if all(other.get(key) == value for other in others)
        }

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
            if not any(trial is other for other in self.pending):
                self._close(trial)
        if not self.pending:
            return
        session.connect(self.config)
        from ray_paprika.stages.runtime.tuning import run_trials

        works = [trial.work for trial in self.pending if trial.work]
        self.ended_count = len(self.trials) - len(works)
        try:
            with console.progress("Trials", len(self.trials), self.ended_count) as self.advance:
                jobs, workers = [work.run for work in works], max(work.workers for work in works)
                run_trials(self.config, jobs, workers, self.sweep.asha, self)
        finally:
            for trial in self.pending:
                if trial.run and trial.run.is_open:
                    trial.run.end("KILLED")

    def started(self, index: int) -> None:
        if (run := self.pending[index].run) and not run.is_open:
            run.open()

    def epoch(self, index: int, entry: dict[str, float]) -> None:
        if run := self.pending[index].run:
            run.log_history([entry])

    def ended(self, index: int, error: str | None) -> None:
        trial = self.pending[index]
        trial.error = error
        if trial.status == "stopped":
            self._stopped(trial).publish({})
        self._close(trial)
        self.ended_count += 1
        self.advance(self.ended_count)

    def _close(self, trial: Trial) -> None:
        run, status = trial.run, trial.status
        assert run
        if trial.error:
            console.warn(f"trial {trial.name} failed: {trial.error}")
        if not run.is_open:
            run.open()
        if status == "finished" and trial.work and not run.holds(run.key):
            run.log_history(trial.work.history())
            run.log_metrics((0, trial.work.metrics()))
        run.set_tag("outcome", f"failed: {trial.error}" if trial.error else status)
        if not trial.error:
            run.mark_complete(run.key)
        run.end({"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}[status])

    def _best(self) -> Trial:
        """The best seed of the setting with the best mean, by validation alone."""
        finished = [(trial, scores["validation"]) for trial in self.trials if (scores := trial.scores)]
        if not finished:
            raise UserError(f"No trial finished:{listing([f'{t.name}: {t.error}' for t in self.trials])}")

        def group_mean(group: str) -> float:
            values = [value for trial, value in finished if trial.group == group]
            return sum(values) / len(values)

        return max(finished, key=lambda pair: (group_mean(pair[0].group), pair[1]))[0]

    def _rows(self) -> list[accuracy.AblationRow]:
        rows: dict[str, accuracy.AblationRow] = {}
        seen = set()
        for trial in self.trials:
            if (
                isinstance(work := trial.work, AdapterWork)
                and (raw := fingerprint([f.artifact for f in work.raw_fits])) not in seen
            ):
                seen.add(raw)
                # Trials that differ in how they are evaluated each need their own baseline.
                same = fingerprint([trial.config.evaluate, trial.config.benchmarks])
                name = f"raw features ({trial.group})" if rows else "raw features"
                scores = accuracy.ablation_scores([fit.row() for fit in work.raw_fits])
                rows.setdefault(same, accuracy.AblationRow(name)).seeds.append(scores)
        best = self._best()
        for trial in self.trials:
            row = rows.setdefault(
                trial.group, accuracy.AblationRow(trial.group, note="best" * (trial.group == best.group))
            )
            if scores := trial.scores:
                row.seeds.append(scores)
            elif trial.status not in row.note:
                row.note = f"{row.note} {trial.status}".strip()
        return list(rows.values())

    def _log_summary(self) -> None:
        parent, rows, best = self.parent, self._rows(), self._best()
        content = fingerprint([trial.name for trial in self.trials if trial.scores])
        if parent.tags.get("paprika.summary") != content:
            trains_adapters = isinstance(best.work, AdapterWork)
            label = "Validation accuracy (%)" if trains_adapters else "Validation score"
            parent.log_file("ablation.csv", accuracy.ablation_csv(rows))
            parent.log_file("ablation.png", accuracy.ablation_chart(rows, label, baseline=trains_adapters))
            legend = accuracy.LEGEND * trains_adapters
            parent.describe(
                f"{accuracy.as_markdown(accuracy.ablation(rows))}\n\nRanked on validation. {legend}"
            )
            parent.log_metrics((0, {"best_validation": (best.scores or {})["validation"]}))
            parent.set_tag("best_trial", best.name)
            if isinstance(best.work, AdapterWork) and best.run:
                log_graph(parent, self.pipeline.under(best.config))
                best.run.log_adapter(best.work.model, register_as=self._registered_name())
            if not (best.run and best.run.lost):
                parent.set_tag("paprika.summary", content)
        parent.mark_complete(parent.key)

    def _registered_name(self) -> str:
        return f"paprika-{self.name}".replace(":", "-")

    def _result(self) -> dict[str, Any]:
        rows, best = self._rows(), self._best()
        storage.write_bytes(self.place / "ablation.csv", accuracy.ablation_csv(rows))
        trials = [
            {
                "name": trial.name,
                "settings": trial.settings,
                "status": trial.status,
                "error": trial.error,
                "validation": trial.scores["validation"] if trial.scores else None,
                "mlflow_run": trial.run and trial.run.id,
            }
            for trial in self.trials
        ]
        header, body = accuracy.ablation(rows)
        result = {
            "trials": sorted(
                trials, key=lambda row: -1e9 if row["validation"] is None else row["validation"], reverse=True
            ),
            "best": best.name,
            "ablation": [header, *body],
            "table": self.place / "ablation.csv",
            "mlflow_uri": self.parent.uri,
            "mlflow_run": None if self.parent.lost else self.parent.id,
        }
        if isinstance(best.work, AdapterWork):
            result |= self.pipeline.under(best.config).label_outputs()
            result |= {"model": best.work.model, "registered_model": self._registered_name()}
        return result
