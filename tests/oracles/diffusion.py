"""The exact solution of dx = (A x + b) dt + dβ."""

import numpy as np
import scipy.linalg


def exact_step(slope, drive, diffusion, gap):
    """The matrix, the offset and the noise of the move over `gap`, by Van Loan's method."""
    size = len(slope)
    affine = scipy.linalg.expm(gap * np.block([[slope, drive[:, None]], [np.zeros((1, size + 1))]]))
    both = scipy.linalg.expm(gap * np.block([[-slope, diffusion], [0 * slope, slope.T]]))
    move = affine[:size, :size]
    return move, affine[:size, size], move @ both[:size, size:]


def exact_filter(slope, drives, diffusion, gaps, readings, sensor_noise, mean, cov):
    """Means, covariances and the log likelihood, where the first state is read."""
    means, covs, total = [], [], 0.0
    for row, reading in enumerate(readings):
        if row:
            move, offset, noise = exact_step(slope, drives[row - 1], diffusion, gaps[row - 1])
            mean, cov = move @ mean + offset, move @ cov @ move.T + noise
        if not np.isnan(reading):
            variance, error = cov[0, 0] + sensor_noise, reading - mean[0]
            total -= 0.5 * (error**2 / variance + np.log(2 * np.pi * variance))
            mean, cov = mean + cov[0] * error / variance, cov - np.outer(cov[0], cov[0]) / variance
        means.append(mean)
        covs.append(cov)
    return np.array(means), np.array(covs), total
