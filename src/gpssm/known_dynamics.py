"""`StateSpace`: the filters and smoothers, for users who already know f."""

from typing import Any, NamedTuple

import numpy as np

from gpssm.backend.compiling import Program, fused
from gpssm.data import Data
from gpssm.data.columns import default_names
from gpssm.errors import DataError, FitError
from gpssm.gaussian.algebra import Array, symmetrise
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.filtering import run_filter
from gpssm.inference.linearisers import LINEARISERS, moment_matched
from gpssm.inference.packing import pack, steps_of
from gpssm.inference.particles import (
    Randomness,
    draw_randomness,
    run_particle_filter,
    run_particle_smoother,
)
from gpssm.inference.smoothing import run_smoother
from gpssm.inference.system import Step, System
from gpssm.model.known_transition import Dynamics, KnownTransition
from gpssm.model.sensor import Sensor
from gpssm.model.user_functions import Frozen, traced_shape
from gpssm.prediction.states import States
from gpssm.preparation.options import numbers, one_of, spread_over, whole_number
from gpssm.variational.bound import bound_terms, link_terms
from gpssm.variational.methods import PASSES
from gpssm.variational.optimal import optimal_chain

FILTER_METHODS = (*LINEARISERS, "particle")
SMOOTHER_METHODS = (*FILTER_METHODS, "optimal")
PARTICLES = 1024


class StateSpace:
    """x[t+1] = f(x[t], u[t]) + N(0, Q) and y[t] = C x[t] + N(0, R), with everything known.

    Each row of the data is one step, whatever its time. A covariance is one variance, a vector
    of variances, or a matrix. Variables that f refers to are read at each call.

    Args:
        f: a function of two vectors, written with `jax.numpy`. Without inputs, u is empty.
        process_noise: Q.
        observation_noise: R.
        initial_state: the mean and covariance of the state in the first row of each run.
        observation_matrix: C, as (outputs, states). By default the outputs are the first states.
    """

    def __init__(
        self,
        f: Dynamics,
        *,
        process_noise: Any,
        observation_noise: Any,
        initial_state: tuple[Any, Any],
        observation_matrix: Any = None,
    ) -> None:
        if not callable(f):
            raise DataError(f"f must be a function f(x, u) that gives the next state, not {f!r}.")
        self._initial = _initial_state(initial_state)
        states = len(self._initial.mean)
        self._f, self._process_noise = f, _covariance("process_noise", process_noise, states)
        self._observation_noise = numbers("observation_noise", observation_noise)
        self._observation_matrix = None
        if observation_matrix is not None:
            self._observation_matrix = _observation_matrix(observation_matrix, states)
        # A program of its own, so that compiled copies of f do not outlive this object.
        self._program = Program(_estimate)

    def filter(
        self, data: Data, method: str = "slf", *, particles: int = PARTICLES, seed: int = 0
    ) -> States:
        """The state in each row, given the readings up to and including that row.

        Args:
            method: "ekf" linearises f at the mean and "slf" by regression on sigma points.
                "adf" adds what that line leaves unexplained to the noise, and "adf-table" does
                so without keeping the slope. "particle" assumes no Gaussian shape.
            particles: how many the particle filter uses, rounded up to an even number.
            seed: of the particle filter.
        """
        if isinstance(method, str) and method == "optimal":
            raise DataError('"optimal" is a smoother. Call smooth, or filter with method="slf".')
        one_of("method", method, FILTER_METHODS)
        return self._run(data, _Request(method, passes=0), particles, seed)

    def smooth(
        self,
        data: Data,
        method: str = "slf",
        passes: int = PASSES,
        *,
        particles: int = PARTICLES,
        seed: int = 0,
    ) -> States:
        """The state in each row, given all the readings of its run.

        The log likelihood is that of the method's filter; for "optimal" it is the lower bound.

        Args:
            method: one of `filter`'s, or "optimal" for the Gaussian that maximises the bound.
                "adf-table" has no slope to smooth with, and returns its filter's states.
            passes: 1 is the textbook smoother. With more, the first matches moments and each
                later one linearises f about the smoothed states. "particle" takes only one.
        """
        one_of("method", method, SMOOTHER_METHODS)
        return self._run(data, _Request(method, whole_number("passes", passes, 1)), particles, seed)

    def _run(self, data: Data, request: _Request, particles: int, seed: int) -> States:
        system = self._system(data)
        states = len(self._initial.mean)
        steps = pack([steps_of(run.outputs, run.inputs) for run in data.runs])
        randomness = None
        if request.method == "particle":
            count = whole_number("particles", particles, 2)
            rng = np.random.default_rng(whole_number("seed", seed, 0))
            randomness = draw_randomness(rng, len(steps.start), count + count % 2, states)
        padded, log_likelihood = self._program(request, system, steps, randomness)
        mean, cov = (np.array(stack[: len(data)]) for stack in padded)
        if not all(np.isfinite(part).all() for part in (mean, cov, log_likelihood)):
            raise FitError(
                f"Method {request.method!r} gave numbers that are not finite. Check that f is "
                "finite and smooth wherever the state may lie, several standard deviations out; "
                "or try a narrower initial_state, a larger process_noise or another method."
            )
        names = default_names("x", states)
        return States(mean, cov, data, names, float(log_likelihood))

    def _system(self, data: Data) -> System:
        if not isinstance(data, Data):
            raise DataError(
                f"data must be a Data, not {type(data).__name__}. Use Data.from_arrays(y, u)."
            )
        states, outputs = len(self._initial.mean), len(data.columns.outputs)
        if not outputs:
            raise DataError("The data have no outputs. Give readings, with NaN for missing ones.")
        inputs = len(data.columns.inputs)
        shape = traced_shape("f", self._f, x=states, u=inputs)
        if (shape or (1,)) != (states,):
            raise DataError(
                f"f returns shape {shape}, but initial_state's mean has {states} value(s). "
                "Give both one value per state."
            )
        noise = _covariance("observation_noise", self._observation_noise, outputs, "output")
        sensor = Sensor(self._sensor_slope(outputs), np.zeros(outputs), noise)
        f = Frozen(self._f, np.ones(states), np.ones(inputs))
        return System(KnownTransition(f, self._process_noise), sensor, self._initial)

    def _sensor_slope(self, outputs: int) -> np.ndarray:
        states, matrix = len(self._initial.mean), self._observation_matrix
        if matrix is None and outputs <= states:
            return np.eye(outputs, states)
        if matrix is None or len(matrix) != outputs:
            raise DataError(
                f"The data have {outputs} output(s) and the model {states} state(s). "
                f"Give an observation_matrix of shape ({outputs}, {states})."
            )
        return matrix


