"""How often a label names the annotated step."""

from collections.abc import Mapping, Sequence
from typing import Any

from ray_paprika.reports.tables import Table, with_error

Rows = Sequence[Mapping[str, Any]]
CAPTION = "Label accuracy (%) ± standard error over videos, on annotated training videos of the corpus."
SUPPLIED = "corpus.annotations gave labelling these videos' steps, so this does not test it"


def table(rows: Rows) -> Table:
    body = [
        [
            row["benchmark"],
            f"{row['videos']:,}",
            f"{row['segments']:,}",
            with_error(row["accuracy"], row["error"]),
            SUPPLIED if row["supplied"] else "",
        ]
        for row in rows
    ]
    return ["Benchmark", "Videos", "Segments", "Accuracy", ""], body


def metrics(rows: Rows) -> dict[str, float]:
    names = {False: "label_accuracy", True: "label_accuracy_supplied"}
    return {f"{names[row['supplied']]}/{row['benchmark']}": row["accuracy"] for row in rows}
