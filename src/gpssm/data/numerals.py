"""Cells to floats, however the numbers are spelled."""

import numpy as np
import pandas as pd

from gpssm.data.run import Floats
from gpssm.data.table import Table

_GROUPING = " '’\u00a0\u202f"
_SWITCHES = {"true": "1", "false": "0"}


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUPING}][0-9]{{3}})+)"
    digits = rf"(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"[-+−]?(?:{digits}(?:[eEdD][-+−]?[0-9]+)?|(?i:inf|infinity))"


SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
ANY_NUMBER = "|".join(f"(?:{spelling})" for spelling in SPELLINGS.values())


def column_numbers(table: Table, column: int) -> Floats:
    """The column as floats, with NaN for blank cells. Text and infinities are refused."""
    cells = table.cells[column]
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
    else:
        values = _parse(table, column)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise table.fault(
            column, row, "the value is infinite. Correct it, or blank it if it is a bad reading."
        )
    return values


def _parse(table: Table, column: int) -> Floats:
    text = table.text(column)
    text = text.str.lower().map(_SWITCHES).fillna(text).astype(str)
    decimal = table.decimal or _decimal_mark(table, column, text)
    for row, cell in text[~text.str.fullmatch(SPELLINGS[decimal])].head(1).items():
        raise table.fault(
            column,
            row,
            f"{cell!r} is not a number"
            + (f" with {decimal!r} as the decimal mark" if {".", ","} & set(cell) else "")
            + ". Correct it, or leave the cell blank if the reading is missing.",
        )
    plain = dict.fromkeys(".," + _GROUPING, "") | {decimal: ".", "−": "-", "d": "e", "D": "e"}
    translation = str.maketrans(plain)
    values = np.full(len(table.cells[column]), np.nan)
    values[text.index.to_numpy(dtype=int)] = [float(cell.translate(translation)) for cell in text]
    return values


def _proofs(text: pd.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers with that mark only."""
    point, comma = (text.str.fullmatch(SPELLINGS[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def _decimal_mark(table: Table, column: int, text: pd.Series) -> str:
    proofs = _proofs(text)
    if any(proofs.values()):
        return max(proofs, key=proofs.__getitem__)
    doubtful = text[text.str.contains("[.,]") & text.str.fullmatch(ANY_NUMBER)]
    if doubtful.empty:
        return "."
    # Every marked cell is like 1,234 or 1.234, so only the other columns can tell.
    elsewhere = [_proofs(table.text(k)) for k, c in enumerate(table.cells) if c.dtype.kind == "O"]
    proven = {mark for counts in elsewhere for mark, count in counts.items() if count}
    used = {mark for mark in ".," if doubtful.str.contains(mark, regex=False).any()}
    if used == {"."} and "," not in proven:
        return "."
    if used == proven == {","}:
        return ","
    raise table.fault(
        column,
        doubtful.index[0],
        f"the mark in {doubtful.iloc[0]!r} may start decimals or separate thousands. "
        "Say which mark starts decimals, with decimal='.' or decimal=','.",
    )
