"""A forecast as a picture: recent readings, the mean and its band."""

from collections.abc import Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpssm.data import Columns, Run
from gpssm.plots.excerpts import MOST_CHANNELS, by_run, run_title
from gpssm.plots.marks import draw_band, draw_dots
from gpssm.plots.sheet import add_legend, name_axes
from gpssm.plots.timeline import Timeline, timeline
from gpssm.prediction.continuation import paired
from gpssm.prediction.forecast import Forecast

MOST_RUNS_STACKED = 6  # of a single output
MOST_RUNS_ABREAST = 3
FEWEST_HISTORY_ROWS = 30


def plot_forecast(forecast: Forecast, level: float = 0.95, figure: Figure | None = None) -> Figure:
    """One panel per output and run, on a new pyplot figure unless an empty one is given."""
    bands = np.stack([forecast.mean, *forecast.interval(level)])
    future, names = forecast.future, forecast.future.columns.outputs
    outputs = min(len(names), MOST_CHANNELS)
    runs = min(len(future.runs), MOST_RUNS_STACKED if outputs == 1 else MOST_RUNS_ABREAST)
    rows, columns = (runs, 1) if outputs == 1 else (outputs, runs)

    figure = figure or pyplot.figure()
    figure.set_size_inches(6 + 3 * columns, 1.6 + 2 * rows)
    figure.set_layout_engine("constrained")
    grid = figure.subplots(rows, columns, sharex=outputs > 1 and "col", squeeze=False)

    stacks, pasts = grid.reshape(outputs, runs).T, paired(forecast.history, future)
    for panels, past, run, band in zip(
        stacks, pasts, future.runs, by_run(future, bands, axis=1), strict=False
    ):
        draw_forecast(list(panels), past, run, future.columns, band, level)
        if len(future.runs) > 1:
            name_axes(panels[0], title=run_title(future, run))

    counts = (runs, len(future.runs), "runs"), (outputs, len(names), "outputs")
    if cut := [
        f"first {shown} of {total} {what}" for shown, total, what in counts if shown < total
    ]:
        figure.suptitle(f"The {' and the '.join(cut)}")
    add_legend(figure)
    return figure


def draw_forecast(
    panels: Sequence[Axes], past: Run, run: Run, columns: Columns, bands: np.ndarray, level: float
) -> Timeline:
    """One run, with an output in each panel. `bands` is (mean, lower and upper; rows; outputs)."""
    line = timeline(past, run, columns)
    recent = slice(-max(FEWEST_HISTORY_ROWS, len(run) // 2), None)
    for output, axes in enumerate(panels):
        draw_band(axes, line.future, bands[:, :, output], "forecast", level)
        draw_dots(axes, line.past[recent], past.outputs[recent, output], "history", "0.55")
        draw_dots(axes, line.future, run.outputs[:, output], "later readings")
        name_axes(axes, y=columns.outputs[output])
        axes.grid(alpha=0.25)
    line.mark(panels[-1])
    return line
