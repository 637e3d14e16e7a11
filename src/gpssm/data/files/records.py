"""Rows of text cells, as a text file or a sheet holds them."""

import re
from typing import Any, NamedTuple

from gpssm.data.dates import DURATION, MONTH
from gpssm.data.numerals import ANY_NUMBER
from gpssm.data.table import BLANKS

WHITESPACE = " "

TABLE_NEEDED = (
    "gpssm needs one table: a row of column names, then one row for each time, with one column "
    "for each reading or input (and, for several runs, a column that names the run)."
)

# Spreadsheet errors such as #N/A and #DIV/0! are cells, not comments. So is #1 after a tab.
COMMENT_MARK = re.compile(r"(?: *|\s*(?=[#%/]+ ))(?:#(?![A-Z/0]+[!?]|N/A)|%|//)[#%]*\s*")

_DATE = (
    rf"(?:[A-Z][a-z]+\.?,? )?(?:\d{{1,4}}[-/.] ?\d\d?[-/.] ?\d{{1,4}}|\d{{4}}-\d\d"
    rf"|(?:\d{{1,4}}\.?[-/ ]?)?{MONTH}[-/ ]?(?:\d\d?,? )?\d{{2,4}})"
)
_CLOCK = rf"{DURATION}(?: ?(?:Z|[A-Z]{{3,4}})?(?:[-+][:\d]+)?(?: \(.+\))?)"
_VALUE = re.compile(rf"{ANY_NUMBER}|{_DATE}(?:(?:,? |T){_CLOCK})?|{_CLOCK}(?: {_DATE})?")


class Record(NamedTuple):
    """One line or sheet row. An empty line has no cells; a row of separators has empty ones.

    Attributes:
        comment: the mark that made it one, which is taken off the first cell.
        typed: a sheet's cells, with its numbers as numbers.
    """

    line: int
    cells: list[str]
    comment: str = ""
    starts_quoted: bool = False
    typed: list[Any] | None = None

    def uncommented(self) -> Record:
        cells = [(self.comment + self.cells[0]).strip(), *self.cells[1:]]
        return self._replace(cells=cells, comment="")

    @property
    def span(self) -> int:
        """The number of cells, up to the last that holds anything."""
        count = len(self.cells)
        while count and not self.cells[count - 1]:
            count -= 1
        return count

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
