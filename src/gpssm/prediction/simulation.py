"""Sample paths: each has its own draw of the dynamics, and its own noise."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from gpssm.gaussian.algebra import Array, cholesky, diagonal_matrix, matmul, matvec, square_roots
from gpssm.gaussian.distributions import Gaussian, opposite_pairs
from gpssm.inference.packing import refined
from gpssm.inference.system import Step, System
from gpssm.model.dynamics import SWITCHED_OFF
from gpssm.model.link import diagonal
from gpssm.model.model import Model
from gpssm.model.remainder import draw_remainders
from gpssm.model.stabiliser import stabilisers, with_ceilings
from gpssm.prediction.other_noise import with_other_noise
from gpssm.prediction.streaming import at_rows, drawn_systems, stream, streaming


class Predicted(NamedTuple):
    """The Gaussian of each row's readings, given the path up to the step before."""

    mean: Array
    variance: Array
    sample: Array


@partial(streaming, abreast=True)
def _paths(
    system: System, carry: tuple[Array, Predicted], step: Step, noise: Array
) -> tuple[Array, Predicted]:
    """Where a run starts, the state's share of `noise` is the state itself."""
    size = len(carry[0])

    def moved() -> tuple[Array, Array]:
        mean, variance = system.transition.moments(carry[0], step)
        return mean, system.transition.noise(step) + diagonal_matrix(variance)

    mean, cov = jax.lax.cond(step.start, lambda: (noise[:size], np.zeros((size, size))), moved)
    state = mean + matvec(cholesky(cov), noise[:size])
    gaussian = system.sensor.gaussian_part
    sensor = gaussian.about(Gaussian(mean, cov), step.arriving)
    spread = (matmul(sensor.slope, cov) * sensor.slope).sum(1) + diagonal(sensor.cov)
    sample = gaussian.sample(state, step.arriving, noise[size:])
    return state, Predicted(sensor.at(mean), spread, sample)


def path_systems(
    model: Model, draws: np.ndarray, highest: np.ndarray, rng: np.random.Generator
) -> list[System]:
    """The systems that paths follow, from states of at most `highest`."""
    remainders = None
    acts = model.structure.projected or (model.dynamics.gp.amplitudes > 2 * SWITCHED_OFF).any()
    if model.structure.continuous and acts:
        # Independent noise for Σ would vanish on a fine grid, so each path gets a whole function.
        # Where the data were, they have already ruled out a lasting error of that size.
        usual = np.full(len(draws), model.unexplained)
        remainders = draw_remainders(model.structure, len(draws), rng)._replace(noise_share=usual)
    stabiliser = with_ceilings(stabilisers(model, draws), model, highest)
    return drawn_systems(model, draws, stabiliser, remainders)


def simulate(
    model: Model, draws: np.ndarray, origins: Gaussian, steps: Step, rng: np.random.Generator
) -> Predicted:
    """Stacked as (paths, steps). `origins` is (paths, runs): the state in each run's first row."""
    predicted = paths(model, draws, origins, steps, rng, lambda both: both[1])
    return Predicted(*with_other_noise(model.sensor, predicted, rng))


def paths(
    model: Model,
    draws: np.ndarray,
    origins: Gaussian,
    steps: Step,
    rng: np.random.Generator,
    wanted: Callable[[tuple[Array, Predicted]], Any],
) -> Any:
    """What is `wanted` of the states and the readings."""
    steps, places = refined(steps, model.longest_step)
    count, size, outputs = len(draws), model.structure.states, model.structure.outputs
    run_of_row = np.cumsum(steps.start) - 1

    def noise(rows: slice) -> np.ndarray:
        normal = opposite_pairs(rng, count, rows.stop - rows.start, size + outputs)
        starts = steps.start[rows]
        runs = run_of_row[rows][starts]
        offsets = square_roots(origins.cov[:, runs]) @ normal[:, starts, :size, None]
        normal[:, starts, :size] = origins.mean[:, runs] + offsets[..., 0]
        return normal

    blank = np.zeros(size), Predicted(*np.zeros((3, outputs)))
    systems = path_systems(model, draws, origins.mean.mean(0).max(0), rng)
    stretches = stream(_paths, systems, count, blank, steps, noise)
    return at_rows(((first, wanted(carries)) for first, carries in stretches), places)
