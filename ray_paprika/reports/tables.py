"""Tables as CSV, HTML and Markdown, in which users' text stays text."""

import base64
import csv
import html
import io
import re
from collections.abc import Sequence
from typing import Any

from ray_paprika.evaluation.estimates import Estimate
from ray_paprika.readers.tables import GUARDED

Table = tuple[list[str], list[list[Any]]]
STYLE = """body {font: 13px sans-serif} table {border-collapse: collapse}
img {max-width: 100%; margin-top: 1em}
th, td {padding: 4px 8px; text-align: left; border-bottom: 1px solid #ddd} td {white-space: nowrap}"""


def with_error(value: float, error: float | None, sign: str = "") -> str:
    return f"{value:{sign}z.1f}" + ("" if error is None else f" ± {error:.1f}")


def shown(estimate: Estimate | None, sign: str = "") -> str:
    return with_error(estimate.value, estimate.error, sign) if estimate else ""


def as_csv(table: Table) -> bytes:
    """An apostrophe goes before any text that a spreadsheet would run as a formula."""
    header, rows = table
    text = io.StringIO()
    writer = csv.writer(text)
    for row in [header, *rows]:
        writer.writerow(
            [f"'{cell}" if isinstance(cell, str) and GUARDED.match(cell) else cell for cell in row]
        )
    return text.getvalue().encode()


def as_html(table: Table, paragraphs: Sequence[str], chart: bytes = b"") -> bytes:
    """For the dashboard, whose CSV preview cuts off columns."""
    header, rows = table
    words = "".join(f"<p>{html.escape(paragraph)}</p>" for paragraph in paragraphs)
    lines = _html_row("th", header) + "".join(_html_row("td", row) for row in rows)
    picture = f'<img src="data:image/png;base64,{base64.b64encode(chart).decode()}">' if chart else ""
    page = f"<style>{STYLE}</style>{words}<table>{lines}</table>{picture}"
    return f'<!doctype html><meta charset="utf-8">{page}'.encode()


def _html_row(tag: str, cells: Sequence[Any]) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))
