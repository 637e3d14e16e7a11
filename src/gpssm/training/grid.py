"""Whether the grid between readings is fine enough: each step against two of half its length."""

from typing import Any

import numpy as np

from gpssm.backend.compiling import Program, each, fused
from gpssm.gaussian.algebra import Array, sandwich
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.linearisers import extended
from gpssm.inference.packing import blocks, joined
from gpssm.inference.system import Step, Transition
from gpssm.model.dynamics import Dynamics
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.training.problem import LONGEST_BLOCK, Problem

MOVE_TOLERANCE = 0.005  # of a typical step's move
HIDDEN_BY_NOISE = 0.05  # of the standard deviation of its noise
NOISE_TOLERANCE = 0.2  # of that noise's variance


@Program
def _comparison(structure: Structure, dynamics: Dynamics, states: Array, steps: Step) -> Any:
    def compare(transition: Transition, state: Array, step: Step) -> Any:
        whole, noise = transition.moments(state, step)[0], transition.noise(step)
        step = step._replace(gap=step.gap / 2)
        middle = transition.moments(state, step)[0]
        step = step._replace(impulse=None if step.impulse is None else 0 * step.impulse)
        second = extended(transition, Gaussian(middle, None), step)
        variances = (sandwich(second.slope, second.cov) + second.cov).trace(), noise.trace()
        return (
            (second.at(middle) - whole) ** 2,
            MOVE_TOLERANCE**2 * (whole - state) ** 2
            + HIDDEN_BY_NOISE**2 * (noise * np.eye(len(noise))).sum(0),
            *variances,
        )

    def all_steps(transition: Transition, states: Array, steps: Step) -> Any:
        return each(lambda *row: compare(transition, *row), states, steps)

    return fused(all_steps)(dynamics.transition(structure), states, steps)


def grid_error(problem: Problem, model: Model) -> float:
    """The worse of the errors in the move and in the noise, as a multiple of its tolerance."""
    moves = problem.steps._replace(reading=None, observed=None)
    parts = blocks((np.roll(problem.filtered(model), 1, axis=0), moves), problem.block)
    brief = len(moves.start) <= LONGEST_BLOCK
    results = [_comparison(model.structure, model.dynamics, *part, brief=brief) for part in parts]
    errors, allowed, finer, noise = joined(results)
    move = np.sqrt(errors.sum(0) / allowed.sum(0)).max()
    return float(max(move, np.abs(finer - noise).sum() / noise.sum() / NOISE_TOLERANCE))
