"""Keeping predictions finite when a draw of the linear part is unstable."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.algebra import Array, matvec
from gpssm.gaussian.distributions import Gaussian
from gpssm.gaussian.regression import Regression
from gpssm.inference.system import Step, System, Transition

MARGIN = 1.0  # widths of the training range, on each side of it


class Leash(NamedTuple):
    """Outside a box around the training states, the linear part is replaced by a stable one.

    A draw that is slightly unstable can explain the data and still overflow, in a long
    simulation or in a state that the sensor does not see. A stable draw is left as it is.
    """

    low: Array
    high: Array
    correction: Array


def leashes(model: Model, draws: np.ndarray) -> Leash:
    slopes = np.stack([model.structure.slope(draw) for draw in draws])
    radii = np.maximum(np.abs(np.linalg.eigvals(slopes)).max(1), 1.0)
    low, high = model.visited[:, : model.structure.states]
    reach = np.full((len(draws), 1), MARGIN) * (high - low)
    return Leash(low - reach, high + reach, slopes * (radii**-2 - 1)[:, None, None])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Leashed:
    free: Transition
    leash: Leash

    def moments(self, state: Array, step: Step) -> tuple[Array, Array]:
        mean, variance = self.free.moments(state, step)
        return mean + matvec(self.leash.correction, self._beyond(state)), variance

    def regress(self, state: Gaussian, step: Step) -> Regression:
        fitted, beyond = self.free.regress(state, step), self._beyond(state.mean)
        return fitted._replace(
            mean=fitted.mean + matvec(self.leash.correction, beyond),
            slope=fitted.slope + self.leash.correction * (beyond != 0),
        )

    def noise(self, step: Step) -> Array:
        return self.free.noise(step)

    def _beyond(self, state: Array) -> Array:
        return state - jnp.clip(state, self.leash.low, self.leash.high)


def leashed_system(structure: Structure, values: Array, leash: Leash) -> System:
    system = structure.system(values)
    return system._replace(transition=_Leashed(system.transition, leash))
