"""A state space model and the steps that it is run through."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, diagonal_matrix, outer, sandwich
from gpssm.gaussian.distributions import Gaussian, LinearGaussian, expected_log_density
from gpssm.gaussian.regression import Regression

REPLICATE_VARIANCE = 1e-8  # a smoother inverts the noise, so even no move has some


class Step(NamedTuple):
    """The move into one row, and that row's reading. Stacked, it is a whole data set.

    Runs lie end to end: where `start` is set, the state is drawn afresh. Padding is a series of
    one-row runs without readings, so it adds exactly nothing to any objective.
    """

    start: Array
    input: Array  # that moves the state into this row: what arrived in the row before
    arriving: Array  # in this row, after any dead time; the sensor sees it
    reading: Array  # zero where not observed
    observed: Array
    gap: Array  # since the row before, in ticks: 1 in discrete time, and 0 where a run starts
    # Each of these is None where the data have no such thing.
    censored: Array = None  # −1 where the truth is at or below the reading, 1 at or above
    impulse: Array = None  # added to the leading states before the move
    repeated: Array = None  # 1 for a replicate in discrete time, before which nothing moves


class Matched(NamedTuple):
    """A sensor as the line that takes one prior to its posterior, and what that line lacks."""

    line: LinearGaussian
    correction: Array = 0.0  # of the log evidence
    widening: Array = None  # of the posterior's covariance: heavy tails can add doubt

    def widened(self, state: Gaussian) -> Gaussian:
        return state if self.widening is None else state._replace(cov=state.cov + self.widening)


class Transition(Protocol):
    def moments(self, state: Array, step: Step) -> tuple[Array, Array]:
        """μ(x), and the diagonal of Σ(x)."""

    def regress(self, state: Gaussian, step: Step) -> Regression: ...

    def noise(self, step: Step) -> Array:
        """Q, over this step."""


class Observation(Protocol):
    """What inference needs of a sensor."""

    @property
    def noise(self) -> Array:
        """R."""

    @property
    def is_linear(self) -> bool: ...

    def about(self, state: Gaussian, input: Array) -> LinearGaussian:
        """The best line under `state`, with what it misses added to the noise."""

    def is_gaussian(self, step: Step) -> bool: ...

    def given(self, state: Gaussian, step: Step) -> Matched: ...

    def expected(self, state: Gaussian, step: Step) -> Array: ...

    @property
    def gaussian_part(self) -> Observation: ...

    def signal(self, state: Array, input: Array) -> tuple[Array, Array]: ...

    def sample(self, state: Array, input: Array, normal: Array) -> Array: ...


class System(NamedTuple):
    transition: Transition
    sensor: Observation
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

    def sensor_at(self, state: Gaussian, step: Step) -> LinearGaussian:
        return self.matched(state, step).line

    def matched(self, state: Gaussian, step: Step) -> Matched:
        found = self.sensor.given(state, step)
        return found._replace(line=masked(found.line, step.observed))

    def expected_reading(self, state: Gaussian, step: Step) -> Array:
        """E log p(y | x) for one row."""
        if not self.sensor.is_gaussian(step):
            return self.sensor.expected(state, step)
        line = masked(self.sensor.about(state, step.arriving), step.observed)
        noise = masked(line._replace(cov=self.sensor.noise), step.observed).cov
        error = step.reading - line.at(state.mean)
        moment = outer(error, error) + sandwich(line.slope, state.cov)
        return expected_log_density(
            moment if self.sensor.is_linear else moment + line.cov - noise, noise
        )


def masked(sensor: LinearGaussian, seen: Array) -> LinearGaussian:
    """Each missing cell becomes a reading of zero whose density is 1."""
    cov = sensor.cov * outer(seen, seen) + diagonal_matrix((1 - seen) / (2 * np.pi))
    return LinearGaussian(sensor.slope * seen[:, None], sensor.offset * seen, cov)


def _select(condition: Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda first, second: jnp.where(condition, first, second), chosen, other)
