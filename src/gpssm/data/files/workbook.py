"""An xlsx sheet to records."""

import re
import warnings
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

lazy import openpyxl  # slow to import, and most users never need it
lazy from openpyxl.utils.datetime import to_excel

from gpssm.data.files.header import names_found
from gpssm.data.files.records import COMMENT_MARK, Record
from gpssm.data.names import Key, listed, matches
from gpssm.errors import DataError

_LONGEST_DURATION = 3650  # days


def load_sheets(path: Path) -> dict[str, list[Record]]:
    """The records of every sheet, by its name."""
    with warnings.catch_warnings():
        # Its warnings are about styles and extensions, which are not read.
        warnings.simplefilter("ignore", UserWarning)
        values = openpyxl.load_workbook(path, data_only=True)
        formulas = openpyxl.load_workbook(path)
    return {sheet.title: _records(sheet, formulas[sheet.title]) for sheet in values.worksheets}


def _records(sheet: Any, formulas: Any) -> list[Record]:
    records = []
    for line, row in enumerate(sheet.iter_rows(), start=1):
        typed = [_value(cell, formulas) for cell in row]
        cells = list(map(str, typed))
        mark = found[0] if (found := COMMENT_MARK.match(cells[0])) else ""
        records.append(Record(line, [cells[0][len(mark) :], *cells[1:]], mark, typed=typed))
    # A sheet has no last row: empty ones at its end are left over from formatting.
    while records and not records[-1].span:
        records.pop()
    return records


def _value(cell: Any, formulas: Any) -> float | str:
    value = cell.value
    if value is None:
        # A formula that was never calculated is shown, lest it pass for a missing reading.
        return str(formulas[cell.coordinate].value or "") if cell.data_type == "n" else ""
    # Hours past 24 come as the first days of the workbook's calendar.
    if isinstance(value, datetime) and not re.search("[dy]", cell.number_format, re.IGNORECASE):
        days = to_excel(value, cell.base_date)
        value = timedelta(seconds=round(days * 86400, 3)) if days < _LONGEST_DURATION else value
    return value if isinstance(value, int | float) else str(value).strip()


def choose_sheet(
    sheets: dict[str, list[Record]], sheet: Key | None, wanted: Sequence[str]
) -> list[Record]:
    """The sheet asked for; otherwise the only one with cells, or with the names asked for."""
    titles = list(sheets)
    if sheet is not None:
        found = matches(str(sheet), titles) or [
            k for k in range(len(titles)) if str(k) == str(sheet)
        ]
        if not found:
            raise DataError(f"There is no sheet {sheet!r}. The sheets are {listed(titles)}.")
        return sheets[titles[found[0]]]
    scores = {
        title: max(names_found(record, wanted) for record in records)
        for title, records in sheets.items()
        if records
    }
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise DataError(f"The table could be in any of the sheets {listed(best)}. Pass sheet=.")
    return sheets[best[0]] if best else []
