"""A forecast as a picture: recent readings, the mean and its band, and any errors."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpssm.data import Run
from gpssm.model.scale import Scale
from gpssm.plots.excerpts import MOST_CHANNELS, by_run, run_title
from gpssm.plots.marks import draw_band, draw_dots, scale_to_decades
from gpssm.plots.sheet import add_legend, name_axes
from gpssm.plots.timeline import Timeline, timeline
from gpssm.prediction.continuation import paired
from gpssm.prediction.forecast import Forecast
from gpssm.prediction.warped_mixture import WarpedMixture

MOST_RUNS_STACKED = 6  # of a single output
MOST_RUNS_ABREAST = 3
FEWEST_HISTORY_ROWS = 30
ERROR_HEIGHT = 0.45  # of the panel above


def plot_forecast(forecast: Forecast, level: float = 0.95, figure: Figure | None = None) -> Figure:
    """One panel per output and run, on a new pyplot figure unless an empty one is given."""
    bands = np.stack([forecast.mean, *forecast.interval(level)])
    future, names = forecast.future, forecast.future.columns.outputs
    outputs = min(len(names), MOST_CHANNELS)
    runs = min(len(future.runs), MOST_RUNS_STACKED if outputs == 1 else MOST_RUNS_ABREAST)
    rows, columns = (runs, 1) if outputs == 1 else (outputs, runs)
    heights = panel_heights(forecast, 2.0)

    figure = figure or pyplot.figure()
    figure.set_size_inches(6 + 3 * columns, 1.6 + sum(heights) * rows)
    figure.set_layout_engine("constrained")
    grid = figure.subplots(
        len(heights) * rows, columns, squeeze=False, height_ratios=heights * rows
    )

    stacks, pasts = grid.T.reshape(runs, -1), paired(forecast.history, future)
    for panels, past, run, band in zip(
        stacks, pasts, future.runs, by_run(future, bands, axis=1), strict=False
    ):
        for above, below in pairwise(panels):
            below.sharex(above)
            above.tick_params(labelbottom=False)
        draw_forecast(list(panels), forecast, past, run, band, level)
        if len(future.runs) > 1:
            name_axes(panels[0], title=run_title(future, run))

    counts = (runs, len(future.runs), "runs"), (outputs, len(names), "outputs")
    if cut := [
        f"first {shown} of {total} {what}" for shown, total, what in counts if shown < total
    ]:
        figure.suptitle(f"The {' and the '.join(cut)}")
    add_legend(figure)
    return figure


def panel_heights(forecast: Forecast, height: float) -> list[float]:
    """Of one output's panels. There is one for errors if the future holds readings."""
    return [height] if np.isnan(forecast.future.y).all() else [height, ERROR_HEIGHT * height]


def draw_forecast(
    panels: Sequence[Axes], forecast: Forecast, past: Run, run: Run, bands: np.ndarray, level: float
) -> Timeline:
    """One run, output by output. `bands` is (mean, lower and upper; rows; outputs)."""
    columns, mixture = forecast.future.columns, forecast.mixture
    line, each = timeline(past, run, columns), len(panel_heights(forecast, 1.0))
    recent = slice(-max(FEWEST_HISTORY_ROWS, len(run) // 2), None)
    for output, axes in enumerate(panels[::each]):
        band, earlier, later = (
            bands[..., output],
            past.outputs[recent, output],
            run.outputs[:, output],
        )
        draw_band(axes, line.future, band, "forecast", level)
        draw_dots(axes, line.past[recent], earlier, "history", "0.55")
        draw_dots(axes, line.future, later, "later readings")
        name_axes(axes, y=columns.outputs[output])
        if isinstance(mixture, WarpedMixture) and _logarithmic(mixture.scale)[output]:
            scale_to_decades(axes, band, np.append(earlier, later))
        if each > 1:
            _draw_errors(panels[2 * output + 1], line, band, later, level, axes.get_yscale())
    for axes in panels:
        axes.grid(alpha=0.25)
    line.mark(panels[-1])
    return line


def _logarithmic(scale: Scale) -> np.ndarray:
    """For a decade below the typical level, at least."""
    return scale.logged & (10 * scale.floor < scale.restored(0 * scale.size))


def _draw_errors(
    axes: Axes, line: Timeline, band: np.ndarray, readings: np.ndarray, level: float, scale: str
) -> None:
    """Below a log axis they are relative, or those at the highest levels would hide the rest."""
    relative = scale != "linear" and (band[0] > 0).all()
    size = band[0] / 100 if relative else 1.0
    draw_band(axes, line.future, (band - band[0]) / size, "_zero", level)
    draw_dots(axes, line.future, (readings - band[0]) / size, "_errors")
    name_axes(axes, y="error (%)" if relative else "error")
