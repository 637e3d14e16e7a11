"""A time column to floats: numbers as they are, date-times and durations as seconds."""

import datetime
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpssm.data.columns import TimeKind
from gpssm.data.numerals import ANY_NUMBER, column_numbers
from gpssm.data.run import Floats
from gpssm.data.table import Table, as_column

_CLOCK = r"-?\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?"
_DURATION = rf"(?:-?\d+ days?,? \+?)?{_CLOCK}"
_DAY_AND_MONTH = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?\d{2}"
_HAS_YEAR = r"\d{4}|\d+[-/. ]\w+[-/., ]+\d{2}"
_HAS_ZONE = r"\d:\d\d.*(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)$"


class Times(NamedTuple):
    """Float times, NaN where blank, and what is needed to turn them back."""

    values: Floats
    kind: TimeKind
    zone: str | None = None


def float_times(times: Any) -> Floats:
    """Numbers, date-times or durations as the floats that a `Run` would hold for them."""
    return column_times(Table(["times"], [as_column("times", times)]), 0).values


def column_times(table: Table, column: int) -> Times:
    """Interpret one column as times."""
    cells = table.cells[column]
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M":
        return _from_stamps(cells)
    if cells.dtype.kind == "m":
        return _from_durations(cells)
    if cells.dtype.kind in "biuf":
        return Times(
            column_numbers(table, column), "number" if cells.dtype.kind == "f" else "integer"
        )

    # The majority decides, so that one bad cell is blamed rather than all the good ones.
    text = table.text(column)
    if text.empty or text.str.fullmatch(ANY_NUMBER).mean() >= 0.5:
        whole = text.str.fullmatch(r"-?\d+").all()
        return Times(column_numbers(table, column), "integer" if whole else "number")
    is_duration = text.str.fullmatch(_DURATION).mean() >= 0.5
    parsed = _parse_durations(text) if is_duration else _parse_stamps(table, column, text)
    for row, cell in text[parsed.isna()].head(1).items():
        raise table.fault(
            column,
            row,
            f"{cell!r} is not a time. Write a number, 2024-03-31 14:05:00 or 14:05:00.",
        )
    return (_from_durations if is_duration else _from_stamps)(parsed.reindex(cells.index))


def _from_durations(durations: pd.Series) -> Times:
    seconds = pd.TimedeltaIndex(durations).to_numpy() / np.timedelta64(1, "s")
    return Times(seconds, "duration")


def _from_stamps(cells: pd.Series) -> Times:
    stamps = pd.DatetimeIndex(cells)
    utc = stamps if stamps.tz is None else stamps.tz_convert(None)
    seconds = (utc.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return Times(seconds, "datetime", _zone_name(stamps.dropna()))


def _zone_name(stamps: pd.DatetimeIndex) -> str | None:
    if stamps.tz is None or stamps.empty:
        return None
    name = getattr(stamps.tz, "key", None) or getattr(stamps.tz, "zone", None)
    return name or str(datetime.timezone(stamps[0].utcoffset()))


def _parse_durations(text: pd.Series) -> pd.Series:
    text = text.where(text.str.fullmatch(_DURATION))
    text = text.str.replace(r"^(-?\d+:\d\d)$", r"\1:00", regex=True)
    return pd.to_timedelta(text.str.replace(r",(\d)", r".\1", regex=True), errors="coerce")


def _parse_stamps(table: Table, column: int, text: pd.Series) -> pd.Series:
    # Without a year pandas would supply one, and read "now" as a time.
    dated = text.where(text.str.contains(_HAS_YEAR))
    stamps = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
    others = dated[stamps.isna()].dropna()
    if not others.empty:
        dayfirst = _day_comes_first(table, column, others)
        with warnings.catch_warnings():
            # pandas warns of zone names that it cannot place; the cell is then refused or naive.
            warnings.simplefilter("ignore")
            parsed = pd.to_datetime(
                others, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True
            )
        stamps = pd.concat([stamps.drop(others.index), parsed]).sort_index()

    zoned = text[stamps.notna()].str.contains(_HAS_ZONE)
    if not zoned.any():
        return stamps.dt.tz_localize(None)
    for row in zoned.index[~zoned][:1]:
        raise table.fault(
            column, row, f"{text[row]!r} has no time zone, but other rows do. Add its zone."
        )
    return stamps.dt.tz_convert(pd.Timestamp(text[zoned.index[0]]).tz)


def _day_comes_first(table: Table, column: int, text: pd.Series) -> bool:
    parts = text.str.extract(_DAY_AND_MONTH).dropna()
    if parts.empty:
        return False
    first, second = parts[0].astype(int), parts[2].astype(int)
    dayfirst = table.dayfirst
    if dayfirst is None:
        # Nobody writes the month first with dots.
        dayfirst = bool((first > 12).any() or (parts[1] == ".").all())
        if not dayfirst and (second <= 12).all():
            for row in parts.index[first != second][:1]:
                raise table.fault(
                    column,
                    row,
                    f"{text[row]!r} may have the day or the month first. "
                    "Say which with dayfirst=True or dayfirst=False.",
                )
    # pandas would swap day and month in just the rows that do not fit.
    for row in parts.index[(second if dayfirst else first) > 12][:1]:
        raise table.fault(
            column,
            row,
            f"{text[row]!r} is not a date with the {'day' if dayfirst else 'month'} first. "
            "Write every date in one order, and say which with dayfirst=.",
        )
    return dayfirst
