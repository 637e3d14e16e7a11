"""`Fit`: a trained model, and all that can be asked of it."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpssm.archive import read_archive, write_archive
from gpssm.data import Data
from gpssm.decisions.methods import Deciding
from gpssm.errors import DataError, FitError
from gpssm.fitting import retrain
from gpssm.inference.packing import joined
from gpssm.kernels.base import KernelFunction
from gpssm.model.parameters import Belief
from gpssm.model.physics import Known
from gpssm.model.scale import Scale
from gpssm.prediction.continuation import between_pauses
from gpssm.prediction.estimation import Kind, estimate_states
from gpssm.prediction.evaluation import Evaluation
from gpssm.prediction.forecast import Forecast
from gpssm.prediction.forecasting import Predictor
from gpssm.prediction.observer import Observer
from gpssm.prediction.states import States
from gpssm.prediction.transition import TransitionPosterior, transition_posterior
from gpssm.preparation.options import held_names, numbers, one_of, whole_number
from gpssm.preparation.screening import as_data
from gpssm.preparation.task import IGNORED
from gpssm.record import Account, Record
from gpssm.report.methods import Presentable
from gpssm.summary import summarise
from gpssm.variational.methods import METHODS

STATE_DRAWS = 16


class Fit(Deciding, Presentable):
    """Made by `gpssm.fit` and `gpssm.load`. Numbers go in and out in the user's units.

    `forecast` and `evaluate` mix all the models that were kept; other calls use the heaviest.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self._lead = record.posterior.heaviest
        self._model = self._lead.model
        self._predictor = Predictor(record.posterior, record.units, record.columns, record.interval)

    @property
    def method(self) -> str:
        return self._lead.method

    @property
    def states(self) -> int:
        return self._model.structure.states

    @property
    def state_names(self) -> tuple[str, ...]:
        return self.record.state_names

    @property
    def continuous(self) -> bool:
        return self.record.units.continuous

    @property
    def interval(self) -> float | None:
        """The time between even rows; in continuous time, about the mean gap between readings."""
        return self.record.interval

    @property
    def delay(self) -> dict[str, int]:
        """Rows of dead time, by input."""
        inputs = self.record.columns.inputs
        return dict(zip(inputs, self.record.units.delay or [0] * len(inputs), strict=True))

    @property
    def feedthrough(self) -> bool:
        """Whether any input reaches the reading in its own row."""
        return bool(np.any(self._model.sensor.feedthrough))

    @property
    def feedback(self) -> bool:
        """Whether the training inputs were taken to be chosen from the readings."""
        return self.record.units.feedback

    def heaviest(self) -> Fit:
        """A fit that forecasts with the one model that `filter` and `transition` use."""
        return Fit(replace(self.record, members=[*self.record.posterior.alone().members]))

    @property
    def parameters(self) -> dict[str, Belief]:
        """Of the known physics. Each has `.mean`, `.std` and `.interval(level)`."""
        return dict(self.record.parameters)

    def parameter_draws(self, n: int, seed: int = 0) -> pd.DataFrame:
        """Joint draws of `parameters`, one a row, for intervals of quantities derived from them."""
        n, seed = whole_number("n", n, 1), whole_number("seed", seed, 0)
        if not (beliefs := self.record.parameters):
            raise DataError("This model has no parameters. Give some with known= or sensor=.")
        correlation = np.array(self.record.account.correlation)
        if not correlation.size:  # the file is of format 1
            factor = self._model.named(self._model.factor.T).parameters
            factor = factor / np.maximum(np.linalg.norm(factor, axis=0), 1e-300)
            correlation = factor.T @ factor
        normal = np.random.default_rng(seed).multivariate_normal(0 * correlation[0], correlation, n)
        pairs = zip(beliefs.items(), normal.T, strict=True)
        return pd.DataFrame({name: belief.at(column) for (name, belief), column in pairs})

    @property
    def noise(self) -> dict[str, str]:
        """The kind of noise, by output."""
        outputs = self.record.columns.outputs
        return dict(
            zip(outputs, self.record.units.noise or ["gaussian"] * len(outputs), strict=True)
        )

    @property
    def data_range(self) -> dict[str, tuple[float, float]]:
        """The lowest and highest value that each state and input took in training."""
        lows, highs = self._variables.restored(self._model.visited).tolist()
        names = (*self.state_names, *self.record.columns.inputs)
        return dict(zip(names, zip(lows, highs, strict=True), strict=True))

    @property
    def inducing_points(self) -> np.ndarray:
        """(points, states + inputs). Of a projected GP, those nearest the data's centre."""
        dynamics = self._model.dynamics
        preimages = [
            (gp.inducing - gp.projection[:, -1]) @ np.linalg.pinv(gp.projection[:, :-1]).T
            for gp in dynamics.projected
        ]
        return self._variables.restored(np.vstack([dynamics.gp.inducing, *preimages]))

    @property
    def lengthscales(self) -> np.ndarray:
        """One per state and input. Of projected GPs, the shortest along each."""
        dynamics = self._model.dynamics
        scaled = dynamics.gp.lengthscales
        if not self._model.structure.inducing:
            norms = [np.linalg.norm(gp.projection[:, :-1], axis=0) for gp in dynamics.projected]
            scaled = 1 / np.max([np.full(len(scaled), np.exp(-IGNORED)), *norms], axis=0)
        learnt = self._as_given("lengthscales", scaled * self._variables.unit)
        return np.where(np.log(scaled) > IGNORED - 1, np.inf, learnt)

    @property
    def process_noise(self) -> np.ndarray:
        """Q: per row or, in continuous time, per unit of time."""
        learnt = self.record.units.tick_rate * self._scale.restored_cov(
            self._model.dynamics.process_noise
        )
        if self.record.options.process_noise is None:
            return learnt
        return np.diag(self._as_given("process_noise", np.diag(learnt)))

    @property
    def observation_noise(self) -> np.ndarray:
        """R."""
        learnt = np.diag(self._model.sensor.noise) * self.record.units.outputs.unit**2
        return np.diag(self._as_given("observation_noise", learnt))

    @property
    def observation_matrix(self) -> np.ndarray:
        """C."""
        units, matrix = self.record.units, self._model.sensor.matrix
        if units.indirect and self.record.options.observation_matrix is not None:
            return self.record.options.observation_matrix.copy()
        if units.indirect:  # the tangent at typical levels, under the first guesses
            return matrix * units.outputs.unit[:, None] / self._scale.unit
        given, scaled = units.matrix(self.states), units.sensor(self.states)
        if (
            given is not None
            and scaled is not None
            and np.allclose(scaled[:, :-1], matrix, 0, 1e-5)
        ):
            return given.copy()
        return matrix * units.outputs.size[:, None] / self._scale.size

    @property
    def bound(self) -> dict[str, float]:
        """The terms of the lower bound on the log evidence of the training data."""
        return dict(self._diagnosed.bound)

    @property
    def noise_split(self) -> dict[str, np.ndarray]:
        """The parts of the Q that maximises the bound (the poster's equation 4)."""
        return {name: np.array(part) for name, part in self._diagnosed.noise_split.items()}

    @property
    def _diagnosed(self) -> Account:
        if diagnosed := self.record.diagnosed:
            self.record = replace(self.record, account=diagnosed(), diagnosed=None)
        if not self.record.account.bound:
            raise DataError(
                "This model was saved before its bound was asked for, and the file holds no data "
                "to work it out from. Read fit.bound before saving, or refit."
            )
        return self.record.account

    def summary(self) -> str:
        return summarise(self.record, self.process_noise, self.observation_noise)

    def forecast(
        self,
        history: Data,
        future: Data | None = None,
        *,
        steps: int | None = None,
        times: Any = None,
        paths: int = 200,
        seed: int = 0,
        drift: bool = True,
    ) -> Forecast:
        """Filter through `history`, then simulate at the inputs of `future`.

        The future's outputs are never read. Without inputs, `steps` or `times` can replace it.
        `drift=False` leaves out the allowance for a plant that changes slowly.
        """
        paths, seed = whole_number("paths", paths, 8), whole_number("seed", seed, 0)
        history = as_data(history, "history")
        if sum(given is not None for given in (future, steps, times)) != 1:
            raise DataError("Say what to forecast with exactly one of future, steps and times.")
        if future is not None:
            predictor = self._predictor if drift else self._predictor.without_drift()
            return predictor.forecast(history, as_data(future, "future"), paths, seed)
        steps = None if steps is None else whole_number("steps", steps, 1)
        return self._predictor.forecast_blank(history, steps, times, paths, seed)

    def evaluate(
        self, data: Data, history: Data | None = None, horizons: Sequence[int] = (1, 5, 20)
    ) -> Evaluation:
        """Score forecasts of `data` at each horizon and in free simulation, beside a linear model.

        Without a `history`, the first rows of each run serve as one and are not scored.
        """
        horizons = [whole_number("Each horizon", steps, 1) for steps in np.atleast_1d(horizons)]
        history = None if history is None else as_data(history, "history")
        others = self.record.baseline, self.record.equation
        return self._predictor.evaluate(as_data(data), history, horizons, *others)

    def transition(self, x: Any, u: Any = None, *, part: str = "all") -> TransitionPosterior:
        """The posterior of f at each row of `x`, without process noise.

        In continuous time f is the drift. `part="learnt"` leaves the known physics out.
        """
        one_of("part", part, ("all", "learnt"))
        points = self._points(x, u)
        return transition_posterior(self._model, self.record.units, points, part == "learnt")

    def _points(self, x: Any, u: Any) -> np.ndarray:
        x = self._scale.checked("x", _points("x", x, self.states))
        inputs = len(self.record.columns.inputs)
        if u is None and inputs:
            raise DataError(
                f"The model has inputs ({', '.join(self.record.columns.inputs)}). Give u."
            )
        u = _points("u", u, inputs) if u is not None else np.zeros((1, 0))
        if len(u) not in (1, len(x)):
            raise DataError(f"u needs one row, or one per row of x ({len(x)}), not {len(u)}.")
        return np.hstack([x, np.broadcast_to(u, (len(x), inputs))])

    def filter(self, data: Data) -> States:
        """Each row's state, given the readings up to and including that row."""
        data, particles = as_data(data), METHODS[self.method].particles
        check = self._predictor.screened if particles else self._predictor.in_scale
        return self._estimate(check(data), "filtered")

    def smooth(self, data: Data, times: Any = None) -> States:
        """Each row's state, given the whole of its run; or only the states at `times`."""
        data = self._predictor.screened(as_data(data))
        if times is None:
            return self._estimate(data, "smoothed")
        states = self._estimate(self._predictor.with_times(data, times), "smoothed")
        return self._predictor.at_times(states, times)

    def observer(self) -> Observer:
        return Observer(self._lead, self.record.units, self._draws, self.record.columns)

    def refit(
        self, data: Data, *, hold: str | Sequence[str] = (), progress: bool | None = None
    ) -> Fit:
        """A new fit on all of `data`, which starts from this one and keeps its choices.

        If the data surprise this model, the search is run afresh, unless `hold` is given.
        """
        data = self._predictor.checked(as_data(data))
        return Fit(retrain(self.record, data, held_names(hold), progress))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(self.record, path)

    def __repr__(self) -> str:
        return f"<Fit: {self.record.headline}>"

    @cached_property
    def _draws(self) -> np.ndarray:
        return self._model.draws(STATE_DRAWS, np.random.default_rng(0))

    @property
    def _scale(self) -> Scale:
        return self.record.units.states(self.states)

    @property
    def _variables(self) -> Scale:
        return self.record.units.variables(self.states)

    def _as_given(self, option: str, learnt: np.ndarray) -> np.ndarray:
        """A value that the user fixed comes back to the last bit."""
        given = getattr(self.record.options, option)
        return learnt if given is None else np.broadcast_to(given, learnt.shape).copy()

    def _estimate(self, data: Data, kind: Kind) -> States:
        runs = between_pauses(data.runs, [0] * len(data.runs), self.record.units.tick)[0]
        if len(runs) > max(len(data.runs), len(data) / 2):  # not pauses, but other units of time
            runs = list(data.runs)
        steps = joined([self.record.units.steps(run) for run in runs])
        state = estimate_states(self._lead, self._draws, steps, kind, mixed=True)
        if not np.isfinite(state.cov).all():
            raise FitError("The states overflowed. Check that the data are in the training units.")
        return States(*self._scale.restored_gaussian(state), data, self.state_names)


def load(
    path: str | os.PathLike[str],
    kernel: KernelFunction | None = None,
    known: Known | None = None,
    sensor: Known | None = None,
) -> Fit:
    """Open a saved model. A file holds no code, so functions of your own must be given again."""
    record = read_archive(path, kernel, known, sensor)
    if record.account.unfinished:
        raise DataError(f"{path}: is the checkpoint of an unfinished fit. Run that fit again.")
    return Fit(record)


def _points(name: str, values: Any, columns: int) -> np.ndarray:
    array = numbers(name, values)
    if array.ndim < 2:
        array = array.reshape(-1, 1) if columns == 1 else array.reshape(1, -1)
    if array.ndim != 2 or array.shape[1] != columns or not len(array):
        raise DataError(f"{name} must have shape (points, {columns}), not {np.shape(values)}.")
    return array
