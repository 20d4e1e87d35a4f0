"""One adapter beside its two controls: raw features, and the same adapter before any update."""

from collections.abc import Mapping, Sequence
from typing import Any

from ray_paprika.evaluation.estimates import Estimate, mean
from ray_paprika.evaluation.scoring import Result
from ray_paprika.reports.tables import Table, with_error
from ray_paprika.reports.verdict import Verdict

CONTROLS = ("raw", "untrained")
FEATURES = (*CONTROLS, "pretrained")
CAPTION = "Test scores (%) ± standard error over videos. Gains are paired, video by video."
NAMES = ("benchmark", "task", "head", "metric")


class Comparison:
    def __init__(self, results: Sequence[Result]) -> None:
        self.lines: dict[tuple[str, ...], dict[str, Result]] = {}
        for result in results:
            names = result.benchmark, result.task, result.head, result.metric
            self.lines.setdefault(names, {})[result.features] = result

    def of(self, features: str) -> list[Result]:
        return [line[features] for line in self.lines.values()]

    def verdict(self) -> Verdict:
        return Verdict(*(overall(self.of(features), "validation") for features in FEATURES))

    def summary(self) -> dict[str, Any]:
        return {"accuracy": self._accuracy_rows(), "gains": self._gain_rows()} | self.verdict().summary()

    def _accuracy_rows(self) -> list[dict[str, Any]]:
        return [
            dict(zip(NAMES, names, strict=True))
            | {"features": features, "samples": line[features].samples}
            | _numbers(line[features].validation, line[features].test)
            for names, line in self.lines.items()
            for features in FEATURES
        ]

    def _gain_rows(self) -> list[dict[str, Any]]:
        rows = []
        for names, line in self.lines.items():
            for control in CONTROLS:
                ours, theirs = line["pretrained"], line[control]
                gains = _numbers(ours.validation - theirs.validation, ours.test - theirs.test)
                rows.append(dict(zip(NAMES, names, strict=True)) | {"over": control} | gains)
        return rows

    def metrics(self) -> dict[str, float]:
        metrics = self.verdict().metrics()
        for features in FEATURES:
            suffix = "" if features == "pretrained" else f"_{features}"
            for split in ("validation", "test"):
                metrics[f"accuracy/{split}{suffix}"] = overall(self.of(features), split).value
                for result in self.of(features):
                    name = f"{split}/{result.benchmark}/{result.task}/{result.head}/{features}"
                    if not result.leads:
                        name += f"/{result.metric}"
                    metrics[name] = getattr(result, split).value
        for control in CONTROLS:
            metrics[f"gain/test_over_{control}"] = (
                metrics["accuracy/test"] - metrics[f"accuracy/test_{control}"]
            )
        return metrics


def overall(results: Sequence[Result], split: str) -> Estimate:
    """The mean over benchmarks, tasks and heads of each task's first metric."""
    return mean([getattr(result, split) for result in results if result.leads])


def _numbers(validation: Estimate, test: Estimate) -> dict[str, float | None]:
    return {
        "validation": validation.value,
        "validation_error": validation.error,
        "test": test.value,
        "error": test.error,
    }


def side_by_side(summary: Mapping[str, Any]) -> Table:
    """From a command's result, or `Comparison.summary`."""
    lines: dict[tuple[str, ...], list[str]] = {}
    for row in summary["accuracy"]:
        cells = lines.setdefault(_line_names(row), [f"{row['samples']:,}"])
        cells.append(with_error(row["test"], row["error"]))
    for row in summary["gains"]:
        lines[_line_names(row)].append(with_error(row["test"], row["error"], "+"))
    header = ["Benchmark", "Task", "Head", "Samples", "Raw", "Untrained", "Pretrained"]
    return [*header, "Over raw", "Over untrained"], [[*names, *cells] for names, cells in lines.items()]


def _line_names(row: Mapping[str, Any]) -> tuple[str, ...]:
    task = row["task"] if row["metric"] == "accuracy" else f"{row['task']} {row['metric']}"
    return row["benchmark"], task, row["head"]
