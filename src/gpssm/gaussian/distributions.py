"""Gaussians, linear-Gaussian conditionals, and the one way to reverse them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, invert, matmul, matvec, sandwich, symmetrise

LOG_TWO_PI = float(np.log(2 * np.pi))


class Gaussian(NamedTuple):
    mean: Array
    cov: Array


class LinearGaussian(NamedTuple):
    """The conditional b | a ~ N(slope a + offset, cov)."""

    slope: Array
    offset: Array
    cov: Array

    def at(self, point: Array) -> Array:
        return matvec(self.slope, point) + self.offset


class Reversal(NamedTuple):
    """p(a) p(b|a), written as p(b) p(a|b)."""

    marginal: Gaussian
    conditional: LinearGaussian
    precision: Array
    log_determinant: Array

    def given(self, value: Array) -> tuple[Gaussian, Array]:
        """p(a | b = value) and log p(b = value)."""
        error = value - self.marginal.mean
        distance = (error * matvec(self.precision, error)).sum()
        log_density = -0.5 * (distance + self.log_determinant + len(error) * LOG_TWO_PI)
        return Gaussian(self.conditional.at(value), self.conditional.cov), log_density


def standard(size: int) -> Gaussian:
    return Gaussian(jnp.zeros(size), jnp.eye(size))


def push(prior: Gaussian, conditional: LinearGaussian) -> Gaussian:
    cov = symmetrise(sandwich(conditional.slope, prior.cov) + conditional.cov)
    return Gaussian(conditional.at(prior.mean), cov)


def reverse(prior: Gaussian, conditional: LinearGaussian) -> Reversal:
    """Bayes' rule: the measurement update, the likelihood term and the smoother's gain."""
    marginal = push(prior, conditional)
    precision, log_determinant = invert(marginal.cov)
    gain = matmul(matmul(prior.cov, conditional.slope.T), precision)
    # Joseph's form is a sum of covariances, so a very precise sensor cannot make it negative.
    kept = np.eye(len(prior.mean)) - matmul(gain, conditional.slope)
    cov = symmetrise(sandwich(kept, prior.cov) + sandwich(gain, conditional.cov))
    backward = LinearGaussian(gain, prior.mean - matvec(gain, marginal.mean), cov)
    return Reversal(marginal, backward, precision, log_determinant)


def entropy(cov: Array) -> Array:
    return 0.5 * (invert(cov)[1] + len(cov) * (1 + LOG_TWO_PI))


def expected_log_density(second_moment: Array, cov: Array) -> Array:
    """E log N(e | 0, cov), given E e eᵀ."""
    precision, log_determinant = invert(cov)
    return -0.5 * ((precision * second_moment).sum() + log_determinant + len(cov) * LOG_TWO_PI)


def mixture_moments(parts: Gaussian) -> Gaussian:
    """Mean and covariance of an equal mixture over the leading axis."""
    mean = parts.mean.mean(0)
    apart = parts.mean - mean
    return Gaussian(mean, (parts.cov + apart[..., :, None] * apart[..., None, :]).mean(0))


def opposite_pairs(rng: np.random.Generator, count: int, *shape: int) -> np.ndarray:
    """Standard normal draws, each followed by its negative, which cancels much sampling error."""
    half = rng.standard_normal(((count + 1) // 2, *shape))
    return np.stack([half, -half], axis=1).reshape(2 * len(half), *shape)[:count]
