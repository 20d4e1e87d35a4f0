"""A sweep in MLflow: one parent run, with a child for each trial."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, cast

from ray_paprika import console
from ray_paprika.reports import tables
from ray_paprika.reports.ablation import Ablation, caption
from ray_paprika.settings.schema import Config
from ray_paprika.store import storage
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.store.inventory import REGISTERED
from ray_paprika.sweeps.draws import Draws
from ray_paprika.sweeps.trial_work import AdapterWork
from ray_paprika.sweeps.trials import Trial
from ray_paprika.tracking import run_report
from ray_paprika.tracking.runs import Run, parameters

if TYPE_CHECKING:
    from ray_paprika.sweeps.planner_work import PlannerWork

RUN_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}
SUMMARY_TAG = "paprika.summary"


class Logbook:
    def __init__(self, config: Config, name: str, draws: Draws) -> None:
        self.registered_name = f"paprika-{name}".replace(":", "-")
        self.unrelated = ("plan",) if draws.sweep.trains == "adapter" else ("pretrain", "evaluate", "labels")
        each = [set(parameters(trial.config, self.unrelated).items()) for trial in draws.trials]
        shared = {key: value for key, value in set.intersection(*each) if key not in draws.sweep.random}
        self.parent = Run(config, f"sweep {name}", shared, draws.identity)
        self.runs: dict[Trial, Run] = {}
        self.closed: set[Trial] = set()

    def run_of(self, trial: Trial) -> Run:
        if trial not in self.runs:
            params = parameters(trial.config, self.unrelated) | {"trial": trial.group}
            self.runs[trial] = Run(trial.config, trial.name, params, trial.work, self.parent)
        return self.runs[trial]

    def recall(self, trials: Sequence[Trial]) -> bool:
        """Whether all of it is known to be logged."""
        return all(run.recall(run.key) for run in [self.parent, *map(self.run_of, trials)])

    def close_ended(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            if trial.status != "pending" and trial not in self.closed:
                self.closed.add(trial)
                self._close(trial, self.run_of(trial).open())

    def _close(self, trial: Trial, run: Run) -> None:
        if trial.error:
            console.warn(f"trial {trial.name} failed: {trial.error}")
            run.describe(tables.as_markdown(f"Failed: {trial.error}"))
        elif not trial.scores:
            run.describe("Stopped early: it lagged behind other trials on the validation probe.")
        elif run.tags.get("outcome") != "finished":
            _log_finished(trial, run)
        run.set_tag("outcome", f"failed: {trial.error}" if trial.error else trial.status)
        if not trial.error:
            run.mark_complete(run.key)
        run.end(RUN_STATUS[trial.status])

    def abandon_open_runs(self) -> None:
        for run in self.runs.values():
            if run.is_open:
                run.end("KILLED")

    def log_summary(self, ablation: Ablation, best: Trial) -> None:
        parent = self.parent
        content = fingerprint([[row.name, sorted(row.seeds)] for row in ablation.rows])
        if parent.tags.get(SUMMARY_TAG) != content:
            self._log_table(ablation, best)
            if isinstance(best.work, AdapterWork):
                self._log_best_adapter(ablation, best, best.work)
            if self.run_of(best).lost:
                return
            parent.set_tag(SUMMARY_TAG, content)
        parent.mark_complete(parent.key)

    def _log_table(self, ablation: Ablation, best: Trial) -> None:
        parent, chart, findings = self.parent, ablation.chart(), ablation.findings()
        parent.log_file("ablation.csv", tables.as_csv(ablation.numbers()))
        parent.log_file("ablation.png", chart)
        words = [*findings, caption(ablation.samples)]
        parent.log_file("ablation.html", tables.as_html(ablation.table(), words, chart))
        # The overview shows only a few narrow lines, which cut a table off.
        where = "The table and the chart are in **Artifacts**, as `ablation.html`."
        parent.describe("\n\n".join([*map(tables.as_markdown, findings), where]))
        parent.log_metrics((0, {"best_validation": best.scores["validation"].value}))
        parent.set_tag("best_trial", best.name)

    def _log_best_adapter(self, ablation: Ablation, best: Trial, work: AdapterWork) -> None:
        verdict = ablation.best.verdict
        assert verdict
        self.parent.log_metrics((0, verdict.metrics()))
        self.parent.set_tag("gained", "yes" if verdict.gained else "no")
        if not best.config.pretrain.checkpoint:
            run_report.log_graph(self.parent, best.pipeline)
        card = run_report.model_card(best.pipeline, work.comparison(), best.settings)
        if (seeds := len(ablation.best.seeds)) > 1:
            together = (
                f"Over the {seeds} seeds of this setting: {verdict.words}\n\nThis seed, the best of them: "
            )
            card = card._replace(description=together + card.description)
        if verdict.gained:  # `paprika clean` spares it
            storage.write_bytes(work.model / REGISTERED, self.registered_name.encode())
        self.run_of(best).log_adapter(card, self.registered_name if verdict.gained else None)


def _log_finished(trial: Trial, run: Run) -> None:
    if isinstance(trial.work, AdapterWork):
        run_report.log_losses(run, trial.pipeline)
        run_report.log_scores(run, trial.pipeline, trial.work.comparison(), trial.settings)
        return
    work = cast("PlannerWork", trial.work)
    run.log_history(work.history())
    run.log_metrics((0, work.metrics()))
    scores = ", ".join(f"{name} {tables.shown(score)}" for name, score in trial.scores.items())
    run.describe(tables.as_markdown(f"A planner with {trial.name}. On held-out training plans: {scores}."))
