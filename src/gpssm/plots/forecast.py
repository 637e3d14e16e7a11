"""A forecast as a picture: recent readings, the mean and its band."""

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpssm.plots.timeline import Timeline, timeline
from gpssm.prediction.continuation import paired
from gpssm.prediction.forecast import Forecast

MOST_OUTPUTS = 8
MOST_RUNS_STACKED = 6  # of a single output
MOST_RUNS_ABREAST = 3
FEWEST_HISTORY_ROWS = 30


def plot_forecast(forecast: Forecast, level: float = 0.95, figure: Figure | None = None) -> Figure:
    """One panel per output and run, on a new pyplot figure unless an empty one is given."""
    bands = np.stack([forecast.mean, *forecast.interval(level)])
    future, names = forecast.future, forecast.future.columns.outputs
    outputs = min(len(names), MOST_OUTPUTS)
    runs = min(len(future.runs), MOST_RUNS_STACKED if outputs == 1 else MOST_RUNS_ABREAST)
    rows, columns = (runs, 1) if outputs == 1 else (outputs, runs)

    figure = figure or pyplot.figure()
    figure.set_size_inches(6 + 3 * columns, 1.6 + 2 * rows)
    figure.set_layout_engine("constrained")
    grid = figure.subplots(rows, columns, sharex=outputs > 1 and "col", squeeze=False)

    first = 0
    by_run = grid.reshape(outputs, runs).T
    for panels, past, run in zip(
        by_run, paired(forecast.history, future), future.runs, strict=False
    ):
        line = timeline(past, run, future.columns)
        for output, axes in enumerate(panels):
            _draw_band(axes, line, bands[:, first : first + len(run), output], level)
            _draw_readings(axes, line, past.outputs[:, output], run.outputs[:, output])
            axes.set_ylabel(names[output], parse_math=False)
            axes.grid(alpha=0.25)
        line.mark(panels[-1])
        if len(future.runs) > 1:
            panels[0].set_title(f"{future.columns.sequence} {run.label}", parse_math=False)
        first += len(run)

    counts = (runs, len(future.runs), "runs"), (outputs, len(names), "outputs")
    if cut := [
        f"first {shown} of {total} {what}" for shown, total, what in counts if shown < total
    ]:
        figure.suptitle(f"The {' and the '.join(cut)}")
    add_legend(figure)
    return figure


def add_legend(figure: Figure) -> None:
    """One legend below all panels, in place of any earlier one."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legends.clear()
    figure.legend(
        entries.values(), list(entries), loc="outside lower center", ncols=5, frameon=False
    )


def _draw_band(axes: Axes, line: Timeline, band: np.ndarray, level: float) -> None:
    mean, lower, upper = band
    alone = len(mean) == 1  # a line or an area through one point is invisible
    axes.plot(line.future, mean, color="C0", marker="o" if alone else "", label="forecast")
    shade = axes.vlines if alone else axes.fill_between
    label = f"{100 * level:g}% band"
    shade(line.future, lower, upper, color="C0", alpha=0.25, linewidth=8 * alone, label=label)


def _draw_readings(axes: Axes, line: Timeline, past: np.ndarray, future: np.ndarray) -> None:
    recent = slice(-max(FEWEST_HISTORY_ROWS, len(future) // 2), None)
    axes.plot(line.past[recent], past[recent], ".", color="0.55", markersize=4, label="history")
    if not np.isnan(future).all():
        axes.plot(line.future, future, ".", color="black", markersize=3, label="later readings")
