"""The errors of one-step forecasts, and their autocorrelation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gpssm.plots.excerpts import MOST_CHANNELS, part_of
from gpssm.plots.marks import draw_dots
from gpssm.plots.misses import Misses
from gpssm.plots.sheet import Sheet, name_axes
from gpssm.plots.timeline import Timeline, timeline
from gpssm.prediction.scores import autocorrelation

MOST_LAGS = 20
MOST_RUN_MARKS = 40
REACH = 1.96  # standard deviations that hold 95%


def plot_residuals(sheet: Sheet, misses: Misses) -> None:
    """A stack per output."""
    names, counts = misses.scored.columns.outputs, list(misses.counts.items())[:MOST_CHANNELS]
    line, ends = _timeline(misses), np.cumsum([len(run) for run in misses.scored.runs])
    read = ~np.isnan(misses.errors).all(1)  # lags count the rows that have a reading
    stacks = sheet.stacks(len(counts), 2, 1.7)
    for (above, below), (output, count) in zip(stacks, counts, strict=True):
        draw_dots(above, line.future, misses.errors[:, output], "_errors")
        _draw_expected(above, REACH)
        for end in ends[:-1] if len(ends) <= MOST_RUN_MARKS else ():
            above.axvline(end - 0.5, color="0.6", linewidth=0.6)
        name_axes(above, y="error (sd)", title=names[output])
        line.mark(above)

        lags = np.arange(1, np.clip(count // 2, 1, MOST_LAGS) + 1)
        below.bar(lags, autocorrelation(misses.errors[read, output], len(lags)), 0.5, color="C0")
        _draw_expected(below, REACH / np.sqrt(count))
        below.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        name_axes(below, x="lag (readings)", y="autocorrelation")
    sheet.finish(misses.omitted, part_of(len(counts), len(names), "outputs"))


def _timeline(misses: Misses) -> Timeline:
    first, *others = misses.scored.runs
    if others:
        rows = np.arange(len(misses.scored))
        return Timeline(rows[:0], rows, "scored rows, run after run")
    return timeline(misses.history.runs[0], first, misses.scored.columns)


def _draw_expected(axes: Axes, reach: float) -> None:
    axes.use_sticky_edges = False
    axes.axhspan(-reach, reach, color="0.9", zorder=0, label="95% should lie here")
    axes.axhline(0.0, color="0.4", linewidth=0.8)
