"""Tables as people save them. Cells stay text, so `007` and `NA` remain ids."""

import contextlib
import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ray_paprika.errors import UserError
from ray_paprika.readers import times
from ray_paprika.readers.workbooks import WORKBOOK_SUFFIXES, Line, read_sheets
from ray_paprika.store import storage

DELIMITERS = ",\t;|"
NO_CONTENT = re.compile(r"^```\w*$|[\0\u200b\ufeff]", re.MULTILINE)  # code fences and invisible marks
GUARDED = re.compile(r"'*[\s=+\-@]")  # text that is written after an apostrophe, lest it run as a formula
ROWS_ABOVE_HEADER = 20
TIME_COLUMNS = ("start", "end")  # their headings may name a unit

Columns = Mapping[str, Sequence[str]]  # each wanted column, with the other names that it may have


class Row(NamedTuple):
    place: str  # file and line, for messages
    cells: dict[str, str]


class Table(NamedTuple):
    """A text file's table, or one sheet's."""

    sheet: str  # '' in a text file
    header: list[str]
    positions: dict[str, int | None]  # of the wanted columns; None where an optional one is absent
    lines: Iterator[Line]  # each as wide as the header

    def heading(self, column: str) -> str:
        """A wanted column's name as it is written."""
        return self.pick(self.header)[column]

    def pick(self, cells: list[str]) -> dict[str, str]:
        return {column: "" if at is None else cells[at] for column, at in self.positions.items()}


def read_rows(path: str, required: Columns, optional: Columns | None = None) -> Iterator[Row]:
    """The wanted cells of each row under the header."""
    found = read_tables(path, required, optional)
    return (Row(place, table.pick(cells)) for table in found for place, cells in table.lines)


def read_tables(path: str, required: Columns, optional: Columns | None = None) -> list[Table]:
    """The table in a text file, or in each sheet of a workbook that has the required columns."""
    wanted = {**required, **(optional or {})}

    def under_header(sheet: str, lines: Iterator[Line]) -> Table | None:
        for _, header in itertools.islice(lines, ROWS_ABOVE_HEADER):
            positions = {column: _position(header, column, others) for column, others in wanted.items()}
            if all(positions[column] is not None for column in required):
                header, rest = _with_units_row(header, lines) if "start" in wanted else (header, lines)
                return Table(sheet, header, positions, _body(path, rest, header, positions))
        return None

    needs = f"{path} needs a header row with the columns {', '.join(required)}"
    if path.lower().endswith(WORKBOOK_SUFFIXES):
        sheets = [under_header(name, iter(lines)) for name, lines in read_sheets(path).items()]
        if not any(sheets):
            raise UserError(f"{needs}, in any sheet.")
        return [table for table in sheets if table]
    text = _read(path)
    for delimiter in DELIMITERS:
        with contextlib.suppress(UserError):  # quotes make no sense under a wrong delimiter
            if table := under_header("", _lines(path, text, delimiter)):
                return [table]
    first_line = text.strip().partition("\n")[0][:120]
    raise UserError(f"{needs}, separated by commas, semicolons or tabs. It starts with {first_line!r}.")


def read_headerless(path: str, columns: int) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each row of a table that has no header. The last cell takes the rest."""
    if path.lower().endswith(WORKBOOK_SUFFIXES):
        lines = next(iter(read_sheets(path).values()), [])
        yield from ((place, cells[:columns]) for place, cells in lines if len(cells) >= columns)
        return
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


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and GUARDED.match(cell) else cell


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Maps names that differ only in case, spacing, Unicode form or a final stop to their commonest form."""

    def plain(name: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")

    counts = Counter(names)
    usual = {plain(name): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: " ".join(usual[plain(name)].split()) for name in counts}


def _read(path: str) -> str:
    if path.lower().endswith((".xls", ".xlsb", ".ods", ".numbers")):
        raise UserError(f"{path} is a kind of workbook that is not read. Save it as .xlsx or as CSV UTF-8.")
    return NO_CONTENT.sub("", storage.read_text(path))


def _lines(path: str, text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield f"{path}, line {reader.line_num}", cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from None


def _position(header: list[str], column: str, other_names: Sequence[str]) -> int | None:
    def plain(name: str) -> str:
        name = re.sub(r"\(.*\)|\[.*\]", "", name)
        return times.without_unit(name) if column in TIME_COLUMNS else re.sub(r"[\W_]", "", name.casefold())

    headings = [plain(heading) for heading in header]
    names = [plain(name) for name in (column, *other_names)]
    found = [at for name in names for at, heading in enumerate(headings) if heading == name]
    # Frame numbers need a rate, so any other column of the same times is better.
    return min(found, key=lambda at: times.unit_of(header[at]) == "frames", default=None)


def _with_units_row(header: list[str], lines: Iterator[Line]) -> tuple[list[str], Iterator[Line]]:
    """A row of nothing but units, right under the header, is a part of the header."""
    first = list(itertools.islice(lines, 1))
    cells = first[0][1] if first else []
    units = [cell for cell in cells if cell.strip("-")]
    if len(units) < 2 or not all(times.unit_of(cell) and not times.without_unit(cell) for cell in units):
        return header, itertools.chain(first, lines)
    pairs = itertools.zip_longest(header, cells[: len(header)], fillvalue="")
    return [f"{heading} {unit}" if unit in units else heading for heading, unit in pairs], lines


def _body(
    path: str, lines: Iterable[Line], header: list[str], positions: Mapping[str, int | None]
) -> Iterator[Line]:
    for name in (header[at] for at in positions.values() if at is not None):
        if header.count(name) > 1:
            raise UserError(f"{path} has two columns named {name!r}. Remove one.")
    is_text = not path.lower().endswith(WORKBOOK_SUFFIXES)
    for place, cells in lines:
        if is_text and any(cells[len(header) :]):
            raise UserError(f"{place}: more cells than columns. Quote text that holds commas.")
        if cells != header:  # joined files repeat it
            yield place, cells[: len(header)] + [""] * (len(header) - len(cells))
