"""Readings that say only that the truth lies at or past a limit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gpssm.data.names import listed, matches
from gpssm.data.numerals import LIMIT_MARK, column_numbers
from gpssm.data.run import Floats
from gpssm.data.table import Table
from gpssm.errors import DataError


def marked_numbers(table: Table, column: int) -> tuple[Floats, Floats]:
    """The column as floats, and each cell's side: −1 for one like <100, and 1 for one like >3."""
    cells = table.cells[column]
    sides = np.zeros(len(cells))
    if cells.dtype.kind == "O":
        text = pd.Series(cells).astype("string[pyarrow]")
        # Arrow's own search, as pandas would take this pattern to Python, cell by cell.
        found = pc.match_substring_regex(pa.array(text), rf"^[\s\pZ]*{LIMIT_MARK}[^\s\pZ]")
        marked = np.asarray(found.fill_null(False))
        if marked.any():
            sides[marked] = np.where(text[marked].str.contains("[<≤]"), -1, 1)
            bare = cells.astype(object).mask(marked, text.str.replace(LIMIT_MARK, "", regex=True))
            columns = [bare if at == column else own for at, own in enumerate(table.cells)]
            table = replace(table, cells=columns)
    values = column_numbers(table, column)
    return values, sides * ~np.isnan(values)


def bounds_of(limits: Any, outputs: Sequence[str]) -> Floats:
    """The lowest and the highest reading of each output, as two rows."""
    bounds = np.outer([-np.inf, np.inf], np.ones(len(outputs)))
    example = 'limits gives (low, high) for each output, such as {"cfu": (100, None)}'
    if not isinstance(limits, Mapping | None):
        raise DataError(f"{example}, not {limits!r}.")
    for name, pair in (limits or {}).items():
        if len(found := matches(str(name), outputs)) != 1:
            raise DataError(f"limits names {name!r}, but the outputs are {listed(outputs)}.")
        if np.shape(pair) != (2,) or not all(isinstance(one, Real | None) for one in pair):
            raise DataError(f"{example}, not {pair!r} for {name!r}.")
        own = bounds[:, found[0]]
        own[:] = [old if new is None else new for old, new in zip(own, pair, strict=True)]
        if not own[0] < own[1]:
            raise DataError(f"The limits of {name!r} must be (low, high), not {pair!r}.")
    return bounds


def limited(readings: Floats, sides: Floats, bounds: Floats) -> tuple[Floats, Floats | None]:
    """Each reading past a limit becomes that limit. The sides are None if no reading has one."""
    past = 1.0 * (readings >= bounds[1]) - (readings <= bounds[0])
    readings = np.where((sides == 0) | (sides == past), readings.clip(*bounds), readings)
    sides = np.where(sides, sides, past)
    return readings, sides if sides.any() else None
