"""Sample paths: each has its own draw of the dynamics, and its own noise."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.compiling import Program, each, fused, in_parallel
from gpssm.dynamics.leash import leashed_system, leashes
from gpssm.dynamics.model import Model
from gpssm.dynamics.remainder import draw_remainders
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.algebra import Array, cholesky, diagonal_matrix, matmul, matvec
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.packing import repacked
from gpssm.inference.system import Step, System

PATHS_PER_CALL = 8


class Predicted(NamedTuple):
    """The Gaussian of each row's readings, given the path up to the step before."""

    mean: Array
    variance: Array
    sample: Array


def _path(system: System, origins: Gaussian, normal: Array, steps: Step) -> Predicted:
    size = len(system.initial.mean)
    own = (system.sensor.cov * np.eye(len(system.sensor.cov))).sum(0)

    def advance(state: Array, row: tuple[Gaussian, Array, Step]) -> tuple[Array, Predicted]:
        origin, noise, step = row
        mean, variance = system.transition.moments(state, step)
        cov = system.transition.noise(step) + diagonal_matrix(variance)
        mean = jnp.where(step.start, origin.mean, mean)
        cov = jnp.where(step.start, origin.cov, cov)
        state = mean + matvec(cholesky(cov), noise[:size])
        sensor = system.sensor_about(Gaussian(mean, cov))
        spread = (matmul(sensor.slope, cov) * sensor.slope).sum(1) + (
            sensor.cov * np.eye(len(own))
        ).sum(0)
        sample = system.levels(state) + jnp.sqrt(own) * noise[size:]
        return state, Predicted(sensor.at(mean), spread, sample)

    return jax.lax.scan(advance, jnp.zeros(size), (origins, normal, steps))[1]


@Program
def _paths(structure: Structure, draws: Array, per_path: Any, steps: Step) -> Predicted:
    def paths(systems: System, per_path: Any, steps: Step) -> Predicted:
        return each(lambda system, own: _path(system, own[0], own[1], steps), systems, per_path)

    return fused(paths)(jax.vmap(partial(leashed_system, structure))(*draws), per_path, steps)


def simulate(
    model: Model, draws: np.ndarray, origins: Gaussian, steps: Step, rng: np.random.Generator
) -> Predicted:
    """Stacked as (paths, steps). `origins` is (paths, runs): the state in each run's first row."""
    steps, places = repacked(steps, model.longest_step)
    structure, rows = model.structure, len(steps.start)
    run_of_row = np.minimum(np.cumsum(steps.start) - 1, origins.mean.shape[1] - 1)
    # Independent noise for Σ would vanish on a fine grid, so there each path gets a whole function.
    remainders = draw_remainders(structure, len(draws), rng) if structure.continuous else None
    held = draws, leashes(model, draws), remainders

    def some(job: tuple[int, np.random.Generator]) -> Predicted:
        first, own = job
        chosen = np.arange(first, first + PATHS_PER_CALL) % len(draws)
        # Opposite noise for opposite draws cancels most of the sampling error in the mean.
        half = own.standard_normal(
            (PATHS_PER_CALL // 2, rows, structure.states + structure.outputs)
        )
        normal = np.stack([half, -half], axis=1).reshape(PATHS_PER_CALL, *half.shape[1:])
        starts = jax.tree.map(lambda stack: stack[chosen][:, run_of_row], origins)
        return _paths(
            structure, jax.tree.map(lambda stack: stack[chosen], held), (starts, normal), steps
        )

    firsts = range(0, len(draws), PATHS_PER_CALL)
    parts = in_parallel(some, zip(firsts, rng.spawn(len(firsts)), strict=True))
    return jax.tree.map(lambda *stacks: np.concatenate(stacks)[: len(draws), places], *parts)
