"""p(f | v): the dynamics given one draw of the inducing outputs and of the linear part."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.errors import DataError
from gpssm.gaussian.algebra import Array, cosine, diagonal_matrix, matmul, matvec, outer, sandwich
from gpssm.gaussian.distributions import Gaussian
from gpssm.gaussian.regression import Regression, regress_by_sigma_points
from gpssm.inference.system import REPLICATE_VARIANCE, Step
from gpssm.kernels.base import KernelFunction
from gpssm.model.physics import Mechanism
from gpssm.model.projected import ProjectedGP, Waves, add_moments, regress_sum


def has_closed_forms(kernel: KernelFunction) -> bool:
    return hasattr(kernel, "expectations")


def has_spectrum(kernel: KernelFunction) -> bool:
    return hasattr(kernel, "frequencies")


class Remainder(NamedTuple):
    """A function drawn from the prior: a sum of waves, or of the kernel about some sites."""

    sites: Array  # (features, variables): frequencies, or points
    phases: Array
    weights: Array  # (states, features)
    interpolation: Array = None  # coefficients that match it at the inducing points
    # This much of the prior variance, left unexplained, was noise in training and stays so.
    noise_share: Array = None
    waves: tuple[Waves, ...] = ()  # for the projected GPs

    def at(self, kernel: KernelFunction, scaled: Array) -> Array:
        if has_spectrum(kernel):
            return matvec(self.weights, cosine(matvec(self.sites, scaled) + self.phases))
        return matvec(self.weights, jax.vmap(kernel, (0, None))(self.sites, scaled))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SparseGP:
    """μ(z) = linear [z, 1] + known(z) + coefficients k(Z, z) + projected(z), at z = (x, u)."""

    kernel: KernelFunction = field(metadata={"static": True})
    inducing: Array  # (variables, points), divided by the lengthscales
    inverse_lengthscales: Array
    coefficients: Array  # (states, points)
    linear: Array  # (states, variables + 1)
    signal_variance: Array  # (states,)
    inverse_gram: Array
    known: Mechanism | None = None
    projected: tuple[ProjectedGP, ...] = ()
    remainder: Remainder | None = None
    dosed: bool = field(default=False, metadata={"static": True})  # whether inputs are impulses

    def mean(self, state: Array, input: Array) -> Array:
        return self.moments(state, input)[0]

    def mean_function(self, state: Array, input: Array) -> Array:
        line = self._line(jnp.concatenate([state, input]))
        return line if self.known is None else line + self.known(state, input)

    def safe(self, state: Array, step: Step) -> Array:
        """The state that a step moves from, after any impulse.

        Before a run starts the state is a dummy, at which known physics may be NaN.
        """
        state = state if self.known is None else jnp.where(step.start, 0.0, state)
        if not self.dosed:
            return state
        if step.impulse is None:
            raise DataError(
                "This model takes impulses, which this call cannot apply. Use forecast."
            )
        amount = jnp.pad(step.impulse, (0, len(state)))[: len(state)]
        growth = None if self.known is None else self.known.growth(len(state))
        if growth is None:
            return state + amount
        size, given = jnp.where(growth > 0, growth, 1.0), amount > 0
        raised = jnp.logaddexp(size * state, jnp.log(size * jnp.where(given, amount, 1.0))) / size
        return jnp.where((growth > 0) & given, raised, state + amount)

    def moments(self, state: Array, input: Array) -> tuple[Array, Array]:
        return add_moments(self._joint_moments(state, input), self.projected, state, input)

    def _joint_moments(self, state: Array, input: Array) -> tuple[Array, Array]:
        point = jnp.concatenate([state, input])
        scaled = point * self.inverse_lengthscales
        similarity = jax.vmap(self.kernel, (1, None))(self.inducing, scaled)
        prior = self.kernel(scaled, scaled)
        # Sums down columns vectorise better than sums along rows.
        share = prior - (similarity * (self.inverse_gram * similarity[:, None]).sum(0)).sum()
        mean = self.mean_function(state, input) + matvec(self.coefficients, similarity)
        if (drawn := self.remainder) is None:
            return mean, self._unexplained(share)
        rest = drawn.at(self.kernel, scaled) - matvec(drawn.interpolation, similarity)
        if drawn.noise_share is None:
            return mean + rest, jnp.zeros_like(mean)
        noise = jnp.minimum(share, drawn.noise_share)
        kept = jnp.sqrt((share - noise) / jnp.maximum(share, drawn.noise_share + 1e-12))
        return mean + kept * rest, self._unexplained(noise)

    def regress(self, state: Gaussian, input: Array) -> Regression:
        joint = self.inducing.size > 0
        closed = has_closed_forms(self.kernel) and not (joint and self.projected)
        if not closed or self.known or self.remainder:
            return regress_by_sigma_points(lambda point: self.moments(point, input), state)
        size, point = len(state.mean), jnp.concatenate([state.mean, input])
        fitted = (
            regress_sum(self.projected, size, state, input)
            if self.projected
            else self._regress_joint(point, state)
        )
        # The linear part is regressed exactly, so it leaves nothing in the residual.
        return fitted._replace(
            mean=fitted.mean + self._line(point), slope=fitted.slope + self.linear[:, :size]
        )

    def _regress_joint(self, point: Array, state: Gaussian) -> Regression:
        size = len(state.mean)
        shrink = self.inverse_lengthscales[:size]
        expected = self.kernel.expectations(  # type: ignore[attr-defined]
            self.inducing, point * self.inverse_lengthscales, state.cov * outer(shrink, shrink)
        )
        mean = matvec(self.coefficients, expected.value)
        slope = matmul(self.coefficients, expected.gradient.T) * shrink
        spread = sandwich(self.coefficients, expected.product) - outer(mean, mean)
        explained = (self.inverse_gram * expected.product).sum(0).sum()
        return Regression(
            mean,
            slope,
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
        moved = self.gp.moments(self.gp.safe(state, step), step.input)
        return _unless_repeated(step, moved, (state, 0.0))

    def regress(self, state: Gaussian, step: Step) -> Regression:
        if self.gp.known is not None:
            return regress_by_sigma_points(lambda point: self.moments(point, step), state)
        fitted = self.gp.regress(state._replace(mean=self.gp.safe(state.mean, step)), step.input)
        still = Regression(state.mean, np.eye(len(state.mean)), 0.0, 0.0)
        return _unless_repeated(step, fitted, still)

    def noise(self, step: Step) -> Array:
        still = REPLICATE_VARIANCE * np.eye(len(self.process_noise))
        return _unless_repeated(step, self.process_noise, still)


def _unless_repeated(step: Step, moved: Any, still: Any) -> Any:
    if step.repeated is None:
        return moved
    return jax.tree.map(lambda one, other: jnp.where(step.repeated, other, one), moved, still)
