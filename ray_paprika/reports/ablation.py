"""A sweep's table and chart: its controls, then its settings from the best down."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ray_paprika.evaluation.estimates import Estimate, over_seeds
from ray_paprika.evaluation.scoring import Result
from ray_paprika.evaluation.tasks import task_named
from ray_paprika.reports.accuracy import overall
from ray_paprika.reports.tables import Table, shown
from ray_paprika.reports.verdict import Verdict

Scores = dict[str, Estimate]  # by column; `validation` ranks, greatest first
GAINS = ("over raw", "over untrained")


@dataclass(eq=False)
class Row:
    """One setting of a sweep, or a control."""

    name: str
    seeds: dict[int, Scores] = field(default_factory=dict)  # of those that finished
    notes: list[str] = field(default_factory=list)
    is_control: bool = False
    verdict: Verdict | None = None

    def columns(self) -> Scores:
        if not self.seeds:
            return {}
        columns = {"validation": self.mean("validation")}
        if self.verdict:
            columns |= dict(zip(GAINS, (self.verdict.over_raw, self.verdict.over_untrained), strict=True))
        return columns | {column: self.mean(column) for scores in self.seeds.values() for column in scores}

    def mean(self, column: str = "validation") -> Estimate:
        return over_seeds({seed: scores[column] for seed, scores in self.seeds.items() if column in scores})


class Ablation:
    def __init__(self, rows: Sequence[Row], samples: Mapping[str, int]) -> None:
        """At least one setting must have finished. `samples` counts the test samples of each task."""
        controls = [row for row in rows if row.is_control]
        scored = [row for row in rows if row.seeds and not row.is_control]
        scored.sort(key=lambda row: -row.mean().value)
        self.rows = [*controls, *scored, *(row for row in rows if not row.seeds)]
        self.samples, self.best = dict(samples), scored[0]
        lead = self.best.mean()
        self.ties = [row for row in [*scored, *controls] if not (lead - row.mean()).is_above_zero]

    def findings(self) -> list[str]:
        others = [row.name for row in self.ties if row is not self.best]
        ranking = f"Best on validation: {self.best.name}."
        if others:
            ranking += f" It has no lead beyond noise over: {'; '.join(others)}."
        elif len(self.rows) > 1:
            ranking += " It leads every other scored row beyond noise."
        verdict = self.best.verdict
        if not verdict:
            return [ranking]
        return [verdict.words if verdict.gained else f"{verdict.words} No model was registered.", ranking]

    def table(self) -> Table:
        columns, body = self._columns(), []
        for row in self.rows:
            scores = row.columns()
            cells = [shown(scores.get(column), "+" if column in GAINS else "") for column in columns]
            body.append([row.name, len(row.seeds), *cells, self._note(row)])
        return ["trial", "seeds", *columns, "note"], body

    def numbers(self) -> Table:
        """The same with a number to a cell."""
        columns, body = self._columns(), []
        for row in self.rows:
            scores = row.columns()
            cells = [number for column in columns for number in _numbers(scores.get(column))]
            body.append([row.name, len(row.seeds), *cells, self._note(row)])
        parts = [f"{column} {part}" for column in columns for part in ("mean", "sd", "error")]
        return ["trial", "seeds", *parts, "note"], body

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in [self.best, *self.rows] for column in row.columns()))

    def _note(self, row: Row) -> str:
        place = ["best"] if row is self.best else ["tie"] if row in self.ties else []
        no_gain = ["no gain"] if row.verdict and not row.verdict.gained else []
        return ", ".join([*place, *no_gain, *row.notes])

    def chart(self) -> bytes:
        """The score that ranks the settings."""
        from ray_paprika.reports.pictures import BLUE, GREY, RED, drawing, png

        rows = [row for row in self.rows if row.seeds]
        with drawing(8, 0.42 * len(rows) + 1.4) as figure:
            axes = figure.subplots()
            for place, row in enumerate(rows):
                score = row.mean()
                colour = GREY if row.is_control else RED if row in self.ties else BLUE
                axes.errorbar(score.value, place, xerr=score.error, fmt="o", color=colour, capsize=3)
                above: dict[str, Any] = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
                axes.annotate(f"{score.value:.1f}", (score.value, place), **above)
                if row.is_control:
                    axes.axvline(score.value, color=GREY, linestyle=":")
            axes.set_yticks(range(len(rows)), [textwrap.fill(row.name, 48) for row in rows])
            legend = "Red: the best and its ties. Grey: controls."
            axes.set(ylim=(len(rows) - 0.5, -0.7), xlabel=f"Validation score ± standard error\n{legend}")
            axes.margins(x=0.12)
            axes.spines[["top", "right"]].set_visible(False)
            return png(figure)


def _numbers(score: Estimate | None) -> list[float | None]:
    numbers = (score.value, score.spread, score.error) if score else (None, None, None)
    return [None if number is None else round(number, 3) for number in numbers]


def adapter_scores(results: Sequence[Result]) -> Scores:
    """The mean on validation, and the paper's columns of test scores."""
    scores = {"validation": overall(results, "validation")}
    for result in sorted(
        results, key=lambda one: (one.head == "mlp", one.benchmark, task_named(one.task).short)
    ):
        column = f"{result.benchmark} {result.head} {task_named(result.task).short}"
        scores[column if result.leads else f"{column} {result.metric}"] = result.test
    return scores


def sample_counts(results: Sequence[Result]) -> dict[str, int]:
    return {f"{one.benchmark} {one.task} ({task_named(one.task).short})": one.samples for one in results}


def caption(samples: Mapping[str, int]) -> str:
    if not samples:
        return "Mean ± standard error over seeds."
    counts = ", ".join(f"{name} {count:,}" for name, count in samples.items())
    return (
        "Mean (%) ± standard error over videos and seeds. The two gains are on validation, paired video by "
        f"video; the columns after them are on test. Test samples: {counts}."
    )
