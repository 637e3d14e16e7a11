"""The model without noise: at the posterior's mean, or as whole functions drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.backend.compiling import Program
from gpssm.errors import DataError
from gpssm.gaussian.algebra import Array
from gpssm.inference.system import Step
from gpssm.kernels import Matern
from gpssm.model.flow import Flow
from gpssm.model.model import Model
from gpssm.model.projected import ProjectedGP
from gpssm.model.remainder import completed, draw_remainders
from gpssm.model.scale import Scale
from gpssm.model.sensor import Sensor
from gpssm.model.sparse_gp import Remainder, SparseGP
from gpssm.model.structure import Structure
from gpssm.model.units import Units
from gpssm.record import Record


class Skew(NamedTuple):
    """What lifts a positive state's mean above the exponential of its logarithm's mean."""

    growth: Array  # a scaled unit in logarithms; 0 for the other states
    changes: SparseGP  # along each column of the posterior's factor


class Plant(NamedTuple):
    """In scaled units."""

    transition: Any
    sensor: Sensor
    skew: Skew | None = None

    def f(self, state: Array, input: Array) -> Array:
        """The next state, or the drift per tick."""
        gp = self.transition.gp
        mean, variance = gp.moments(state, input)
        if self.skew is None:
            return mean

        def change(along: SparseGP) -> Array:
            return jax.jvp(lambda own: own.mean(state, input), (gp,), (along,))[1]

        variance += (jax.vmap(change)(self.skew.changes) ** 2).sum(0)
        return mean + 0.5 * self.skew.growth * variance

    def read(self, state: Array, input: Array) -> Array:
        return self.sensor.signal(state, input)[0]

    def advance(self, state: Array, input: Array, substeps: int) -> Array:
        """The state one row later."""
        if not isinstance(self.transition, Flow):
            return self.f(state, input)
        step = Step(np.False_, input, input, None, None, 1 / substeps)
        return jax.lax.fori_loop(
            0, substeps, lambda _, now: self.transition.moments(now, step)[0], state
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Turned:
    """A drawn GP whose projection departs from the mean's to first order, as in `transition`.

    The posterior trades projections against coefficients, and only their tangents cancel.
    """

    drawn: ProjectedGP
    centre: ProjectedGP

    def moments(self, state: Array, input: Array) -> tuple[Array, Array]:
        def at(gp: ProjectedGP, projection: Array) -> tuple[Array, Array]:
            return replace(gp, projection=projection).moments(state, input)

        usual = self.centre.projection
        mean, variance = at(self.drawn, usual)
        turn = jax.jvp(partial(at, self.centre), (usual,), (self.drawn.projection - usual,))[1]
        return mean + turn[0], variance


class Draws(NamedTuple):
    """Whole functions, stacked. They are put together inside the program that uses them."""

    model: Model
    draws: Array
    remainders: Remainder

    @classmethod
    def of(cls, model: Model, count: int, seed: int = 0) -> Draws:
        rng = np.random.default_rng(seed)
        remainders = draw_remainders(model.structure, count, rng)
        return cls(model.unlinked, model.draws(count, rng), remainders)


def _whole(model: Model, draw: Array, remainder: Remainder) -> Plant:
    def turned(part: Any, centre: Any) -> Any:
        return replace(
            part, projected=tuple(map(_Turned, part.projected, centre.projected, strict=True))
        )

    drawn, structure = model.at(draw), model.structure
    transition = drawn.dynamics.transition(structure)
    gp = turned(completed(structure, transition.gp, remainder), model.dynamics)
    return Plant(replace(transition, gp=gp), turned(drawn.sensor, model.sensor))


def over(plants: Plant | Draws, job: Callable[..., Any], *stacks: Array) -> Any:
    """`job(plant, *row)` for each row of `stacks`: under one plant, or under a draw each."""
    if isinstance(plants, Plant):
        return jax.vmap(partial(job, plants))(*stacks)
    return jax.vmap(lambda draw, remainder, *row: job(_whole(plants.model, draw, remainder), *row))(
        plants.draws, plants.remainders, *stacks
    )


@Program
def _drawn(_: Structure, draws: Draws) -> Plant:
    return jax.tree.map(lambda stack: stack[0], over(draws, lambda plant: plant))


def drawn_plant(model: Model, seed: int) -> Plant:
    return _drawn(model.structure, Draws.of(model, 1, seed))


@Program
def _mean(structure: Structure, model: Model, draw: Array, factor: Array) -> Any:
    def at(draw: Array) -> Any:
        return model.at(draw).dynamics.transition(structure)

    if factor is None:
        return at(draw), None
    transition, tangent = jax.linearize(at, draw)
    return transition, jax.vmap(tangent)(factor.T).gp


def mean_plant(model: Model, units: Units) -> Plant:
    scale = units.states(model.structure.states)
    skewed = scale.logged.any() and not units.continuous
    factor = model.factor[:, model.factor.any(0)] if skewed else None
    transition, changes = _mean(model.structure, model.unlinked, model.mean, factor)
    skew = Skew(scale.logged * scale.size, changes) if skewed else None
    return Plant(transition, model.unlinked.sensor, skew)


def substeps_of(model: Model) -> int:
    """Of the grid, between two rows."""
    return max(1, int(np.ceil(1 / model.longest_step)))


def levels(scale: Scale, scaled: Array) -> Array:
    """`Scale.restored`, in JAX."""
    values = scale.offset + scale.size * scaled
    level = jnp.exp(jnp.where(scale.logged, values, 0.0))
    below = scale.floor**2 / 4 / jnp.where(scale.floor > 0, level, 1.0)
    return jnp.where(scale.logged, level - below, values)


def check_slopes(model: Model) -> None:
    if model.structure.kernel == Matern(0.5):
        raise DataError("Functions under Matern(0.5) have no slope. Fit with a smoother kernel.")


def check_no_impulses(record: Record, call: str) -> None:
    if record.options.impulses:
        raise DataError(
            f"{call} takes each input to be held through its row, and this model has impulses. "
            "Use forecast, or fit with the dose as a rate."
        )
