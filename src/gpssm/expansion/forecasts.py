"""One expansion's forecasts: their mean, and their variance from the noise and from the model."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gpssm.expansion.branches import Branches
from gpssm.expansion.loops import START
from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import Pass, jacobian, run
from gpssm.expansion.series import Series
from gpssm.gaussian.algebra import square_roots
from gpssm.gaussian.distributions import opposite_pairs

VAST = 1e12  # the variance of a forecast that has overflowed
STRETCH = 4096  # rows that are held at once
PATHS = 32
MEMORY, PRIOR_READINGS = 30, 6
SETTLING = 32  # rows of history in which a path takes on the filter's uncertainty


class Moments(NamedTuple):
    mean: np.ndarray
    noise: np.ndarray  # variance from the state, the process and the sensor
    doubt: np.ndarray  # variance from the posterior over the dynamics, to first order
    recent: np.ndarray  # how the latest errors compare with the usual ones; `noise` includes it
    deviations: np.ndarray  # (rows, paths, outputs): of sampled readings, standardised


class Paths:
    """Noise-free readings along paths with process noise, stretch by stretch.

    Each path filters a noisy copy of the history, which spreads its state as the filter's is.
    """

    def __init__(self, model: Expansion, branches: Branches, count: int, seed: object) -> None:
        self._model, self._rng = model, np.random.default_rng(seed)  # type: ignore[arg-type]
        self._driven = model.with_inputs(square_roots(model.process_noise))
        self._branches, events = branches, branches.series.events
        self._memories: list[tuple[np.ndarray, ...]] = [()] * count
        rows = np.arange(len(events))
        coming = np.minimum.accumulate(np.where(branches.ahead, rows, len(rows))[::-1])[::-1]
        self._kept = (coming - rows <= SETTLING) | (events > 0)
        self._events = np.where(~np.roll(self._kept, 1) & (events == 0), START, events)

    def through(self, rows: slice, found: Pass) -> np.ndarray:
        """(forecasts, paths, outputs)."""
        model, series, kept = self._model, self._branches.series, self._kept[rows]
        events, ahead = self._events[rows][kept], self._branches.ahead[rows][kept]
        readings, inputs = series.readings[rows][kept], series.inputs[rows][kept]
        origins, gains = found.features[kept, 0, : model.states][events == START], found.gains[kept]
        paths = np.empty((ahead.sum(), len(self._memories), model.outputs))
        noise = np.zeros((len(events), model.states + model.outputs))
        for path, memory in enumerate(self._memories):
            noise = -noise if path % 2 else self._rng.standard_normal(noise.shape)
            kicks, errors = noise[:, : model.states], noise[:, model.states :]
            own = Series(
                readings + model.sensor_noise**0.5 * errors, np.hstack([inputs, kicks]), events
            )
            passed = run(self._driven, own, gains, False, origins, memory)
            paths[:, path], self._memories[path] = passed.predicted[ahead], passed.memory
        return paths


def _recent(surprises: np.ndarray, branches: Branches) -> np.ndarray:
    """The mean squared innovation before each forecast, in variances. It fades to 1 further ahead.

    Plants have calm and rough spells, and a model that has lost the state shows it here.
    """
    parts = []
    for own in np.split(surprises, np.flatnonzero(branches.series.start)[1:]):
        averages = pd.DataFrame(own).ewm(span=MEMORY, ignore_na=True).mean().to_numpy()
        trust = np.minimum((~np.isnan(own)).cumsum(0), MEMORY) / (MEMORY + PRIOR_READINGS)
        parts.append(1 + trust * (np.nan_to_num(averages, nan=1.0) - 1))
    ratios = np.concatenate(parts)[branches.ahead]
    return ratios ** np.exp(-branches.horizons / MEMORY)[:, None]


def moments(
    model: Expansion,
    branches: Branches,
    doubt: bool = True,
    paths: int = 0,
    rng: np.random.Generator | None = None,
) -> Moments:
    """With `paths`, each has its own draw of the dynamics and of the noise.

    Without inputs, noise drives the system and a tangent misleads. The mean and the noise are then
    those of other paths, always the same ones, so that no seed moves them.
    """
    rng, rank = rng or np.random.default_rng(0), model.spread.shape[1] * doubt
    averaged = Paths(model, branches, PATHS if doubt else PATHS // 4, 0)
    sampled, draws = Paths(model, branches, paths, rng), opposite_pairs(rng, paths, rank)
    carried, parts, found = np.zeros((2, model.states, len(model.spread))), [], None
    for first in range(0, branches.series.rows, STRETCH):
        rows = slice(first, first + STRETCH)
        series, ahead = Series(*(part[rows] for part in branches.series)), branches.ahead[rows]
        found = run(model, series, memory=found.memory if found else ())
        mean, noise = found.predicted[ahead], found.variances[ahead]
        directions = np.zeros((*mean.shape, rank))
        if doubt:
            slopes = jacobian(
                model, series, found, np.outer(ahead, np.ones(model.outputs)), carried
            )
            directions = (slopes @ model.spread).reshape(directions.shape)
        variance = (directions**2).sum(2)
        apart = sampled.through(rows, found) - mean[:, None] + draws @ directions.swapaxes(1, 2)
        apart += model.sensor_noise**0.5 * opposite_pairs(rng, paths, *mean.shape).swapaxes(0, 1)
        apart = np.clip(np.nan_to_num(apart / np.sqrt(noise + variance)[:, None]), -5, 5)
        if model.gps and model.variables == model.states:
            drawn = averaged.through(rows, found)
            mean, noise = drawn.mean(1), drawn.var(1) + model.sensor_noise
        surprises = (series.readings - found.predicted) ** 2 / found.variances
        parts.append((mean, noise, variance, apart, surprises))
    mean, noise, variance, apart, surprises = map(np.concatenate, zip(*parts, strict=True))
    recent = _recent(surprises, branches)
    return Moments(
        np.nan_to_num(mean), np.fmin(noise * recent, VAST), np.fmin(variance, VAST), recent, apart
    )
