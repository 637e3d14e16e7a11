"""After training on windows: one Newton step, and the posterior, on all of a long record."""

from dataclasses import replace

import numpy as np

from gpssm.gaussian.algebra import inverse_factor, square_factor
from gpssm.model.member import Member
from gpssm.training.problem import Problem
from gpssm.training.windows import Batch
from gpssm.variational.methods import METHODS


def pooled(problem: Problem, member: Member) -> Member:
    """Only what is under the posterior moves. A batch tells the point estimates well enough."""
    objective = problem.objective(member, member.method)
    numbers, old = objective.start
    free = np.flatnonzero(objective.free[: len(old)])
    if not problem.windows or METHODS[member.method].particles or not len(free):
        return member
    term, still = replace(objective.term, batch=Batch(problem.all_steps)), 0 * numbers[None]
    block = np.ix_(free, free)
    unseen = 1 - problem.steps.observed.sum() / problem.all_steps.observed.sum()
    value, gradient = term(numbers, still)
    gradient -= objective.prior.precision(numbers) * numbers
    # The old precision also holds what training found that Gauss-Newton cannot see.
    whitened = old[block].T @ term.information(numbers)[0][block] @ old[block]
    if not np.isfinite(whitened).all():
        return member
    factor = old[block] @ inverse_factor(np.eye(len(free)) + unseen * whitened)
    numbers, spread = numbers.copy(), old.copy()
    numbers[free] += factor @ factor.T @ gradient[free]
    if not term(numbers, still)[0] > value:
        return member
    spread[block] = square_factor(factor)
    model = term.layout.with_spread(term.layout.unravel(numbers, term.model), spread)
    return replace(member, model=model)
