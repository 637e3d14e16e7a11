"""The one Gaussian filter."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.backend.compiling import scan
from gpssm.gaussian.algebra import Array, diagonal_matrix, matmul
from gpssm.gaussian.distributions import Gaussian, LinearGaussian, Reversal, push, reverse, standard
from gpssm.inference.linearisers import Lineariser
from gpssm.inference.system import Step, System


class Filtered(NamedTuple):
    """One step of the filter. The compiler drops whatever a caller leaves unused."""

    state: Gaussian
    log_likelihood: Array
    move: LinearGaussian
    backward: LinearGaussian
    sensor: LinearGaussian
    update: Reversal


def filter_step(
    system: System, lineariser: Lineariser, state: Gaussian, step: Step, about: Gaussian | None
) -> Filtered:
    move = system.move(lineariser(system.transition, about or state, step), step)
    moved = reverse(state, move)
    sensor = system.matched(moved.marginal, step)
    update = reverse(moved.marginal, sensor.line)
    state, evidence = update.given(step.reading)
    state, evidence = sensor.widened(state), evidence + sensor.correction
    return Filtered(state, evidence, move, moved.conditional, sensor.line, update)


class Wary(NamedTuple):
    """What a filter with a heavy-tailed sensor carries from row to row."""

    state: Gaussian
    surprised: Array  # 1 for each output whose last reading was wild
    surprise: Array  # the squared error, in variances, past which a reading is


def wary_step(system: System, lineariser: Lineariser, before: Wary, step: Step) -> Wary:
    """One wild reading is discounted. A second in a row means that the state is lost."""
    state = push(before.state, system.move(lineariser(system.transition, before.state, step), step))
    matched = system.matched(state, step)
    sensor = matched.line
    expected = push(state, sensor)
    squares = (step.reading - expected.mean) ** 2
    excess = jnp.maximum(
        squares / before.surprise - (expected.cov * np.eye(len(squares))).sum(0), 0
    )
    again = before.surprised * ~step.start
    # Only along the filter's own corrections, as other ways may leave all that f has learnt.
    pulls = matmul(state.cov, sensor.slope.T)
    widths = squares * again * (excess > 0) / ((pulls * sensor.slope.T).sum(0) ** 2 + 1e-60)
    state = state._replace(cov=state.cov + matmul(pulls * widths, pulls.T))
    sensor = sensor._replace(cov=sensor.cov + diagonal_matrix(excess * (1 - again)))
    surprised = jnp.where(step.observed > 0, excess > 0, again)
    state = matched.widened(reverse(state, sensor).given(step.reading)[0])
    return Wary(state, surprised, before.surprise)


def run_filter(
    system: System,
    lineariser: Lineariser,
    steps: Step,
    about: Gaussian | None = None,
    state: Gaussian | None = None,
) -> Filtered:
    """Filter from `state`, linearising about the filter's own marginals or about given ones."""

    def advance(before: Gaussian, row: tuple[Step, Gaussian | None]) -> tuple[Gaussian, Filtered]:
        filtered = filter_step(system, lineariser, before, *row)
        return filtered.state, filtered

    return scan(advance, state or standard(len(system.initial.mean)), (steps, about))[1]


def log_likelihood(system: System, lineariser: Lineariser, steps: Step) -> Array:
    """The sum of `run_filter`'s log likelihoods, without any work on padding."""

    def correct(state: Gaussian, step: Step) -> tuple[Gaussian, Array]:
        return filter_step(system, lineariser, state, step, None)[:2]

    def idle(state: Gaussian, step: Step) -> tuple[Gaussian, Array]:
        return system.initial, jnp.zeros(())

    def advance(state: Gaussian, step: Step) -> tuple[Gaussian, Array]:
        busy = ~step.start | step.observed.any()
        # Without its own checkpoint, the branch would hand out all its intermediate values.
        return jax.lax.cond(busy, jax.checkpoint(correct, prevent_cse=False), idle, state, step)

    return scan(advance, standard(len(system.initial.mean)), steps)[1].sum()
