"""What a sweep's trials add up to."""

from collections.abc import Sequence

from ray_paprika.errors import UserError, listing
from ray_paprika.reports.ablation import Ablation, Row, sample_counts
from ray_paprika.reports.verdict import Verdict
from ray_paprika.store.fingerprints import fingerprint
from ray_paprika.sweeps.trial_work import AdapterWork
from ray_paprika.sweeps.trials import Trial

CONTROL_NAMES = {"raw": "raw features", "untrained": "untrained"}


def standings(trials: Sequence[Trial]) -> tuple[Ablation, Trial]:
    """The table, and the best seed of the setting with the best mean. Validation alone decides."""
    if not any(trial.scores for trial in trials):
        raise UserError(f"No trial finished:{listing([f'{t.name}: {t.error or t.status}' for t in trials])}")
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        groups.setdefault(trial.group, []).append(trial)
    rows = [_row(name, members) for name, members in groups.items()]
    samples: dict[str, int] = {}
    for work in _adapter_works(trials):
        samples = sample_counts(work.comparison().of("raw")) | samples
    controls = [row for features in CONTROL_NAMES for row in _control_rows(features, groups)]
    ablation = Ablation([*controls, *rows], samples)
    finished = [trial for trial in groups[ablation.best.name] if trial.scores]
    return ablation, max(finished, key=lambda trial: trial.scores["validation"].value)


def _row(name: str, members: list[Trial]) -> Row:
    row = Row(name, {trial.config.seed: trial.scores for trial in members if trial.scores})
    row.notes = sorted({trial.status for trial in members if not trial.scores})
    if works := _adapter_works(members):
        raw, untrained = (_control(features, works).mean() for features in CONTROL_NAMES)
        row.verdict = Verdict(raw, untrained, row.mean())
    return row


def _control_rows(features: str, groups: dict[str, list[Trial]]) -> list[Row]:
    """One, unless the settings differ in how they are evaluated or in the adapter's shape."""
    rows: list[Row] = []
    shown: set[str] = set()
    with_works = [(name, _adapter_works(members)) for name, members in groups.items()]
    for name, works in sorted(with_works, key=lambda item: -len(item[1])):
        fits = {fingerprint(work.fits(features)) for work in works}
        if not fits <= shown:
            shown |= fits
            rows.append(_control(features, works, f" ({name})" if rows else ""))
    return rows


def _control(features: str, works: list[AdapterWork], suffix: str = "") -> Row:
    seeds = {work.config.seed: work.scores(features) for work in works}
    return Row(CONTROL_NAMES[features] + suffix, seeds, is_control=True)


def _adapter_works(trials: Sequence[Trial]) -> list[AdapterWork]:
    return [trial.work for trial in trials if trial.scores and isinstance(trial.work, AdapterWork)]
