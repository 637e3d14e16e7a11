"""A table of cells not yet interpreted, which knows how the user would point at each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gpssm.errors import DataError

# What loggers, R, MATLAB, databases and spreadsheets write for "no value".
BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none"})


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns. Only those that the user chooses need agree in length.

    Attributes:
        lines: each row's number in its file, where it has one.
        line_word: what the user calls those: lines of text, or rows of a sheet.
        decimal: the decimal mark of numbers held as text, if the user said.
        dayfirst: whether 01/02/2024 is in February, if the user said.
        matrices: names that each stand for several columns.
    """

    names: Sequence[str]
    cells: Sequence[pd.Series]
    lines: Sequence[int] | None = None
    line_word: str = "line"
    decimal: str | None = None
    dayfirst: bool | None = None
    matrices: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def place(self, row: int) -> str:
        """The row as the user sees it."""
        if self.lines is None:
            return f"row {row} (counting from 0)"
        return f"{self.line_word} {self.lines[row]}"

    def fault(self, column: int, row: int, problem: str) -> DataError:
        """An error about one cell."""
        return DataError(f"Column {self.names[column]!r}, {self.place(row)}: {problem}")

    def text(self, column: int) -> pd.Series:
        """The column's filled cells as trimmed text, indexed by row."""
        text = self.cells[column].dropna().astype(str).str.strip()
        return text[~text.str.lower().isin(BLANKS)]


def as_table(table: Any) -> Table:
    """Wrap a pandas, polars or Arrow table, or a dict of columns."""
    if isinstance(table, Table):
        return table
    if isinstance(table, Mapping):
        return _from_mapping(table)
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"Data needs a pandas, polars or Arrow table or a dict of columns, not "
            f"{type(table).__name__}. Use Data.from_arrays for arrays and gpssm.read for files."
        )
    columns = [(str(name), cells) for name, cells in table.items()]
    # A named index is often the time. It goes last so that positions stay as the user sees them.
    columns += [
        (str(name), table.index.get_level_values(level).to_series())
        for level, name in enumerate(table.index.names)
        if name is not None and name not in table.columns
    ]
    return Table([name for name, _ in columns], [as_column(name, c) for name, c in columns])


def as_column(name: str, values: Any) -> pd.Series:
    """Anything one-dimensional as a series indexed by position."""
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values).reset_index(drop=True)
    if isinstance(values, list | tuple | range) and all(map(pd.api.types.is_scalar, values)):
        return pd.Series(list(values))
    array = np.asanyarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 0 or array.size != len(array):
        raise DataError(
            f"Column {name!r} has shape {array.shape}, but a column holds one value a row. "
            "Give each channel its own column, or use Data.from_arrays."
        )
    return pd.Series(array.ravel().astype(array.dtype.newbyteorder("=")))


def _from_mapping(columns: Mapping[Any, Any]) -> Table:
    names = [str(name) for name in columns]
    return Table(names, [as_column(str(name), values) for name, values in columns.items()])
