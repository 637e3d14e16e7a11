"""Rows that are one step of a calendar apart: days in a zone, business days, months or years."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from gpssm.data.columns import Columns
from gpssm.data.run import Floats, Run
from gpssm.errors import DataError

BUSINESS_DAYS = "B"

_DAY = 86400.0
_LEAST_SHARE = 0.75  # of the gaps; the others are holidays and lost rows


def seconds_of(stamps: pd.DatetimeIndex) -> Floats:
    """Since 1970."""
    utc = stamps if stamps.tz is None else stamps.tz_convert(None)
    return (utc.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def in_zone(clock: pd.DatetimeIndex, zone: str | None) -> Floats:
    """The times at which the zone's clocks show this: the first, on a night that has two."""
    summer = np.ones(len(clock), bool)
    return seconds_of(clock.tz_localize(zone, ambiguous=summer, nonexistent="shift_forward"))


def _step(frequency: str) -> Any:
    offset = to_offset(frequency)
    # Months from their start keep any day of the month, such as the 15th.
    return pd.DateOffset(months=offset.n) if offset.rule_code == "MS" else offset


def one_step_on(times: Floats, columns: Columns, frequency: str) -> Floats:
    """The time that follows each of these."""
    clock = columns.restore_times(times).tz_localize(None)
    return in_zone(clock + _step(frequency), columns.time_zone)


def steps_on(time: float, count: int, columns: Columns, frequency: str) -> Floats:
    """The `count` times that follow this one."""
    step, (clock,) = _step(frequency), columns.restore_times([time]).tz_localize(None)
    try:
        following = pd.date_range(clock + step, periods=count, freq=step, unit="us")
    except OverflowError, ValueError:
        raise DataError(f"{count} steps go past the calendar's last year. Ask for fewer.") from None
    return in_zone(following, columns.time_zone)


def frequency_of(runs: Sequence[Run], columns: Columns, expected: str | None = None) -> str | None:
    """The pandas frequency that most rows follow. `expected` stands unless another does better.

    `pd.infer_freq` takes one run only, and gives up at the first holiday.
    """
    if columns.time_kind != "datetime":
        return None
    times = [run.times for run in runs if run.times is not None]
    earlier, later = (np.concatenate([[], *(t[cut] for t in times)]) for cut in np.s_[:-1, 1:])
    if not len(earlier):
        return expected
    days = round(np.median(later - earlier) / _DAY)
    if not 1 <= days < 4000:
        return None
    months = round(days / 30.44)
    monthly = [f"{months}{name}" for name in ("ME", "MS", "BME", "BMS") if months]
    shares = {
        frequency: np.mean(one_step_on(earlier, columns, frequency) == later)
        for frequency in filter(None, [expected, *monthly, f"{days}D", BUSINESS_DAYS, "SMS", "SME"])
    }
    best = max(shares, key=shares.__getitem__)
    return best if shares[best] >= _LEAST_SHARE else None
