"""A state space model and the steps that it is run through."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, diagonal_matrix, outer, sandwich
from gpssm.gaussian.distributions import Gaussian, LinearGaussian, expected_log_density
from gpssm.gaussian.regression import Regression


class Step(NamedTuple):
    """The move into one row, and that row's reading. Stacked, it is a whole data set.

    Runs lie end to end: where `start` is set, the state is drawn afresh. Padding is a series of
    one-row runs without readings, so it adds exactly nothing to any objective.
    """

    start: Array
    input: Array  # of the row before
    reading: Array  # zero where not observed
    observed: Array
    open_loop: Array  # 1 where the reading is scored but may not correct the state


class Transition(Protocol):
    def moments(self, state: Array, step: Step) -> tuple[Array, Array]:
        """μ(x), and the diagonal of Σ(x)."""

    def regress(self, state: Gaussian, step: Step) -> Regression: ...

    def noise(self, step: Step) -> Array:
        """Q."""


class System(NamedTuple):
    transition: Transition
    sensor: LinearGaussian
    initial: Gaussian

    def move(self, conditional: LinearGaussian, step: Step) -> LinearGaussian:
        """`conditional`, or the initial distribution where a run starts."""
        return _select(step.start, LinearGaussian(0.0, *self.initial), conditional)

    def regress(self, state: Gaussian, step: Step) -> Regression:
        afresh = Regression(self.initial.mean, 0.0, 0.0, 0.0)
        return _select(step.start, afresh, self.transition.regress(state, step))

    def moments(self, state: Array, step: Step) -> tuple[Array, Array]:
        return _select(step.start, (self.initial.mean, 0.0), self.transition.moments(state, step))

    def noise(self, step: Step) -> Array:
        return jnp.where(step.start, self.initial.cov, self.transition.noise(step))

    def sensor_at(self, step: Step) -> LinearGaussian:
        """The sensor, with each missing cell turned into a reading of zero whose density is 1."""
        seen = step.observed
        cov = self.sensor.cov * outer(seen, seen) + diagonal_matrix((1 - seen) / (2 * np.pi))
        return LinearGaussian(self.sensor.slope * seen[:, None], self.sensor.offset * seen, cov)

    def expected_reading(self, state: Gaussian, step: Step) -> Array:
        """E log p(y | x) for one row."""
        sensor = self.sensor_at(step)
        error = step.reading - sensor.at(state.mean)
        moment = outer(error, error) + sandwich(sensor.slope, state.cov)
        return expected_log_density(moment, sensor.cov)


def _select(condition: Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), chosen, other)
