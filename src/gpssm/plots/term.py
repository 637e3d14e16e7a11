"""One state's part of f against one variable."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from gpssm.plots.fitted import Fitted
from gpssm.plots.marks import band_of, draw_band, scale_to_decades
from gpssm.plots.sheet import Sheet, name_axes
from gpssm.plots.variables import Variables

POINTS = 128
HEIGHT = 2.9
NEGLIGIBLE = 1e-6  # scaled units


def plot_term(
    sheet: Sheet, fit: Fitted, state: str, variable: str, at: Mapping[str, float] | None = None
) -> None:
    variables = Variables(fit, at)
    draw_slice(sheet, fit, variables, variables.find_state(state), variables.find(variable))
    sheet.finish()


def draw_slice(
    sheet: Sheet, fit: Fitted, variables: Variables, state: int, place: int, part: str = "learnt"
) -> Axes:
    grid, continuous = variables.grid(place, POINTS), fit.record.units.continuous
    posterior = variables.posterior({place: grid}, part)
    remainder = part == "learnt" and fit.record.options.known is not None
    positive = variables.scale.positive[state] and not (continuous or remainder)

    axes = sheet.panel(HEIGHT)
    band = band_of(posterior.mean[:, state], posterior.std[:, state], positive)
    draw_band(axes, grid, band, "mean")
    low, high = variables.lows[place], variables.highs[place]
    axes.axvspan(low, high, facecolor="0.93", edgecolor="0.7", zorder=0, label="training range")
    if continuous or remainder:
        axes.axhline(0.0, color="0.4", linewidth=0.8)
    elif state == place:
        axes.plot(grid, grid, ":", color="0.4", label="no change")
    if positive:
        scale_to_decades(axes, band, grid if state == place else ())
    if variables.in_decades[place]:
        axes.set_xscale("log")
    axes.set_xlim(grid[0], grid[-1])
    quantity = f"{'rate of' if continuous else 'next'} {variables.names[state]}"
    if continuous and fit.record.columns.time_kind in ("datetime", "duration"):
        quantity += " per second"
    name_axes(
        axes,
        x=variables.names[place],
        y=quantity + ", less known physics" * remainder,
        title=variables.held_at(place),
    )
    return axes


def telling_terms(fit: Fitted, variables: Variables) -> list[tuple[int, int]]:
    """Each (state, variable) that the GP may join: the most curved first or, beside known
    physics, the largest."""
    options, names, sizes = fit.record.options, variables.names, {}
    for place in np.flatnonzero(variables.highs > variables.lows).tolist():
        grid = variables.grid(place, POINTS, margin=0.0)
        term = variables.posterior({place: grid}, "learnt").mean
        if options.known is None:
            line = np.vander(np.linspace(-1, 1, POINTS), 2)
            term = term - line @ np.linalg.lstsq(line, term)[0]
        for state, size in enumerate(np.abs(term).mean(0)):
            acts = names[state] in (options.acts_on or names)
            if acts and names[place] in (options.depends_on or names):
                sizes[state, place] = size / variables.scale.unit[state]
    return sorted(
        (one for one in sizes if sizes[one] > NEGLIGIBLE), key=sizes.__getitem__, reverse=True
    )