class _Request(NamedTuple):
    method: str
    passes: int  # none for a filter


def _estimate(request: _Request, system: System, steps: Step, randomness: Any) -> Any:
    if request.method == "particle":
        return fused(lambda *given: _by_particles(request, *given))(system, steps, randomness)
    return fused(lambda *given: _by_linearising(request, *given))(system, steps)


def _by_particles(
    request: _Request, system: System, steps: Step, randomness: Randomness
) -> tuple[Gaussian, Array]:
    generations = run_particle_filter(system, steps, randomness, variational=False)
    state = generations.state
    if request.passes:
        state = run_particle_smoother(system, steps, randomness, generations).state
    return state, generations.log_likelihood.sum()


def _by_linearising(request: _Request, system: System, steps: Step) -> tuple[Gaussian, Array]:
    method, passes = request
    lineariser = LINEARISERS["slf" if method == "optimal" else method]
    filtered = run_filter(system, lineariser, steps)
    if not passes:
        return filtered.state, filtered.log_likelihood.sum()
    # These filters are overconfident, and later passes cannot recover a state that they lose.
    careful = passes > 1 and method in ("ekf", "slf", "optimal")
    chain = run_smoother(system, lineariser, steps, passes, moment_matched if careful else None)
    if method != "optimal":
        return chain.after, filtered.log_likelihood.sum()
    chain = optimal_chain(lambda *link: sum(link_terms(system, *link)), chain, steps)
    return chain.after, sum(bound_terms(system, chain, steps))


def _initial_state(given: Any) -> Gaussian:
    try:
        mean, cov = given
    except TypeError, ValueError:
        raise DataError("initial_state is a pair (mean, covariance), as in ([0, 0], 1).") from None
    mean = np.atleast_1d(numbers("initial_state's mean", mean))
    if mean.ndim > 1 or not mean.size:
        raise DataError(f"initial_state's mean needs one value per state, not shape {mean.shape}.")
    return Gaussian(mean, _covariance("initial_state's covariance", cov, len(mean)))


def _observation_matrix(given: Any, states: int) -> np.ndarray:
    matrix = np.atleast_2d(numbers("observation_matrix", given))
    if matrix.shape[1:] != (states,):
        raise DataError(
            f"observation_matrix needs a row per output and a column per state ({states}), "
            f"not shape {matrix.shape}."
        )
    return matrix


def _covariance(name: str, given: Any, size: int, what: str = "state") -> np.ndarray:
    matrix = numbers(name, given)
    if matrix.ndim < 2:
        return np.diag(spread_over(name, numbers(name, given, positive=True), size, what))
    if matrix.shape != (size, size):
        raise DataError(f"{name} needs a row and a column per {what} ({size}), not {matrix.shape}.")
    # Judged as a correlation, so that the units of the coordinates do not matter.
    scales = np.sqrt(numbers(f"The diagonal of {name}", np.diag(matrix).tolist(), positive=True))
    correlation = matrix / np.outer(scales, scales)
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):
        raise DataError(f"{name} must be symmetric. Give the covariance, not a factor of it.")
    if np.linalg.eigvalsh(symmetrise(correlation))[0] < 1e-12:
        raise DataError(
            f"{name} must be positive definite. If it is singular, add a little to its diagonal."
        )
    return symmetrise(matrix)
