"""The cells of an Excel workbook, as the text that they show."""

import datetime
import io
import warnings
import zipfile
from typing import Any

from ray_paprika import limits
from ray_paprika.errors import UserError
from ray_paprika.readers.array_files import refuse_zip_inflation
from ray_paprika.store import storage

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
COLUMNS = 256  # a stray cell further right would otherwise widen every row
ROWS = 2**20  # Excel's own limit

Line = tuple[str, list[str]]  # a row's place, for messages, and its cells


def read_sheets(path: str) -> dict[str, list[Line]]:
    """The rows that hold anything, of each visible sheet. A formula gives its saved result."""
    import openpyxl

    data = storage.read_bytes(path)
    try:
        refuse_zip_inflation(data)
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist())
        most = max(limits.WORKBOOK_BYTES, limits.WORKBOOK_RATIO * len(data))
        limits.refuse_above(most, unpacked, "bytes when unpacked", path, "Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that are not read
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _lines(f"{path}, sheet {sheet.title}", sheet) for sheet in sheets}
    except UserError:
        raise
    except Exception as error:  # damaged bytes raise errors of any kind in openpyxl
        raise UserError(f"{path} is not a readable workbook: {error}. Save it again, or as CSV.") from None


def _lines(place: str, sheet: Any) -> list[Line]:
    sheet.reset_dimensions()  # some programs record a wrong size
    lines = []
    for number, row in enumerate(sheet.iter_rows(), 1):
        limits.refuse_above(ROWS, number, "rows", place, "Save it as CSV.")
        cells = [_shown(cell) for cell in row[:COLUMNS]]
        if any(cells):
            lines.append((f"{place}, row {number}", cells))
    return lines


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        clock = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 1:02 for an hour and two minutes, but goes on showing 1:02.
        shows_seconds = seconds or "s" in cell.number_format.lower()
        return f"{clock}:{seconds:06.3f}".removesuffix(".000") if shows_seconds else clock
    if isinstance(value, int | float) and not isinstance(value, bool):
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0  # 007
        return f"{value:0{digits}.0f}" if float(value).is_integer() else repr(value)
    return str(value).strip()
