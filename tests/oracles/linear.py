"""A linear-Gaussian model as one dense Gaussian over all states and readings of a run."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal


class Answer(NamedTuple):
    mean: np.ndarray
    cov: np.ndarray
    log_likelihood: float


class LinearModel(NamedTuple):
    slope: np.ndarray
    drive: np.ndarray
    offset: np.ndarray
    process_noise: np.ndarray
    sensor: np.ndarray
    sensor_offset: np.ndarray
    sensor_noise: np.ndarray
    initial_mean: np.ndarray
    initial_cov: np.ndarray

    def prior(self, inputs):
        """Mean and covariance of all states, from x = shift x + independent terms."""
        rows, states = len(inputs), len(self.slope)
        spread = np.linalg.inv(np.eye(rows * states) - np.kron(np.eye(rows, k=-1), self.slope))
        pushes = np.append(self.initial_mean, inputs[:-1] @ self.drive.T + self.offset)
        noise = block_diag(self.initial_cov, *[self.process_noise] * (rows - 1))
        return spread @ pushes, spread @ noise @ spread.T

    def readings(self, inputs):
        """Mean and covariance of all readings, and their covariance with the states."""
        mean, cov = self.prior(inputs)
        each_row = np.eye(len(inputs))
        sensor = np.kron(each_row, self.sensor)
        return (
            sensor @ mean + np.tile(self.sensor_offset, len(inputs)),
            sensor @ cov @ sensor.T + np.kron(each_row, self.sensor_noise),
            sensor @ cov,
        )

    def posterior(self, outputs, inputs):
        """The covariance is indexed (row, state, row, state)."""
        mean, cov = self.prior(inputs)
        seen = ~np.isnan(outputs.ravel())
        log_likelihood = 0.0
        if seen.any():
            expected, spread, cross = self.readings(inputs)
            error, spread = (outputs.ravel() - expected)[seen], spread[np.ix_(seen, seen)]
            gain = np.linalg.solve(spread, cross[seen]).T
            mean, cov = mean + gain @ error, cov - gain @ cross[seen]
            log_likelihood = multivariate_normal(cov=spread).logpdf(error)
        shape = len(outputs), len(self.slope)
        return Answer(mean.reshape(shape), cov.reshape(shape * 2), log_likelihood)

    def log_likelihood(self, runs):
        return sum(self.posterior(*run).log_likelihood for run in runs)

    def smoothed(self, runs):
        wholes = [self.posterior(*run) for run in runs]
        return Answer(
            np.concatenate([whole.mean for whole in wholes]),
            np.concatenate([np.einsum("titj->tij", whole.cov) for whole in wholes]),
            self.log_likelihood(runs),
        )

    def filtered(self, runs):
        parts = [self.posterior(y[: t + 1], u[: t + 1]) for y, u in runs for t in range(len(y))]
        return Answer(
            np.array([part.mean[-1] for part in parts]),
            np.array([part.cov[-1, :, -1] for part in parts]),
            self.log_likelihood(runs),
        )

    def simulate(self, inputs, rng):
        mean, cov, _ = self.readings(inputs)
        return rng.multivariate_normal(mean, cov, method="cholesky").reshape(len(inputs), -1)


def random_covariance(size, rng):
    factor = rng.standard_normal((size, size))
    return factor @ factor.T / size + 0.2 * np.eye(size)
