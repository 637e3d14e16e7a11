import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpssm.backend.compiling import Program
from gpssm.gaussian.algebra import (
    GRAM_JITTER,
    cholesky,
    cosine,
    inverse_factor,
    invert,
    whitener,
)
from tests.oracles.comparing import central_differences
from tests.oracles.linear import random_covariance

run = Program(lambda function, *arguments: function(*arguments))


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("seed", range(3))
def test_factorisations_match_lapack_in_any_units(size, seed):
    rng = np.random.default_rng(seed)
    unit, scales = random_covariance(size, rng), 10.0 ** rng.uniform(-8, 8, size)
    both = np.outer(scales, scales)
    inverse, log_determinant = run(invert, unit * both)
    assert_allclose(inverse * both, np.linalg.inv(unit), atol=1e-11)
    assert_allclose(log_determinant, np.linalg.slogdet(unit)[1] + 2 * np.log(scales).sum())
    factor = run(cholesky, unit * both) / scales[:, None]
    assert_allclose(factor, np.linalg.cholesky(unit), atol=1e-11)


def test_the_cosine_and_its_slope_match_the_library_over_many_turns():
    angles = np.append(np.linspace(-60, 60, 1001), np.pi * np.arange(-3, 4))
    values, slopes = run(jax.vmap(jax.value_and_grad(cosine)), angles)
    assert_allclose(values, np.cos(angles), atol=1e-13)
    assert_allclose(slopes, -np.sin(angles), atol=1e-11)


def test_an_indefinite_matrix_has_no_log_determinant():
    assert np.isnan(run(invert, np.array([[1.0, 2.0], [2.0, 1.0]]))[1])
    assert np.isnan(run(invert, -np.eye(2))[1])  # although its determinant is positive


@pytest.mark.parametrize("matrix", [np.zeros((2, 2)), np.ones((2, 2)), np.diag([0.0, 3.0])])
def test_a_singular_covariance_has_a_factor(matrix):
    factor = run(cholesky, matrix)
    assert_allclose(factor @ factor.T, matrix, atol=1e-12)


def test_the_derivative_of_invert_matches_finite_differences():
    def both(flat, invert):
        factor = flat.reshape(3, 3)
        inverse, log_determinant = invert(factor @ factor.T + np.eye(3))
        return inverse + log_determinant

    def by_lapack(matrix):
        return np.linalg.inv(matrix), np.linalg.slogdet(matrix)[1]

    point = np.random.default_rng(0).standard_normal(9)
    exact = central_differences(lambda flat: both(flat, by_lapack), point)
    assert_allclose(run(jax.jacrev(lambda flat: both(flat, invert)), point), exact, atol=1e-8)


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_the_jitter_is_relative(scale):
    whiten = run(whitener, scale * np.ones((3, 3)))
    jittered = scale * (np.ones((3, 3)) + GRAM_JITTER * np.eye(3))
    assert_allclose(whiten @ jittered @ whiten.T, np.eye(3), atol=1e-8)


def test_inverse_factor_is_a_triangular_root_of_the_inverse():
    precision = random_covariance(6, np.random.default_rng(0))
    factor = inverse_factor(precision)
    assert_allclose(factor @ factor.T, np.linalg.inv(precision), atol=1e-10)
    assert not np.tril(factor, -1).any()
