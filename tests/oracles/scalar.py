"""Brute force for a nonlinear model with one state, which is read directly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.stats import norm

from tests.oracles.linear import Answer
from tests.oracles.quadrature import gauss_hermite

_NODES, _WEIGHTS = gauss_hermite(np.zeros(1), np.eye(1), 40)


def kink(x, exp=np.exp):
    return 0.8 + (x + 0.2) * (1 - 5 / (1 + exp(-2 * x)))


def _expected_log_normal(square, variance):
    return -0.5 * (square / variance + np.log(2 * np.pi * variance))


class ScalarModel(NamedTuple):
    moments: Callable  # a vector of states to μ and Σ at each
    process_noise: float
    sensor_noise: float
    initial_mean: float
    initial_variance: float

    def simulate(self, rows, rng):
        states = [rng.normal(self.initial_mean, self.initial_variance**0.5, 1)]
        for _ in range(rows - 1):
            states.append(rng.normal(self.moments(states[-1])[0], self.process_noise**0.5))
        return rng.normal(np.concatenate(states), self.sensor_noise**0.5)

    def on_grid(self, readings, variational=False, reach=8.0, cells=801):
        """The filter's and the smoother's answers. Σ widens a move, or lowers its weight."""
        grid, width = np.linspace(-reach, reach, cells, retstep=True)
        centre, variance = self.moments(grid)
        spread = self.process_noise + (0.0 if variational else variance)
        move = norm.pdf(grid[:, None], centre, np.sqrt(spread)) * width
        if variational:
            move *= np.exp(-0.5 * variance / self.process_noise)
        fits = np.nan_to_num(norm.pdf(readings[:, None], grid, self.sensor_noise**0.5), nan=1.0)
        belief = norm.pdf(grid, self.initial_mean, self.initial_variance**0.5) * width
        forward, backward, log_likelihood = [], [np.ones(cells)], 0.0
        for fit in fits:
            log_likelihood += np.log(belief @ fit)
            forward.append(belief * fit / (belief @ fit))
            belief = move @ forward[-1]
        for fit in fits[:0:-1]:
            message = (backward[0] * fit) @ move
            backward.insert(0, message / message.max())

        def answer(masses):
            masses = masses / masses.sum(1, keepdims=True)
            mean = masses @ grid
            cov = masses @ grid**2 - mean**2
            return Answer(mean[:, None], cov[:, None, None], log_likelihood)

        return answer(np.array(forward)), answer(np.array(forward) * backward)

    def bound(self, readings, mean, variance, neighbours):
        """Equation 3 for the Gauss-Markov chain with these moments, by named term."""
        deviations = np.sqrt(variance[:-1]) * _NODES
        centre, uncertainty = self.moments((mean[:-1] + deviations).ravel())
        slope = neighbours / variance[:-1]
        own = variance[1:] - slope * neighbours
        errors = mean[1:] + slope * deviations - centre.reshape(deviations.shape)
        start = (mean[0] - self.initial_mean) ** 2 + variance[0]
        misses = (readings - mean) ** 2 + variance
        moves = _WEIGHTS @ errors**2 + own
        unknown = (_WEIGHTS @ uncertainty.reshape(deviations.shape)).sum()
        return {
            "readings": np.nansum(_expected_log_normal(misses, self.sensor_noise)),
            "initial": _expected_log_normal(start, self.initial_variance),
            "transitions": _expected_log_normal(moves, self.process_noise).sum(),
            "gp_variance": -0.5 * unknown / self.process_noise,
            "entropy": 0.5 * np.log(2 * np.pi * np.e * np.append(variance[0], own)).sum(),
        }

    def best_chain(self, readings, others=()):
        """Maximise the bound, averaged with that of `others`, with a general optimiser."""
        rows = len(readings)

        def moments(numbers):
            mean, log_variance, tilt = np.split(numbers, [rows, 2 * rows])
            variance = np.exp(log_variance)
            return mean, variance, np.tanh(tilt) * np.sqrt(variance[1:] * variance[:-1])

        def loss(numbers):
            terms = [model.bound(readings, *moments(numbers)) for model in (self, *others)]
            return -np.mean([sum(own.values()) for own in terms])

        start = np.concatenate([np.nan_to_num(readings), np.full(rows, -3.0), np.zeros(rows - 1)])
        found = minimize(loss, start, method="BFGS", options={"gtol": 1e-4})
        mean, variance, _ = moments(found.x)
        return Answer(mean[:, None], variance[:, None, None], -found.fun)

    def gp_evidence(self, readings, covariance, rng, paths=200_000):
        """log p(y) and its standard error, where f is a full GP about `moments`' mean.

        Each path draws its next state from the GP conditioned on its own earlier moves.
        """
        states = rng.normal(self.initial_mean, self.initial_variance**0.5, (paths, 1))
        normal = rng.standard_normal((paths, len(readings) - 1))
        for count in range(1, len(readings)):
            gram = covariance(states[:, :, None] - states[:, None])
            factor = np.linalg.cholesky(gram + self.process_noise * np.eye(count))
            moved = self.moments(states[:, -1])[0] + (factor[:, -1] * normal[:, :count]).sum(1)
            states = np.column_stack([states, moved])
        fits = norm.pdf(readings, states, self.sensor_noise**0.5).prod(1)
        return np.log(fits.mean()), fits.std() / fits.mean() / np.sqrt(paths)
