"""A sweep's trials, and what they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ray_paprika.errors import UserError, listing
from ray_paprika.reports.accuracy import AblationRow, ablation_scores
from ray_paprika.settings.load import Overrides, flatten, load_config
from ray_paprika.settings.schema import Config
from ray_paprika.settings.sweep import Sweep
from ray_paprika.store.artifacts import fingerprint
from ray_paprika.sweeps.trial_work import AdapterWork, Work
from ray_paprika.tracking.runs import as_text


@dataclass(eq=False)
class Trial:
    group: str  # names what differs, apart from the seed
    name: str
    settings: dict[str, Any]
    config: Config
    work: Work | None = None
    error: str | None = None

    @property
    def scores(self) -> dict[str, float]:
        """Empty unless the trial has finished."""
        return self.work.scores() if self.work and self.work.finished else {}

    @property
    def status(self) -> str:
        return "failed" if self.error else "finished" if self.scores else "stopped"


def list_trials(config_path: str, sweep: Sweep, overrides: Overrides) -> list[Trial]:
    trials = {}
    for point in sweep.points():
        short = {key: key.rpartition(".")[2] for key in point.varied}
        names = short if len(set(short.values())) == len(short) else {key: key for key in short}
        for seeding in [{"seed": seed} for seed in sweep.seeds] if sweep.seeds else [{}]:
            changes = point.fixed | point.varied | seeding
            config = load_config(config_path, sweep.settings, overrides, changes)
            values = flatten(config.model_dump(mode="json"))
            differences = [f"{names[k]}={as_text(values.get(k, given))}" for k, given in point.varied.items()]
            group = " ".join([point.variant, *differences]).strip() or "base"
            name = f"{group} seed={config.seed}" if len(sweep.seeds or []) > 1 else group
            trials[name] = Trial(group, name, {key: values.get(key) for key in flatten(changes)}, config)
    return list(trials.values())


def best_trial(trials: Sequence[Trial]) -> Trial:
    """The best seed of the setting with the best mean, by validation alone."""
    finished = {trial: scores["validation"] for trial in trials if (scores := trial.scores)}
    if not finished:
        raise UserError(f"No trial finished:{listing([f'{t.name}: {t.error}' for t in trials])}")
    groups = {trial.group for trial in finished}
    means = {group: fmean(value for t, value in finished.items() if t.group == group) for group in groups}
    return max(finished, key=lambda trial: (means[trial.group], finished[trial]))


def ablation_rows(trials: Sequence[Trial]) -> list[AblationRow]:
    best = best_trial(trials)
    rows = {t.group: AblationRow(t.group, note="best" * (t.group == best.group)) for t in trials}
    for trial in trials:
        row = rows[trial.group]
        if scores := trial.scores:
            row.seeds.append(scores)
        elif trial.status not in row.note:
            row.note = f"{row.note} {trial.status}".strip()
    return [*_raw_rows(trials), *rows.values()]


def _raw_rows(trials: Sequence[Trial]) -> list[AblationRow]:
    """One, unless the trials differ in how they are evaluated."""
    rows: dict[str, AblationRow] = {}
    counted = set()
    for trial in trials:
        protocol = fingerprint([trial.config.evaluate, trial.config.benchmarks])
        if isinstance(trial.work, AdapterWork) and (protocol, trial.config.seed) not in counted:
            counted.add((protocol, trial.config.seed))
            name = f"raw features ({trial.group})" if rows else "raw features"
            scores = ablation_scores([fit.row() for fit in trial.work.raw_fits])
            rows.setdefault(protocol, AblationRow(name)).seeds.append(scores)
    return list(rows.values())
