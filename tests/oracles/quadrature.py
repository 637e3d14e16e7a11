"""Expectations under a Gaussian by a dense Gauss-Hermite grid."""

import itertools

import numpy as np
from scipy.special import roots_hermitenorm


def gauss_hermite(mean, cov, order=60):
    """Points, one a row, and their weights."""
    nodes, weights = roots_hermitenorm(order)
    index = np.array(list(itertools.product(range(order), repeat=len(mean))))
    points = mean + nodes[index] @ np.linalg.cholesky(cov).T
    return points, (weights / weights.sum())[index].prod(1)


def regression(moments, mean, cov, order=60):
    """μ̄, A, Ω and S, where `moments` maps rows of points to rows of means and of variances."""
    points, weights = gauss_hermite(mean, cov, order)
    values, variances = moments(points)
    average = weights @ values
    weighted = (values - average).T * weights
    slope = np.linalg.solve(cov, (weighted @ (points - mean)).T).T
    residual = weighted @ (values - average) - slope @ cov @ slope.T
    return average, slope, residual, np.diag(weights @ variances)
