"""One round of training, as a pure function: `state, info = step(state, objective)`.

A round sets the posterior's covariance from the curvature, fixes the draws, and then takes a few
quasi-Newton steps on everything else. With the draws fixed the loss is exact, so a line search
keeps every step safe and convergence can be seen. A noisy objective takes plain natural-gradient
steps on fresh draws instead, and so does a rough one once the line search has done what it can.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpssm.gaussian.algebra import inverse_factor, square_factor
from gpssm.model.member import Stop
from gpssm.training.descent import Point, Preconditioner, noisy_descent, quasi_newton
from gpssm.training.objective import Estimate, Loss, Objective
from gpssm.training.stability import Modes

EVALUATIONS = 10  # per round
PATIENCE = 2  # rounds
AVERAGED = 4  # stochastic rounds
SMALLEST_STEP = 0.05  # of the tolerance, in what it promises; each new covariance changes more
# Times the damping of all else. Moving a point turns the whitened basis under the weights and
# their fixed draws, which the curvature does not see, and is what cuts most steps short.
POINT_DAMPING = 100.0
FORGETTING = 0.4  # the weight of the newest draw in the running curvature
SETTLED_GAIN = 1.5  # nats within a round, most of which a new covariance takes back
BLOCKED_DAMPING = 30.0  # above this, steps were being cut short by cliffs
ROUGH_TOLERANCE = 5.0  # times the usual, since a line search crawls along cliffs
NARROWING = (0.0, 1e2, 1e4, 1e6)  # added to the precision, until no draw overflows
NOISY_RATE, LAST_RATE = 0.5, 0.125


@dataclass(frozen=True)
class TrainState:
    now: Estimate
    best: Estimate
    fisher: np.ndarray  # a running average
    scale_curvature: np.ndarray  # of the entries that the Fisher information does not cover
    scale_move: np.ndarray  # their last
    stochastic: bool
    particles: int
    rounds: int = 0
    curve: tuple[float, ...] = ()
    recent: tuple[np.ndarray, ...] = ()  # the numbers after the last stochastic rounds
    since: int = 0  # the round from which convergence is judged
    damping: float = 1.0
    rate: float = NOISY_RATE
    stop: Stop | None = None


class Info(NamedTuple):
    value: float  # of the objective; −∞ where the round failed
    settled: bool = False  # whether its steps were not cut short, and still gained little


def init(objective: Objective) -> TrainState:
    term, start = objective.term, objective.start
    size = term.layout.predictive
    curvature = np.full(term.layout.size - size, 0.3 * term.batch.steps.observed.sum() + 4)
    moving = np.zeros((size, size)), curvature, 0 * curvature
    return TrainState(start, start, *moving, term.method.particles, term.particles)


def step(state: TrainState, objective: Objective) -> tuple[TrainState, Info]:
    state = replace(state, rounds=state.rounds + 1)
    try:
        with np.errstate(all="ignore"):  # whatever is not finite is refused
            state, info = _descended(state, objective)
    except np.linalg.LinAlgError:
        return replace(state, stop=Stop.SINGULAR), Info(-np.inf)
    if np.isfinite(info.value):
        state = _checked(_recorded(state, info.value), objective, info.settled)
    return state, info


def _descended(state: TrainState, whole: Objective) -> tuple[TrainState, Info]:
    rng, windows = np.random.default_rng([whole.seed, state.rounds]), whole.term.windows
    batch = windows.batch(rng) if windows else whole.term.batch
    objective = replace(whole, term=whole.term.on(batch, state.particles))
    fresh = rng if state.stochastic else None
    state, loss, point = _with_posterior(state, objective, fresh)
    if not point.finite:
        return replace(state, stop=Stop.NOT_FINITE), Info(-np.inf)
    solve, first, length = _preconditioner(state, objective), point, 0.0
    if state.stochastic:
        point = noisy_descent(loss, point, solve, EVALUATIONS, state.rate)
    else:
        point, length = quasi_newton(
            loss, point, solve, EVALUATIONS, SMALLEST_STEP * objective.tolerance
        )
        damping = np.clip(state.damping * (0.3 if length == 1 else 2 / length), 1e-2, 1e8)
        state = replace(state, damping=damping)
    settled = length == 1 and first.loss - point.loss < SETTLED_GAIN
    if windows:
        # Going only part of the way to each batch's optimum averages over the batches.
        move = (point.numbers - first.numbers) * state.rate / NOISY_RATE
        reference = replace(whole, term=whole.term.on(windows.reference, state.particles))
        loss = Loss(reference, state.now, fresh)
        if not (point := loss.point(first.numbers + move)).finite:
            return state, Info(-np.inf)
    return _moved(state, objective, point.numbers), Info(loss.value(point), settled)


def _with_posterior(
    state: TrainState, objective: Objective, fresh: np.random.Generator | None
) -> tuple[TrainState, Loss, Point]:
    """Measure the curvature and set the covariance.

    Curvature is averaged over draws. At the mean alone it misses the bent directions in which
    hidden states can be relabelled, and a straight step along those ruins the fit.
    """

    def measured(state: TrainState, offset: np.ndarray | float, weight: float) -> TrainState:
        objective.check()
        values = state.now.numbers[: len(objective.free)] + offset
        fisher, particles = objective.term.information(values, fresh)
        if not np.isfinite(fisher).all():
            return state
        fisher = state.fisher + weight * (fisher - state.fisher)
        return replace(state, fisher=fisher, particles=particles)

    if state.stochastic or not objective.draws:
        state = measured(state, 0.0, FORGETTING if state.stochastic and state.curve else 1.0)
    else:
        if not state.curve:
            state = _with_covariance(measured(state, 0.0, 1.0), objective)
        offsets = Loss(objective, state.now).offsets()
        for index in [len(state.curve) + 1] if state.curve else [0, 1]:
            state = measured(state, offsets[index % len(offsets)], FORGETTING)
    for added in NARROWING if objective.draws else [0.0]:
        state = _with_covariance(state, objective, added)
        loss = Loss(objective, state.now, fresh)
        if (point := loss.point(state.now.numbers)).finite:
            break
    return state, loss, point


def _with_covariance(state: TrainState, objective: Objective, added: float = 0.0) -> TrainState:
    numbers, old = state.now
    free, held = (np.flatnonzero(objective.free[: len(old)] == kind) for kind in (True, False))
    spread = np.zeros_like(old)
    spread[np.ix_(free, free)] = _inverse_root(state, objective, free, added)
    if len(held := held[old[held].any(1)]):  # a held part keeps the uncertainty that it had
        spread[np.ix_(held, held)] = square_factor(old[held])
    return replace(state, now=Estimate(numbers, spread))


def _inverse_root(
    state: TrainState, objective: Objective, chosen: np.ndarray, added: np.ndarray | float
) -> np.ndarray:
    """Of the curvature of the data, of the stability penalty and of the prior, in these entries."""
    term, numbers = objective.term, state.now.numbers
    modes = Modes.of(term.layout, numbers).precision(term.longest_run, len(state.fisher))
    diagonal = objective.prior.precision(numbers)[chosen] + added
    return inverse_factor((state.fisher + modes)[np.ix_(chosen, chosen)] + np.diag(diagonal))


def _preconditioner(state: TrainState, objective: Objective) -> Preconditioner:
    layout = objective.term.layout
    chosen = np.flatnonzero(objective.free[: layout.predictive])
    # Weights act linearly on f, so they can be trusted further than points and lengthscales.
    damping = np.where(chosen < layout.uncertain, 0.0, 10.0) + state.damping
    damping += POINT_DAMPING * state.damping * layout.mask("inducing")[chosen]
    factor = _inverse_root(state, objective, chosen, damping)
    scales = np.ones(len(state.now.numbers))
    scales[: layout.size] = objective.free
    scales[layout.predictive : layout.size] /= state.scale_curvature + 0.1 * state.damping

    def solve(gradient: np.ndarray) -> np.ndarray:
        move = scales * gradient
        move[chosen] = factor @ (factor.T @ gradient[chosen])
        return move

    return solve


def _moved(state: TrainState, objective: Objective, numbers: np.ndarray) -> TrainState:
    """A noise level that keeps moving one way gets longer steps; one that turns, shorter."""
    layout, readings = objective.term.layout, objective.term.batch.steps.observed.sum()
    move = (numbers - state.now.numbers)[layout.predictive : layout.size]
    curvature = state.scale_curvature * np.where(move * state.scale_move >= 0, 0.5, 2.0)
    now, curvature = Estimate(numbers, state.now.spread), np.clip(curvature, 4.0, 2 * readings + 4)
    return replace(state, now=now, scale_curvature=curvature, scale_move=move)


def _recorded(state: TrainState, value: float) -> TrainState:
    if state.stochastic:  # the best of a noisy curve is luck, so the last models are averaged
        recent = (*state.recent, state.now.numbers)[-AVERAGED:]
        state = replace(state, recent=recent, best=Estimate(np.mean(recent, 0), state.now.spread))
    elif value > max(state.curve, default=-np.inf):
        state = replace(state, best=state.now)
    return replace(state, curve=(*state.curve, value))


def _checked(state: TrainState, objective: Objective, settled: bool) -> TrainState:
    """Once rounds gain nothing: slow down, turn to fresh draws, or stop."""
    curve, rough = state.curve[state.since :], objective.term.method.rough
    noisy = state.stochastic or objective.term.windows
    patience = 1 if settled else PATIENCE
    tolerance = objective.tolerance * (ROUGH_TOLERANCE if rough else 1)
    if len(curve) <= patience or max(curve[-patience:]) - max(curve[:-patience]) >= tolerance:
        return state
    state = replace(state, since=len(state.curve))
    if noisy and state.rate > LAST_RATE:
        return replace(state, rate=state.rate / 2)
    if rough and not state.stochastic and state.damping > BLOCKED_DAMPING:
        # Near the optimum already, where a faster rate would only have to be made up for.
        return replace(state, stochastic=True, damping=1.0, now=state.best, rate=LAST_RATE)
    return replace(state, stop=Stop.CONVERGED)
