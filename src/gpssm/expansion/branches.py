"""Forecasts from many rows of some runs, laid out for one pass of the filter."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpssm.expansion.loops import BRANCH, RESUME, START
from gpssm.expansion.series import Series


class Branches(NamedTuple):
    """At each origin the filter branches into blank rows, and then resumes."""

    series: Series
    ahead: np.ndarray  # which of its rows are forecast
    sources: np.ndarray  # the row of the original series that each forecast is of
    horizons: np.ndarray  # rows since the last reading, for each forecast

    @classmethod
    def of(cls, series: Series, windows: Sequence[tuple[int, int]]) -> Branches:
        """Each window is a first row and a length, within one run. First rows may not fall."""
        age, rows, events, ahead, reached = series.age, [], [], [], -1
        for first, length in windows:
            opening = first - age[first]
            filtered = np.arange(max(reached, opening), first)
            marks = np.zeros(len(filtered) + length, int)
            marks[len(filtered)] = BRANCH
            marks[0] = RESUME if reached > opening else START
            rows += [filtered, np.arange(first, first + length)]
            events.append(marks)
            ahead.append(np.arange(len(marks)) >= len(filtered))
            reached = first
        at, forecast = np.concatenate(rows), np.concatenate(ahead)
        laid = Series(series.readings[at], series.inputs[at], np.concatenate(events))
        known = series.start | ~np.isnan(series.readings).all(1)
        latest = np.maximum.accumulate(np.where(known, np.arange(series.rows), 0))
        firsts, lengths = np.transpose(windows)
        horizons = at[forecast] - np.repeat(latest[firsts - (age[firsts] > 0)], lengths)
        return cls(laid.without(forecast), forecast, at[forecast], np.maximum(horizons, 1))
