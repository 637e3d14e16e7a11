"""The plots, as methods of `Fit`. Each loads matplotlib only when it is called."""

from collections.abc import Callable, Mapping
from typing import Any

lazy from matplotlib.figure import Figure

from gpssm.data import Data
from gpssm.plots.fitted import Fitted
from gpssm.plots.misses import Misses, measure_misses
from gpssm.preparation.screening import as_data
lazy from gpssm.plots.calibration import plot_calibration
lazy from gpssm.plots.field import plot_field
lazy from gpssm.plots.noise_split import plot_noise_split
lazy from gpssm.plots.residuals import plot_residuals
lazy from gpssm.plots.responses import plot_bode, plot_step
lazy from gpssm.plots.sheet import Sheet
lazy from gpssm.plots.simulation import plot_simulation
lazy from gpssm.plots.states import plot_states
lazy from gpssm.plots.term import plot_term
lazy from gpssm.plots.training import plot_training


class PlotMethods:
    """Each returns a new pyplot figure, in the user's names and units."""

    def plot_states(self: Fitted, data: Data) -> Figure:
        """The readings and inputs, and the smoothed states with their 95% bands."""
        return _drawn(plot_states, self, as_data(data))

    def plot_simulation(self: Fitted, history: Data, test: Data) -> Figure:
        """`test` simulated from the end of `history`, beside a linear model's simulation."""
        return _drawn(plot_simulation, self, as_data(history, "history"), as_data(test, "test"))

    def plot_field(
        self: Fitted,
        x: str | None = None,
        y: str | None = None,
        *,
        data: Data | None = None,
        at: Mapping[str, float] | None = None,
    ) -> Figure:
        """The vector field over two states, shaded by its uncertainty; with one state, f itself.

        Arrows are the drift or, in discrete time, f(x) − x.

        Args:
            x, y: states, by name; by default, the first two.
            data: runs whose smoothed paths to draw as well.
            at: values for the other states and inputs; by default, typical ones.
        """
        return _drawn(plot_field, self, x, y, None if data is None else as_data(data), at)

    def plot_term(
        self: Fitted, state: str, variable: str, *, at: Mapping[str, float] | None = None
    ) -> Figure:
        """One state's f, less any known physics, against one state or input.

        `at` holds values for the other states and inputs; by default, typical ones.
        """
        return _drawn(plot_term, self, state, variable, at)

    def plot_step(self: Fitted, u_from: Any, u_to: Any, *, rows: int | None = None) -> Figure:
        """The noise-free outputs after a step from an equilibrium at `u_from`, with a 95% band.

        By default it runs until they settle. Each of several stable equilibria gets a column.
        """
        return _drawn(plot_step, self.record, u_from, u_to, rows)

    def plot_bode(self: Fitted, u: Any) -> Figure:
        """The gain and the phase from each input to each output, about an equilibrium at `u`."""
        return _drawn(plot_bode, self.record, u)

    def plot_calibration(self: Fitted, data: Data, history: Data | None = None) -> Figure:
        """The share of readings inside each band, from one step ahead to free simulation."""
        return _drawn(plot_calibration, _misses(self, data, history))

    def plot_residuals(self: Fitted, data: Data, history: Data | None = None) -> Figure:
        """Standardised one-step errors, and their correlation with themselves and each input."""
        return _drawn(plot_residuals, _misses(self, data, history))

    def plot_training(self: Fitted) -> Figure:
        """The leading model's objective after each round of its last stage of training."""
        return _drawn(plot_training, self.record)

    def plot_noise_split(self: Fitted) -> Figure:
        """Each part's share of `noise_split`, state by state."""
        return _drawn(plot_noise_split, self)


def _drawn(plot: Callable[..., None], *arguments: Any) -> Figure:
    sheet = Sheet()
    plot(sheet, *arguments)
    return sheet.as_figure()


def _misses(fit: Fitted, data: Data, history: Data | None) -> Misses:
    history = None if history is None else as_data(history, "history")
    return measure_misses(fit.record, as_data(data), history)
