"""Ways to replace a transition by a linear-Gaussian one about a Gaussian: the poster's Table 1."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gpssm.gaussian.algebra import Array, diagonal_matrix, matvec, sandwich
from gpssm.gaussian.distributions import Gaussian, LinearGaussian
from gpssm.inference.system import Step, Transition

Lineariser = Callable[[Transition, Gaussian, Step], LinearGaussian]


def _through(state: Gaussian, value: Array, slope: Array, cov: Array) -> LinearGaussian:
    return LinearGaussian(slope, value - matvec(slope, state.mean), cov)


def extended(transition: Transition, state: Gaussian, step: Step) -> LinearGaussian:
    """EKF: the tangent at the mean."""
    value, tangent = jax.linearize(lambda point: transition.moments(point, step)[0], state.mean)
    slope = jax.vmap(tangent, out_axes=1)(jnp.eye(len(value)))
    return _through(state, value, slope, transition.noise(step))


def statistical(transition: Transition, state: Gaussian, step: Step) -> LinearGaussian:
    """SLF: the expected value and the expected slope."""
    fitted = transition.regress(state, step)
    return _through(state, fitted.mean, fitted.slope, transition.noise(step))


def moment_matched(transition: Transition, state: Gaussian, step: Step) -> LinearGaussian:
    """The SLF's line, with all that it leaves unexplained counted as noise."""
    fitted = transition.regress(state, step)
    cov = fitted.residual + fitted.uncertainty + transition.noise(step)
    return _through(state, fitted.mean, fitted.slope, cov)


def assumed_density(transition: Transition, state: Gaussian, step: Step) -> LinearGaussian:
    """Table 1's ADF row, plus Q. It filters as `moment_matched` does, and cannot smooth."""
    line = moment_matched(transition, state, step)
    cov = sandwich(line.slope, state.cov) + line.cov
    return LinearGaussian(jnp.zeros_like(line.slope), line.at(state.mean), cov)


def extended_with_uncertainty(
    transition: Transition, state: Gaussian, step: Step
) -> LinearGaussian:
    """`moment_matched` to first order, at a fraction of its cost."""
    line = extended(transition, state, step)
    return line._replace(cov=line.cov + diagonal_matrix(transition.moments(state.mean, step)[1]))


LINEARISERS: dict[str, Lineariser] = {
    "ekf": extended,
    "slf": statistical,
    "adf": moment_matched,
    "adf-table": assumed_density,
}
