"""Excel workbooks."""

import datetime
import re
import warnings
import zipfile
import zlib
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa

from ..core import InputError
from .columns import column_key, listed, quoted
from .layout import SAMPLE_ROWS, Row, find_layout
from .limits import MAX_WORKBOOK_BYTES, MAX_WORKBOOK_VALUES, check_bytes, check_shape
from .options import TableOptions
from .raw import File, RawTable

_LAST_ROW = 2**20


def read_workbook(file: File, options: TableOptions) -> RawTable:
    try:
        rows, notes = _read_sheet(file, options.sheet)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, OSError, LookupError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{file.name} is cut short or is not an xlsx workbook; save it again, or unzip it") from None
    width = max(map(len, rows.values()), default=0)
    margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows.values()), default=0)
    rows = {position: (row + [""] * (width - len(row)))[margin:] for position, row in rows.items()}
    top = [rows.get(position, []) for position in range((options.skip_rows or 0) + SAMPLE_ROWS)]
    layout = find_layout(top, options, file.name)
    body = {position: row for position, row in rows.items() if position >= layout.start}
    columns = {str(at): pa.array(column, pa.string()) for at, column in enumerate(zip(*body.values(), strict=True))}
    blank = np.setdiff1d(np.arange(layout.start, max(body)), list(body)) + 1
    names = layout.header or [""] * layout.width
    return RawTable(names, pa.table(columns), bool(layout.header), layout.start + 1, blank, notes=notes + layout.notes)


def _read_sheet(file: File, wanted: str | None) -> tuple[dict[int, Row], list[str]]:
    """The filled rows, by position, of the wanted sheet or else of the first with a table on it."""
    with file.open() as stream, warnings.catch_warnings(action="ignore", category=UserWarning):
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
        check_bytes(file.name, unpacked, stream.size(), MAX_WORKBOOK_BYTES)
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        titles = listed(sheet.title for sheet in sheets)
        if wanted:
            sheets = [sheet for sheet in book.worksheets if column_key(sheet.title) == column_key(wanted)][:1]
            if not sheets:
                raise InputError(f"{file.name} has no sheet {quoted(wanted)}; set table.sheet to one of {titles}")
        best, title = {}, ""
        for sheet in sheets:
            rows = _filled_rows(sheet, file.name)
            is_table = len(rows) > 2 and sum(map(bool, rows[max(rows)])) > 1  # Unlike a cover sheet.
            if is_table or len(rows) > len(best):
                best, title = rows, sheet.title
            if is_table:
                break
    note = f"{file.name}: read {quoted(title)} of the sheets {titles}. For another, set table.sheet."
    return best, [note] if len(sheets) > 1 else []


def _filled_rows(sheet: Any, name: str) -> dict[int, Row]:
    sheet.reset_dimensions()  # Many programs record them wrongly.
    rows, width = {}, 0
    for position, cells in zip(range(_LAST_ROW), sheet.iter_rows(), strict=False):
        width = max(width, len(cells))
        if position % 64 == 0:
            check_shape(name, position, width, MAX_WORKBOOK_VALUES)
        if any(row := ["" if cell.value is None else _cell_text(cell) for cell in cells]):
            rows[position] = row
    return rows


def _cell_text(cell: Any) -> str:
    value = cell.value
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7, shown as 007
        return str(value).zfill(len(cell.number_format))
    if type(value) is float and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", str(value)):
        return f"{value}0"  # So that it cannot be taken for thousands.
    return value.isoformat(" ") if isinstance(value, datetime.datetime) else str(value).strip()
