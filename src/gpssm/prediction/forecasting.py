"""Forecasts and scores for the user's `Data`, in the user's units."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpssm.data import Columns, Data, Run, float_times
from gpssm.errors import DataError, GPSSMWarning
from gpssm.inference.packing import lead_in, readings
from gpssm.model.member import Member
from gpssm.model.units import Units
from gpssm.model.wild import check_units, without_glitches
from gpssm.prediction.ahead import Window, as_mixture, check_size
from gpssm.prediction.checks import check_doses, check_readings
from gpssm.prediction.continuation import (
    between_pauses,
    blank_future,
    check_spacing,
    continued,
    on_calendar,
    paired,
    resumptions,
    rising_times,
    steps_to,
    with_rows_at,
)
from gpssm.prediction.evaluation import Evaluation, evaluate
from gpssm.prediction.forecast import Forecast
from gpssm.prediction.posterior import Posterior
from gpssm.prediction.states import States
from gpssm.variational.methods import METHODS

LONGEST_HISTORY = 2000  # rows before the last reading; every path filters them
LONGEST_PARTICLE_HISTORY = 60
RANGE_SLACK = 0.05  # of the training range's width


@dataclass(frozen=True)
class Predictor:
    posterior: Posterior
    units: Units
    columns: Columns
    interval: float | None  # between even rows; in continuous time, the tick

    def checked(self, data: Data) -> Data:
        data = on_calendar(data.aligned(self.columns), self.columns, self.interval)
        check_readings(data, self.units.noise)
        check_doses(data, self.units.dosing)
        if data.replicated and (self.posterior.heaviest.stack or any(self.units.delay)):
            raise DataError("This model takes one row for each time. Refit it on the replicates.")
        if not self.units.continuous:
            check_spacing(data, self.interval)
        elif self.columns.time is not None and data.columns.time is None:
            raise DataError(
                f"The model is in continuous time, so the data need times, as "
                f"{self.columns.time!r} gave in training. Name their column with time=."
            )
        return data

    def in_scale(self, data: Data) -> Data:
        """Checked, for data whose readings are used."""
        check_units(data := self.checked(data), self.units.outputs)
        return data

    def screened(self, data: Data) -> Data:
        """For readings that set the state, and are not scored."""
        return without_glitches(self.in_scale(data), self.units.outputs)[0]

    def without_drift(self) -> Predictor:
        return replace(self, posterior=replace(self.posterior, drift=False))

    def forecast(self, history: Data, future: Data, paths: int, seed: int) -> Forecast:
        history, future = self.screened(history), self.checked(future)
        check_size(paths, len(future), len(self.columns.outputs))
        pasts, runs = self.joined(history, future)
        self._warn_of_extrapolation(runs, [len(past) for past in pasts])
        histories = [self.units.steps(run) for run in pasts]
        forecaster = self.posterior.forecaster(histories, paths, seed, only_ends=True)
        windows = [
            Window(index, len(past) - 1, len(run) - len(past))
            for index, (past, run) in enumerate(zip(pasts, runs, strict=True))
        ]
        predicted = forecaster.predict([self.units.steps(run) for run in runs], windows)
        return Forecast(
            as_mixture(predicted, self.units.outputs, self.units.counted), history, future
        )

    def forecast_blank(
        self, history: Data, steps: int | None, times: Any, paths: int, seed: int
    ) -> Forecast:
        if self.columns.inputs:
            raise DataError(
                f"The model has inputs ({', '.join(self.columns.inputs)}), so a forecast needs "
                "their coming values. Give them as a future, instead of steps or times."
            )
        history = self.checked(history)
        if self.units.continuous and not steps:
            times = rising_times(times, history)
            return self.forecast(
                history, blank_future(history, len(times), None, times), paths, seed
            )
        counts = None if steps else steps_to(history, times, self.interval)
        longest = steps if counts is None else int(counts.max())
        assert longest is not None
        check_size(paths, longest * len(history.runs), len(self.columns.outputs))
        whole = self.forecast(history, blank_future(history, longest, self.interval), paths, seed)
        if counts is None:
            return whole
        rows = (counts - 1 + longest * np.arange(len(counts))[:, None]).ravel()
        asked = blank_future(history, counts.shape[1], None, rising_times(times, history))
        return Forecast(whole.mixture.rows(rows), history, asked)

    def evaluate(
        self,
        data: Data,
        history: Data | None,
        horizons: Sequence[int],
        baseline: Member,
        equation: Member | None = None,
    ) -> Evaluation:
        data = self.in_scale(data)
        runs, known = list(data.runs), [0] * len(data.runs)
        if history is not None:
            pasts, runs = self.joined(self.screened(history), data)
            known = [len(past) for past in pasts]
        runs, known = between_pauses(runs, known, self.units.tick)
        steps = [self.units.steps(run) for run in runs]
        known = [count or lead_in(run) for run, count in zip(steps, known, strict=True)]
        if not any(
            np.isfinite(readings(run)[first:]).any()
            for run, first in zip(steps, known, strict=True)
        ):
            raise DataError("There are no readings to score. Give data with the outputs filled in.")
        notes = self._warn_of_extrapolation(runs, known)
        models = {"gpssm": self.posterior, "linear": Posterior([baseline])}
        if equation is not None:
            models["equation"] = Posterior([replace(equation, weight=1.0)])
        outputs = self.units.outputs, self.columns.outputs, self.units.counted
        tables = evaluate(models, steps, known, horizons, *outputs)
        if limited := np.count_nonzero(data.censored):
            notes += (f"{limited} readings past a limit set the state, and are not scored.",)
        scored = set(tables[0]["horizon"])
        notes += tuple(
            f"No run is long enough to score horizon {steps}."
            for steps in horizons
            if str(steps) not in scored
        )
        return Evaluation(*tables, notes)

    def with_times(self, data: Data, times: Any) -> Data:
        """In continuous time, the data with a row at each of `times`."""
        if not self.units.continuous:
            return data
        wanted = rising_times(np.unique(float_times(times, data.columns)), data)
        return Data.from_runs(
            [with_rows_at(run, wanted, self.units.dosing) for run in data.runs], data.columns
        )

    def at_times(self, states: States, times: Any) -> States:
        """The rows of each run that fall at `times`."""
        wanted, picks = float_times(times, states.data.columns), []
        for run in states.data.runs:
            if run.times is None:
                raise DataError("times= needs data with a time column.")
            slack = 0.0 if self.units.continuous else 0.2 * (self.interval or 0.0)
            picks.append(np.minimum(np.searchsorted(run.times, wanted - slack), len(run) - 1))
            if (missed := np.abs(run.times[picks[-1]] - wanted) > slack).any():
                raise DataError(
                    f"A discrete-time model has states only at its rows, and no row is at time "
                    f"{wanted[missed][0]:g}. Add a row there, with blank readings."
                )
        firsts = np.cumsum([0, *map(len, states.data.runs)])
        rows = np.concatenate([first + pick for first, pick in zip(firsts, picks, strict=False)])
        data = _rows_of(states.data, picks)
        return replace(states, mean=states.mean[rows], cov=states.cov[rows], data=data)

    def joined(self, history: Data, future: Data) -> tuple[list[Run], list[Run]]:
        particles = any(METHODS[member.method].particles for member in self.posterior.members)
        longest = LONGEST_PARTICLE_HISTORY if particles else LONGEST_HISTORY
        pasts = []
        for run in paired(history, future):
            last = np.flatnonzero(~np.isnan(run.outputs).all(1)).max(initial=0)
            resumed = resumptions(run[: last + 1], self.units.tick)
            first = 0 if self.units.impulses else max(0, last - longest, *resumed)
            pasts.append(run[first:])
        pairs = zip(pasts, future.runs, strict=True)
        return pasts, [
            continued(*pair, history.columns, self.interval, self.units.continuous)
            for pair in pairs
        ]

    def _warn_of_extrapolation(self, runs: Sequence[Run], known: Sequence[int]) -> tuple[str, ...]:
        model = self.posterior.heaviest.model
        lows, highs = self.units.inputs.restored(model.visited[:, model.structure.states :])
        acting = np.concatenate(
            [run.inputs[first - 1 : -1] for run, first in zip(runs, known, strict=True)]
        )
        acting, notes = acting * ~self.units.dosing, []
        for name, column, low, high, size in zip(
            self.columns.inputs, acting.T, lows, highs, self.units.inputs.size, strict=True
        ):
            slack = RANGE_SLACK * (high - low) + 1e-5 * size
            if count := int(((column < low - slack) | (column > high + slack)).sum()):
                notes.append(
                    f"Input {name!r} leaves its training range ({low:.4g} to {high:.4g}) in "
                    f"{count} rows, where the forecast is an extrapolation."
                )
                warnings.warn(notes[-1], GPSSMWarning, stacklevel=4)
        return tuple(notes)


def _rows_of(data: Data, picks: Sequence[Any]) -> Data:
    return Data.from_runs(
        [run[pick] for run, pick in zip(data.runs, picks, strict=True)], data.columns
    )
