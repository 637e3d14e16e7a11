"""The squared-exponential kernel and its closed-form expectations."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, invert, matmul
from gpssm.kernels.base import Expectations, Kernel


@dataclass(frozen=True)
class SquaredExponential(Kernel):
    def __call__(self, left: Array, right: Array) -> Array:
        return jnp.exp(-0.5 * ((left - right) ** 2).sum())

    def frequencies(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape)

    def expectations(self, inducing: Array, mean: Array, cov: Array) -> Expectations:
        size = len(cov)
        identity = np.eye(size)
        apart = inducing - mean[:, None]
        random, known = apart[:size], (apart[size:] ** 2).sum(0)

        precision, log_determinant = invert(identity + cov)
        pull = matmul(precision, random)
        value = jnp.exp(-0.5 * ((random * pull).sum(0) + known + log_determinant))

        # The exponents are summed first: apart, one underflows where the other overflows.
        precision, log_determinant = invert(identity + 2 * cov)
        coupled = matmul(matmul(precision, cov), random)
        own = 0.5 * (((coupled - random) * random).sum(0) - known) - 0.25 * log_determinant
        product = _capped_exp(own[:, None] + own[None] + matmul(random.T, coupled))
        return Expectations(value, value * pull, product, 1.0)


@jax.custom_jvp
def _capped_exp(exponent: Array) -> Array:
    """Of a negative number. The cap only catches rounding, so the derivative ignores it."""
    return jnp.exp(jnp.minimum(exponent, 1.0))


_capped_exp.defjvps(lambda change, value, _: change * value)
