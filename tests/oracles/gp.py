"""Kernels and the sparse GP, straight from their definitions."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

JITTER = 1e-6


def squared_exponential(left, right):
    return np.exp(-0.5 * cdist(left, right, "sqeuclidean"))


def linear(left, right):
    return 1 + left @ right.T


def cauchy(left, right):
    return 1 / (1 + cdist(left, right, "sqeuclidean"))


def matern(left, right, smoothness=2.5):
    """The general form, with a Bessel function."""
    distance = np.sqrt(2 * smoothness) * np.maximum(cdist(left, right), 1e-20)
    scale = 2 ** (1 - smoothness) / gamma(smoothness)
    return scale * distance**smoothness * kv(smoothness, distance)


def diagonal(kernel, points):
    blocks = np.array_split(points, len(points) // 16 + 1)
    return np.concatenate([np.diag(kernel(block, block)) for block in blocks])


def sparse_moments(blocks, states, input=(), kernel=squared_exponential):
    """μ and the diagonal of Σ at each row of `states`, for a model's named blocks."""
    points = np.column_stack([states, np.tile(input, (len(states), 1))])
    lengthscales = np.exp(blocks["log_lengthscale"])
    scaled, inducing = points / lengthscales, blocks["inducing"] / lengthscales
    gram = kernel(inducing, inducing)
    gram += JITTER * np.diag(gram).mean() * np.eye(len(gram))
    outputs = np.linalg.cholesky(gram) @ blocks["weights"].T
    cross = kernel(inducing, scaled)
    solved = np.linalg.solve(gram, cross)
    line = states + points @ blocks["linear"][:, :-1].T + blocks["linear"][:, -1]
    share = diagonal(kernel, scaled) - (cross * solved).sum(0)
    return line + solved.T @ outputs, np.outer(share, np.exp(2 * blocks["log_amplitude"]))
