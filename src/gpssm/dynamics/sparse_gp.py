"""p(f | v): the dynamics given one draw of the inducing outputs and of the linear part."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from gpssm.gaussian.algebra import Array, diagonal_matrix, matmul, matvec, outer, sandwich
from gpssm.gaussian.distributions import Gaussian
from gpssm.gaussian.regression import Regression, regress_by_sigma_points
from gpssm.inference.system import Step
from gpssm.kernels.base import KernelFunction


def has_closed_forms(kernel: KernelFunction) -> bool:
    return hasattr(kernel, "expectations")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseGP:
    """μ(z) = linear [z, 1] + coefficients k(Z, z), at z = (state, input)."""

    kernel: KernelFunction = field(metadata={"static": True})
    inducing: Array  # (variables, points), divided by the lengthscales
    inverse_lengthscales: Array
    coefficients: Array  # (states, points)
    linear: Array  # (states, variables + 1)
    signal_variance: Array  # (states,)
    inverse_gram: Array

    def moments(self, state: Array, input: Array) -> tuple[Array, Array]:
        point = jnp.concatenate([state, input])
        scaled = point * self.inverse_lengthscales
        similarity = jax.vmap(self.kernel, (1, None))(self.inducing, scaled)
        explained = (similarity * matvec(self.inverse_gram, similarity)).sum()
        mean = self._line(point) + matvec(self.coefficients, similarity)
        return mean, self._unexplained(self.kernel(scaled, scaled) - explained)

    def regress(self, state: Gaussian, input: Array) -> Regression:
        if not has_closed_forms(self.kernel):
            return regress_by_sigma_points(lambda point: self.moments(point, input), state)
        size = len(state.mean)
        point = jnp.concatenate([state.mean, input])
        shrink = self.inverse_lengthscales[:size]
        expected = self.kernel.expectations(  # type: ignore[attr-defined]
            self.inducing, point * self.inverse_lengthscales, state.cov * outer(shrink, shrink)
        )
        mean = matvec(self.coefficients, expected.value)
        slope = matmul(self.coefficients, expected.gradient.T) * shrink
        # The linear part is regressed exactly, so it leaves nothing in the residual.
        spread = sandwich(self.coefficients, expected.product) - outer(mean, mean)
        explained = (self.inverse_gram * expected.product).sum(0).sum()
        return Regression(
            mean + self._line(point),
            slope + self.linear[:, :size],
            spread - sandwich(slope, state.cov),
            diagonal_matrix(self._unexplained(expected.diagonal - explained)),
        )

    def _line(self, point: Array) -> Array:
        return matvec(self.linear[:, :-1], point) + self.linear[:, -1]

    def _unexplained(self, share: Array) -> Array:
        return self.signal_variance * jnp.maximum(share, 0.0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GPTransition:
    gp: SparseGP
    process_noise: Array

    def moments(self, state: Array, step: Step) -> tuple[Array, Array]:
        return self.gp.moments(state, step.input)

    def regress(self, state: Gaussian, step: Step) -> Regression:
        return self.gp.regress(state, step.input)

    def noise(self, step: Step) -> Array:
        return self.process_noise
