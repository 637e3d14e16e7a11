"""Rows of text cells, as a text file or a sheet holds them."""

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from gpssm.data.numerals import ANY_NUMBER
from gpssm.data.table import BLANKS

Item = TypeVar("Item")

TABLE_NEEDED = (
    "gpssm needs one table: a row of column names, then one row for each time, with one column "
    "for each reading or input (and, for several runs, a column that names the run)."
)

# Spreadsheet errors such as #N/A and #DIV/0! are cells, not comments.
COMMENT_MARK = re.compile(r"\s*(?:#(?![A-Z/0]+[!?]|N/A)|%|//)[#%]*\s*")

_DATE = r"\d{1,4}[-/.](?:\d{1,2}|[A-Za-z]{3})[-/.]\d{1,4}"
_CLOCK = r"\d+:\d\d[-+:.,\d]*(?: ?(?:[AP]M|Z|UTC))?"
_VALUE = re.compile(rf"{ANY_NUMBER}|{_DATE}(?:[ T]{_CLOCK})?|{_CLOCK}")
_SAMPLE_SIZE = 500


class Record(NamedTuple):
    """One line or sheet row. An empty line has no cells; a row of separators has empty ones."""

    line: int
    cells: list[str]
    comment: bool = False
    starts_quoted: bool = False

    @property
    def span(self) -> int:
        """The number of cells, up to the last that holds anything."""
        return next((k for k in range(len(self.cells), 0, -1) if self.cells[k - 1]), 0)

    @property
    def has_values(self) -> bool:
        return any(map(is_value, self.cells))

    @property
    def words(self) -> dict[int, str]:
        """The cells that are neither values nor blank, by position."""
        cells = enumerate(self.cells)
        return {k: cell for k, cell in cells if cell.lower() not in BLANKS and not is_value(cell)}


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a time, rather than a name or a note."""
    return _VALUE.fullmatch(cell) is not None


def spread_sample(items: Sequence[Item]) -> Sequence[Item]:
    """Enough rows to judge a file by, from its whole length so that a preamble cannot dominate."""
    return items[:: max(1, len(items) // _SAMPLE_SIZE)]
