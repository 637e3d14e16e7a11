"""The model for other tools, in the user's units: as functions, and as their tangents."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # which loads `stats` on first use, as that is slow

from gpssm.backend.compiling import Program
from gpssm.decisions.plants import Draws, Plant, check_slopes, levels, mean_plant, over
from gpssm.errors import DataError
from gpssm.export.linear import Linearisation, Signals
from gpssm.gaussian.algebra import Array
from gpssm.model.flow import Flow
from gpssm.model.scale import Scale
from gpssm.model.structure import Structure
from gpssm.record import Record
lazy from gpssm.export.casadi_functions import as_function, converged, integrated

TANGENT_DRAWS = 2048
PROBES = 32  # points in the training range, at which an integration's accuracy is checked
LEAST_LEVEL = 1e-30  # of a positive state within an integration, relative to its typical one


class Frame(NamedTuple):
    """What turns a scaled plant into the user's. A point is a state and then an input."""

    variables: Scale
    outputs: Scale
    tick_rate: Any

    @classmethod
    def of(cls, record: Record) -> Frame:
        units = record.units
        variables = units.variables(len(record.state_names))
        return cls(variables, units.noise_free, np.array(units.tick_rate))

    def f(self, plant: Plant, point: Array) -> Array:
        state, input = self._scaled(plant, point)
        scale, result = self.variables.part(slice(len(state))), plant.f(state, input)
        if not isinstance(plant.transition, Flow):
            return levels(scale, result)
        level = jnp.where(scale.logged, point[: len(state)], 1.0)
        return self.tick_rate * scale.size * level * result

    def read(self, plant: Plant, point: Array) -> Array:
        return levels(self.outputs, plant.read(*self._scaled(plant, point)))

    def _scaled(self, plant: Plant, point: Array) -> tuple[Array, Array]:
        scale, size = self.variables, len(plant.transition.gp.linear)
        level = jnp.where(scale.logged, point, 1.0)
        level = jnp.where(scale.floor > 0, (level + jnp.sqrt(level**2 + scale.floor**2)) / 2, level)
        warped = jnp.where(scale.logged, jnp.log(level), point)
        scaled = (warped - scale.offset) / scale.size
        return scaled[:size], scaled[size:]


def _in_float64(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """`function` of one vector, with it and all its derivatives computed in float64.

    A GP's mean is a small difference of large terms, which float32 would round to three digits.
    """

    @jax.custom_jvp
    def wrapped(point: Array) -> Array:
        with jax.enable_x64(True):
            return function(point.astype(jnp.float64)).astype(point.dtype)

    @wrapped.defjvp
    def tangent(points: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
        slope = _in_float64(jax.jacfwd(function))(*points)
        return wrapped(*points), (slope * changes[0]).sum(-1)

    return wrapped


def in_jax(record: Record, plant: Plant) -> Callable[..., Array]:
    structure = record.posterior.heaviest.model.structure
    function = _in_float64(partial(Frame.of(record).f, plant))
    at_rows = jnp.vectorize(lambda x, u: function(jnp.append(x, u)), signature="(s),(i)->(s)")

    def dynamics(x: Array, u: Array = ()) -> Array:
        """The next state, or the drift, at one state and input; or at each row of them."""
        x, u = (jnp.atleast_1d(jnp.asarray(() if one is None else one)) for one in (x, u))
        x = x.astype(jnp.result_type(x, float))
        if (x.shape[-1], u.shape[-1]) != (structure.states, structure.inputs):
            raise DataError(
                f"These dynamics take {structure.states} state(s) and {structure.inputs} input(s), "
                f"not x of shape {x.shape} and u of shape {u.shape}."
            )
        return at_rows(x, u.astype(x.dtype))

    return dynamics


def spread_through(low: np.ndarray, high: np.ndarray, count: int) -> np.ndarray:
    """Points that fill a box evenly, and are the same at every call."""
    return low + (high - low) * scipy.stats.qmc.Halton(len(low), seed=0).random(count)


def in_casadi(record: Record, steps: int | None) -> tuple[Any, Any]:
    model, frame = record.posterior.heaviest.model, Frame.of(record)
    plant, size = mean_plant(model, record.units), model.structure.states

    def exported(name: str, result: str, part: Callable[[Plant, Array], Array]) -> Any:
        sizes = size, model.structure.inputs
        return as_function(name, result, lambda x, u: part(plant, jnp.append(x, u)), *sizes)

    # The C library has a `read` of its own, which generated code would replace.
    advance, read = exported("advance", "x_next", frame.f), exported("outputs", "y", frame.read)
    if not record.units.continuous:
        return advance, read
    scale = record.units.states(size)
    least = np.where(scale.logged, LEAST_LEVEL * scale.unit, -np.inf)
    by_steps = partial(integrated, advance, signals_of(record).interval, least=least)
    if steps:
        return by_steps(steps), read
    points = frame.variables.restored(spread_through(model.visited[0], model.visited[1], PROBES))
    return converged(by_steps, points[:, :size], points[:, size:], scale.unit), read


def signals_of(record: Record) -> Signals:
    units, inputs = record.units, record.columns.inputs
    names = record.state_names, inputs, record.columns.outputs
    interval = float(record.interval or units.tick or 1.0)
    return Signals(*names, interval, units.continuous, units.delay or (0,) * len(inputs))


@Program
def tangents(_: Structure, plants: Plant | Draws, frame: Frame, points: Array) -> Any:
    """f, [A B] and [C D] at each point."""

    def at(plant: Plant, point: Array) -> Any:
        slopes = (jax.jacfwd(partial(part, plant))(point) for part in (frame.f, frame.read))
        return frame.f(plant, point), *slopes

    return over(plants, at, points)


def linearised(record: Record, points: np.ndarray) -> Linearisation:
    """The tangent of the posterior mean, and the covariance of those of many whole functions."""
    model, frame = record.posterior.heaviest.model, Frame.of(record)
    check_slopes(model)
    structure, size = model.structure, model.structure.states
    mean, draws = mean_plant(model, record.units), Draws.of(model, TANGENT_DRAWS)

    def at(point: np.ndarray) -> tuple[np.ndarray, ...]:
        slopes = tangents(structure, draws, frame, np.tile(point, (TANGENT_DRAWS, 1)))[1]
        cov = np.atleast_2d(np.cov(slopes.reshape(TANGENT_DRAWS, -1).T))
        return *(one[0] for one in tangents(structure, mean, frame, point[None])), cov

    value, slope, seen, cov = map(np.array, zip(*map(at, points), strict=True))
    if not (np.isfinite(cov).all() and np.isfinite(seen).all()):
        raise DataError("f has no finite slope at some of these points. Check known there.")
    std = np.sqrt(np.einsum("pii->pi", cov)).reshape(slope.shape)
    (a, b), (a_std, b_std), (c, d) = (np.split(one, [size], -1) for one in (slope, std, seen))
    return Linearisation(a, b, a_std, b_std, value, cov, c, d, signals_of(record))
