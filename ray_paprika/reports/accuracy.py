"""Accuracy as tables and charts: one run against the raw features, and a sweep's ablation."""

import base64
import csv
import html
import io
import re
import statistics
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Rows = Sequence[Mapping[str, Any]]
Table = tuple[list[str], list[list[Any]]]
SHORT = {"step_forecasting": "SF", "step_recognition": "SR", "task_recognition": "TR"}
STYLE = """body {font: 13px sans-serif} table {border-collapse: collapse}
img {max-width: 100%; margin-top: 1em}
th, td {padding: 4px 8px; text-align: left; border-bottom: 1px solid #ddd} td {white-space: nowrap}"""
LEGEND = "SF: step forecasting, SR: step recognition, TR: task recognition, on the test split."


def comparison(accuracy: Rows) -> Table:
    """From rows in pairs, raw then pretrained."""
    header = ["Benchmark", "Task", "Head", "Raw", "Pretrained", "Gain"]
    return header, [
        [
            raw["benchmark"],
            raw["task"],
            raw["head"],
            round(raw["test"], 1),
            round(ours["test"], 1),
            f"{ours['test'] - raw['test']:+.1f}",
        ]
        for raw, ours in zip(accuracy[::2], accuracy[1::2], strict=True)
    ]


def accuracy_metrics(accuracy: Rows) -> dict[str, float]:
    metrics = {}
    for split in ("validation", "test"):
        for row in accuracy:
            metrics["/".join([split, *(row[k] for k in ("benchmark", "task", "head", "features"))])] = row[
                split
            ]
        for features in {row["features"] for row in accuracy}:
            mean = statistics.fmean(row[split] for row in accuracy if row["features"] == features)
            metrics[f"accuracy/{split}" + "_raw" * (features == "raw")] = mean
    return metrics


@dataclass
class AblationRow:
    """One setting of a sweep, with a score per column from each seed that finished."""

    name: str
    seeds: list[dict[str, float]] = field(default_factory=list)
    note: str = ""

    def summary(self, column: str) -> tuple[float, float | None] | None:
        values = [scores[column] for scores in self.seeds if column in scores]
        return (
            (statistics.fmean(values), statistics.stdev(values) if values[1:] else None) if values else None
        )


def ablation_scores(accuracy: Rows) -> dict[str, float]:
    """The mean validation accuracy, which ranks trials, and the paper's columns of test accuracy."""
    ordered = sorted(accuracy, key=lambda row: (row["head"] == "mlp", row["benchmark"], SHORT[row["task"]]))
    cells = {f"{row['benchmark']} {row['head']} {SHORT[row['task']]}": row["test"] for row in ordered}
    return {"validation": statistics.fmean(row["validation"] for row in accuracy)} | cells


def _columns(rows: Sequence[AblationRow]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for scores in row.seeds for column in scores))


def ablation(rows: Sequence[AblationRow]) -> Table:
    def cell(summary: tuple[float, float | None] | None) -> str:
        return " ± ".join(f"{value:.1f}" for value in summary or () if value is not None)

    columns = _columns(rows)
    body = [[row.name, len(row.seeds), *(cell(row.summary(c)) for c in columns), row.note] for row in rows]
    return ["trial", "seeds", *columns, "note"], body


def ablation_csv(rows: Sequence[AblationRow]) -> bytes:
    columns = _columns(rows)
    header = ["trial", "seeds", *(f"{c} {part}" for c in columns for part in ("mean", "sd")), "note"]
    numbers = [
        [v if v is None else round(v, 3) for c in columns for v in r.summary(c) or (None, None)] for r in rows
    ]
    return as_csv((header, [[r.name, len(r.seeds), *n, r.note] for r, n in zip(rows, numbers, strict=True)]))


def as_csv(table: Table) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([table[0], *table[1]])
    return text.getvalue().encode()


def as_html(table: Table, caption: str, chart: bytes = b"") -> bytes:
    """For the dashboard, whose CSV preview cuts off columns."""

    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    lines = line("th", table[0]) + "".join(line("td", row) for row in table[1])
    picture = f'<img src="data:image/png;base64,{base64.b64encode(chart).decode()}">' if chart else ""
    page = f"<style>{STYLE}</style><p>{html.escape(caption)}</p><table>{lines}</table>{picture}"
    return f'<!doctype html><meta charset="utf-8">{page}'.encode()


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))


def ablation_chart(rows: Sequence[AblationRow], label: str, baseline: bool) -> bytes:
    """The score that ranks the trials, with its spread over seeds."""
    from ray_paprika.reports.pictures import BLUE, GREY, RED, drawing, png

    scored = [(row, summary) for row in rows if (summary := row.summary("validation"))]
    with drawing(8, 0.42 * len(scored) + 1.2) as figure:
        axes = figure.subplots()
        for place, (row, (mean, spread)) in enumerate(scored):
            colour = GREY if baseline and not place else RED if row.note.startswith("best") else BLUE
            axes.errorbar(mean, place, xerr=spread, fmt="o", color=colour, capsize=3)
            axes.annotate(f"{mean:.1f}", (mean, place), (0, 6), textcoords="offset points", ha="center")
        if baseline:
            axes.axvline(scored[0][1][0], color=GREY, linestyle=":")
        axes.set_yticks(range(len(scored)), [textwrap.fill(row.name, 48) for row, _ in scored])
        axes.set(ylim=(len(scored) - 0.5, -0.7), xlabel=f"{label}: mean and standard deviation over seeds")
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
        return png(figure)
