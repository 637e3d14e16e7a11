"""A smoothing pass in logarithmic depth, for an accelerator.

Once the lines are fixed, each step is a function of the state before it, and such functions
compose associatively (Särkkä and García-Fernández, arXiv:1905.13002).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.gaussian.algebra import Array, cholesky, invert, matmul, matvec, sandwich, symmetrise
from gpssm.gaussian.chain import Chain
from gpssm.gaussian.distributions import Gaussian, LinearGaussian, push, reverse, standard
from gpssm.inference.linearisers import Lineariser
from gpssm.inference.system import Step, System


class _Stretch(NamedTuple):
    """Some steps, given the state before them: the state after, and their readings' likelihood."""

    line: LinearGaussian
    precision: Array
    shift: Array


def _chained(first: LinearGaussian, second: LinearGaussian) -> LinearGaussian:
    return LinearGaussian(matmul(second.slope, first.slope), *push(Gaussian(*first[1:]), second))


def _stretch(system: System, move: LinearGaussian, step: Step) -> _Stretch:
    moved = Gaussian(move.offset, move.cov)
    sensor = system.sensor_at(moved, step)
    update, seen = reverse(moved, sensor), matmul(sensor.slope, move.slope)
    slope = move.slope - matmul(update.conditional.slope, seen)
    weighed = matmul(seen.T, update.precision)
    shift = matvec(weighed, step.reading - update.marginal.mean)
    line = LinearGaussian(slope, *update.given(step.reading)[0])
    return _Stretch(line, matmul(weighed, seen), shift)


def _joined(first: _Stretch, second: _Stretch) -> _Stretch:
    line, identity = first.line, np.eye(len(first.shift))
    factor = cholesky(line.cov)
    cov = sandwich(factor, invert(identity + sandwich(factor.T, second.precision))[0])
    kept, pull = (
        identity - matmul(cov, second.precision),
        second.shift - matvec(second.precision, line.offset),
    )
    informed = LinearGaussian(matmul(kept, line.slope), line.offset + matvec(cov, pull), cov)
    precision = matmul(matmul(informed.slope.T, second.precision), line.slope)
    return _Stretch(
        _chained(informed, second.line),
        first.precision + symmetrise(precision),
        first.shift + matvec(informed.slope.T, pull),
    )


def parallel_pass(system: System, lineariser: Lineariser, steps: Step, about: Gaussian) -> Chain:
    """What filtering about these marginals and smoothing give, for a linear sensor."""

    def line(state: Gaussian, step: Step) -> LinearGaussian:
        return system.move(lineariser(system.transition, state, step), step)

    moves = jax.vmap(line)(about, steps)
    stretches = jax.vmap(_stretch, (None, 0, 0))(system, moves, steps)
    # The first step starts a run, so no prefix depends on what came before it.
    filtered = Gaussian(*jax.lax.associative_scan(jax.vmap(_joined), stretches).line[1:])
    earlier = _shifted(standard(len(system.initial.mean)), filtered)
    backward = jax.vmap(reverse)(earlier, moves).conditional
    to_end = jax.lax.associative_scan(jax.vmap(_chained), backward, reverse=True)
    last = jax.tree.map(lambda stack: stack[-1], filtered)
    before = jax.vmap(push, (None, 0))(last, to_end)
    after = jax.tree.map(lambda stack, end: jnp.concatenate([stack[1:], end[None]]), before, last)
    return Chain(before, after, backward)


def _shifted(first: Gaussian, states: Gaussian) -> Gaussian:
    return jax.tree.map(lambda one, stack: jnp.concatenate([one[None], stack[:-1]]), first, states)
