"""Delimited text as people save it. Cells stay text, so `007` and `NA` remain ids."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.store import storage

DELIMITERS = ",\t;|"
ROWS_ABOVE_HEADER = 20
CLOCK = re.compile(r"(\d+:)?\d+:\d\d([.,]\d+)?")
# A space between thousands, or a point or comma that the other mark shows to be grouping them.
GROUPING = re.compile(r"(?<=\d)(\s(?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")
MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: dict[str, str]


def read_rows(
    path: str, required: Mapping[str, Sequence[str]], optional: Mapping[str, Sequence[str]] | None = None
) -> Iterator[Row]:
    """The rows under the header. Each wanted column comes with the other names that it may have."""
    text = _read(path)
    wanted = {**required, **(optional or {})}
    for delimiter in DELIMITERS:
        lines = _lines(path, text, delimiter)
        try:
            for _, header in itertools.islice(lines, ROWS_ABOVE_HEADER):
                columns = _find_columns(header, wanted)
                if columns.keys() >= required.keys():
                    return _body(path, lines, header, columns, list(wanted))
        except UserError:
            continue  # quotes make no sense under a wrong delimiter
    first_line = text.strip().partition("\n")[0][:120]
    raise UserError(
        f"{path} needs a header row with the columns {', '.join(required)}, separated by commas, "
        f"semicolons or tabs. It starts with {first_line!r}."
    )


def read_headerless(path: str, columns: int) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each row of a table that has no header. The last cell takes the rest."""
    text = re.sub(r"\Asep=.\n", "", _read(path))
    # No cell but the last holds a delimiter, so the usual first one is the table's.
    firsts = re.findall(rf"^[^{DELIMITERS}\n]*([{DELIMITERS}])", text, re.MULTILINE)
    delimiter = "\t" if "\t" in firsts else max(DELIMITERS, key=firsts.count)
    started = False
    for number, line in enumerate(text.split("\n"), 1):
        try:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True), [])
        except csv.Error:  # the release does not escape quotes in names
            cells = line.split(delimiter)
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells or (len(cells) == 1 and not started and firsts):
            continue
        if len(cells) < columns:
            raise UserError(
                f"{path}, line {number}: expected {columns} columns, separated by tabs or commas."
            )
        started = True
        rest = delimiter.join(cells[columns - 1 :])
        if delimiter != "\t" and '"' not in line:
            rest = line.split(delimiter, columns - 1)[-1].rstrip(f"{delimiter} ")
        yield f"{path}, line {number}", [cell.strip() for cell in [*cells[: columns - 1], rest]]


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Maps names that differ only in case, spacing, Unicode form or a final stop to their commonest form."""

    def plain(name: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")

    counts = Counter(names)
    usual = {plain(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: " ".join(usual[plain(name)].split()) for name in counts}


def parse_seconds(cells: Sequence[tuple[str, str]]) -> list[float]:
    """Times from (place, text): seconds with a decimal point or comma, or h:mm:ss."""
    numbers = [text for _, text in cells if ":" not in text and not MAYBE_THOUSANDS.fullmatch(text)]
    decimal_marks = {
        text[max(text.rfind("."), text.rfind(","))] for text in numbers if re.search("[.,]", text)
    }
    seconds = []
    for place, written in cells:
        text = GROUPING.sub("", written)
        if CLOCK.fullmatch(text):
            parts = reversed(text.replace(",", ".").split(":"))
            seconds.append(sum(float(part) * 60**power for power, part in enumerate(parts)))
            continue
        if MAYBE_THOUSANDS.fullmatch(written) and {text[-4]} != (decimal_marks or {"."}):
            raise UserError(f"{place}: {text!r} may be thousands or a decimal. Write times like 1234.5.")
        try:
            seconds.append(float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-")))
        except ValueError:
            seconds.append(math.nan)
        if not math.isfinite(seconds[-1]):
            raise UserError(
                f"{place}: {text!r} is not a time. Write seconds (83.5) or a clock time (1:23.5)."
            )
    return seconds


def _read(path: str) -> str:
    if path.lower().endswith((".xlsx", ".xls", ".ods")):
        raise UserError(f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    return storage.read_text(path)


def _lines(path: str, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from None


def _find_columns(header: list[str], wanted: Mapping[str, Sequence[str]]) -> dict[str, int]:
    def plain(name: str) -> str:
        return re.sub(r"\(.*\)|[\W_]", "", name.casefold())

    names = [plain(cell) for cell in header]
    found = {
        column: [names.index(plain(name)) for name in (column, *others) if plain(name) in names]
        for column, others in wanted.items()
    }
    return {column: positions[0] for column, positions in found.items() if positions}


def _body(
    path: str,
    lines: Iterable[tuple[int, list[str]]],
    header: list[str],
    columns: dict[str, int],
    wanted: list[str],
) -> Iterator[Row]:
    for name in (header[position] for position in columns.values()):
        if header.count(name) > 1:
            raise UserError(f"{path} has two columns named {name!r}. Remove one.")
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise UserError(f"{path}, line {number}: more cells than columns. Quote text that holds commas.")
        if cells != header:  # joined files repeat it
            cells += [""] * (len(header) - len(cells))
            values = {name: cells[columns[name]] if name in columns else "" for name in wanted}
            yield Row(f"{path}, line {number}", values)
