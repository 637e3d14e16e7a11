"""Where the rows of a history and its future go on one horizontal axis."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from gpssm.data import Columns, Run
from gpssm.plots.sheet import name_axes


class Timeline(NamedTuple):
    past: np.ndarray
    future: np.ndarray
    label: str

    def mark(self, axes: Axes) -> None:
        """Name the axis, and write any dates briefly and in the user's zone."""
        name_axes(axes, x=self.label)
        if self.future.dtype == object:
            zone = self.future[0].tzinfo
            locator = AutoDateLocator(zone, minticks=3, maxticks=7)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))


def timeline(past: Run, future: Run, columns: Columns) -> Timeline:
    """In the future's times, or else in rows, which count on from the history's first."""
    if future.times is None:
        rows = (past or future).rows[0] + np.arange(len(past) + len(future))
        return Timeline(rows[: len(past)], rows[len(past) :], "row")
    earlier, later = _leading_up_to(future.times, past), future.times
    if columns.time_kind == "datetime":
        earlier, later = (columns.restore_times(t).to_pydatetime() for t in (earlier, later))
    unit = " (seconds)" if columns.time_kind == "duration" else ""
    return Timeline(earlier, later, f"{columns.time}{unit}")


def own_timeline(run: Run, columns: Columns) -> Timeline:
    """Of a run with no history."""
    return timeline(run[:0], run, columns)


def _leading_up_to(future: np.ndarray, past: Run) -> np.ndarray:
    if not len(past):
        return future[:0]
    if past.times is not None and past.times[-1] < future[0]:
        return past.times
    # The forecast follows on from a history on another clock, so the picture must too.
    gaps = np.diff(future if past.times is None else past.times)
    step = np.median(gaps) if len(gaps) else 1.0
    return future[0] - step * np.arange(len(past), 0, -1)
