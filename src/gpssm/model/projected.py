"""GPs on learnt projections of the state and the input."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, cosine, diagonal_matrix, matmul, matvec, outer, sandwich
from gpssm.gaussian.distributions import Gaussian
from gpssm.gaussian.regression import Regression
from gpssm.kernels import SquaredExponential

JITTER = 1e-3
KERNEL = SquaredExponential()


class Waves(NamedTuple):
    """A function drawn from the prior at unit variance, and the jitter at the inducing points."""

    frequencies: Array  # (features, dimensions)
    phases: Array
    weights: Array  # (rows, features)
    jitter: Array  # (rows, points)

    def at(self, point: Array) -> Array:
        return matvec(self.weights, cosine(matvec(self.frequencies, point) + self.phases))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ProjectedGP:
    """coefficients k(Z, z) at z = projection [x, u, 1], under a squared-exponential kernel."""

    projection: Array  # (dimensions, states + inputs + 1)
    inducing: Array  # (points, dimensions)
    coefficients: Array  # (rows, points)
    amplitudes: Array  # the prior's standard deviation, for each row
    inverse_gram: Array
    waves: Waves | None = None  # with these it is one whole function

    @classmethod
    def of(
        cls, projection: Array, inducing: Array, coefficients: Array, amplitudes: Array
    ) -> ProjectedGP:
        gram = np.exp(-0.5 * ((inducing[:, None] - inducing) ** 2).sum(-1))
        inverse = np.linalg.inv(gram + JITTER * np.eye(len(gram)))
        return cls(projection, inducing, coefficients, amplitudes, inverse)

    def project(self, state: Array, input: Array) -> Array:
        return matvec(self.projection, jnp.concatenate([state, input, np.ones(1)]))

    def moments(self, state: Array, input: Array) -> tuple[Array, Array]:
        point = self.project(state, input)
        similarity = jax.vmap(KERNEL, (0, None))(self.inducing, point)
        mean, solved = matvec(self.coefficients, similarity), matvec(self.inverse_gram, similarity)
        if self.waves is None:
            return mean, self.unexplained((similarity * solved).sum())
        at_inducing = jax.vmap(self.waves.at, out_axes=1)(self.inducing) + self.waves.jitter
        rest = self.waves.at(point) - matvec(at_inducing, solved)
        return mean + self.amplitudes * rest, jnp.zeros_like(mean)

    def unexplained(self, explained: Array) -> Array:
        return self.amplitudes**2 * jnp.maximum(1 - explained, 0.0)


def add_moments(
    moments: tuple[Array, Array], gps: Sequence[ProjectedGP], state: Array, input: Array
) -> tuple[Array, Array]:
    for gp in gps:
        moments = jax.tree.map(jnp.add, moments, gp.moments(state, input))
    return moments


def regress_sum(gps: Sequence[ProjectedGP], rows: int, state: Gaussian, input: Array) -> Regression:
    """Of the sum of the GPs, in closed form."""
    size = len(state.mean)
    mean, slope, square, variance = (
        jnp.zeros(shape) for shape in (rows, (rows, size), (rows, rows), rows)
    )
    for gp in gps:
        axes = gp.projection[:, :size]
        centre, cov = gp.project(state.mean, input), sandwich(axes, state.cov)
        expected = KERNEL.expectations(gp.inducing.T, centre, cov)
        mean += matvec(gp.coefficients, expected.value)
        slope += matmul(matmul(gp.coefficients, expected.gradient.T), axes)
        square += sandwich(gp.coefficients, expected.product)
        variance += gp.unexplained((gp.inverse_gram * expected.product).sum(0).sum())
    for first, second in combinations(gps, 2):
        cross = _cross_moment(first, second, state, input)
        square += cross + cross.T
    residual = square - outer(mean, mean) - sandwich(slope, state.cov)
    return Regression(mean, slope, residual, diagonal_matrix(variance))


def _cross_moment(first: ProjectedGP, second: ProjectedGP, state: Gaussian, input: Array) -> Array:
    """A product of two kernels is one kernel of both projections, about each pair of points."""
    counts = len(first.inducing), len(second.inducing)
    pairs = jnp.hstack(
        [jnp.repeat(first.inducing, counts[1], 0), jnp.tile(second.inducing, (counts[0], 1))]
    )
    axes = jnp.vstack([first.projection, second.projection])[:, : len(state.mean)]
    centre = jnp.concatenate([gp.project(state.mean, input) for gp in (first, second)])
    product = KERNEL.expectations(pairs.T, centre, sandwich(axes, state.cov)).value
    return matmul(matmul(first.coefficients, product.reshape(counts)), second.coefficients.T)
