"""Every factorisation and jitter, and small-matrix algebra that XLA can fuse.

Products are written as broadcast sums and factorisations are unrolled: at a few states, a call
into BLAS or LAPACK costs far more than the arithmetic.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from numpy.polynomial import Chebyshev, Polynomial

Array = Any  # NumPy outside a compiled program, JAX inside one

GRAM_JITTER = 1e-6
PIVOT_FLOOR = 1e-14
LARGEST_UNROLLED = 8  # compiling takes much longer with each further column
# cos 2πt as a polynomial in t², for |t| ≤ ½. It is exact to rounding.
_COSINE = Chebyshev.interpolate(lambda square: np.cos(2 * np.pi * np.sqrt(square)), 10, (0, 0.25))
_COSINE_POWERS = _COSINE.convert(kind=Polynomial).coef[::-1].tolist()


def matmul(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[None]).sum(1)


def matvec(matrix: Array, vector: Array) -> Array:
    return (matrix * vector).sum(-1)


def outer(left: Array, right: Array) -> Array:
    return left[:, None] * right[None]


def diagonal_matrix(vector: Array) -> Array:
    return np.eye(len(vector)) * vector


def symmetrise(matrix: Array) -> Array:
    return 0.5 * (matrix + matrix.T)


def sandwich(bread: Array, filling: Array) -> Array:
    """B F Bᵀ."""
    return matmul(matmul(bread, filling), bread.T)


def cosine(angle: Array) -> Array:
    """XLA calls the C library for each cosine, where a polynomial takes several at once."""
    turns = angle / (2 * np.pi)
    square = (turns - jnp.round(turns)) ** 2
    return reduce(lambda total, power: total * square + power, _COSINE_POWERS)


def _by_column(step: Callable[[Array, Array], tuple[Array, Array]], matrix: Array) -> Any:
    """The matrix after `step(matrix, index)` at each index, and what each step gave beside it."""
    if len(matrix) > LARGEST_UNROLLED:
        return jax.lax.scan(step, matrix, np.arange(len(matrix)))
    results = []
    for index in range(len(matrix)):
        matrix, result = step(matrix, index)
        results.append(result)
    return matrix, results


def _entry(array: Array, index: Array) -> Array:
    if isinstance(index, int):
        return array[index]
    return jax.lax.dynamic_index_in_dim(array, index, keepdims=False)


@jax.custom_jvp
def invert(matrix: Array) -> tuple[Array, Array]:
    """Inverse and log determinant of a positive definite matrix. NaN in the latter if it is not."""

    def sweep(matrix: Array, index: Array) -> tuple[Array, Array]:
        here, row = np.arange(len(matrix)) == index, _entry(matrix, index)
        pivot, row = _entry(row, index), jnp.where(here, -1.0, row)
        kept = jnp.where(here[:, None] | here[None], 0.0, matrix)
        return kept - outer(row, row / pivot), jnp.log(pivot)

    swept, logs = _by_column(sweep, matrix)  # the symmetric sweep ends at minus the inverse
    return -swept, sum(logs, jnp.zeros((), matrix.dtype)) if isinstance(logs, list) else logs.sum()


@invert.defjvp
def _invert_tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse, log_determinant = invert(*primals)
    (change,) = tangents
    return (inverse, log_determinant), (-sandwich(inverse, change), (inverse * change).sum())


def cholesky(matrix: Array) -> Array:
    """Lower factor of a small covariance, which rounding may have left singular."""
    size = len(matrix)
    floor = PIVOT_FLOOR * (matrix * np.eye(size)).sum(0) + np.finfo(np.float32).tiny

    def eliminate(matrix: Array, index: Array) -> tuple[Array, Array]:
        row = _entry(matrix, index)
        pivot = jnp.maximum(_entry(row, index), _entry(floor, index))
        column = jnp.where(np.arange(size) >= index, row, 0.0) / jnp.sqrt(pivot)
        return matrix - outer(column, column), column

    return jnp.asarray(_by_column(eliminate, matrix)[1]).T


def whitener(gram: Array) -> Array:
    """L⁻¹, where L Lᵀ is a kernel matrix plus jitter."""
    if not len(gram):
        return gram
    identity = np.eye(len(gram))
    return _inverse_cholesky(gram + GRAM_JITTER * (gram * identity).sum(0).mean() * identity)


@jax.custom_jvp
def _inverse_cholesky(matrix: Array) -> Array:
    """By elimination on [matrix | I].

    JAX's batched LAPACK calls wait on the thread pool that they run in, so two programs that
    make them at the same time can deadlock.
    """
    size = len(matrix)

    def eliminate(index: Array, table: Array) -> Array:
        row = jax.lax.dynamic_index_in_dim(table, index, keepdims=False)
        row /= jnp.sqrt(jax.lax.dynamic_index_in_dim(row, index))
        place = np.arange(size)[:, None]
        below = jnp.where(place > index, table - outer(row[:size], row), table)
        return jnp.where(place == index, row, below)

    return jax.lax.fori_loop(0, size, eliminate, jnp.hstack([matrix, np.eye(size)]))[:, size:]


@_inverse_cholesky.defjvp
def _inverse_cholesky_tangent(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = _inverse_cholesky(*primals)
    lower = np.tri(len(inverse)) - 0.5 * np.eye(len(inverse))
    return inverse, -(lower * (inverse @ tangents[0] @ inverse.T)) @ inverse


def inverse_factor(precision: np.ndarray) -> np.ndarray:
    """Triangular F with F Fᵀ = precision⁻¹, for the trainer's large NumPy matrices."""
    if not len(precision):
        return precision
    nudged = precision + np.diag(np.diag(precision)) * PIVOT_FLOOR * len(precision)
    factor = scipy.linalg.cholesky(nudged, lower=True, check_finite=False)
    return scipy.linalg.lapack.dtrtri(factor, lower=True)[0].T


def square_factor(wide: np.ndarray) -> np.ndarray:
    """Upper triangular F with F Fᵀ = wide wideᵀ, and no negative pivot."""
    wide = np.pad(wide, ((0, 0), (max(len(wide) - wide.shape[1], 0), 0)))
    factor = scipy.linalg.rq(wide, mode="economic")[0]
    return factor * np.where(np.diag(factor) < 0, -1.0, 1.0)


def square_roots(covs: np.ndarray) -> np.ndarray:
    """Lower factors of a NumPy stack of covariances. A stack with a singular one gets others."""
    try:
        return np.linalg.cholesky(covs)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(np.nan_to_num(covs))
        return vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :]
