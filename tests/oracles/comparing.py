"""Finite differences, and comparisons with an oracle's answer."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_less


def central_differences(function, point, step=1e-5):
    """The derivative by each coordinate, on the last axis."""
    moves = step * np.eye(len(point))
    changes = [np.subtract(function(point + move), function(point - move)) for move in moves]
    return np.stack(changes, axis=-1) / (2 * step)


def assert_same_states(found, exact, tolerance=1e-9):
    """Rows of `found` beyond those of `exact` are padding."""
    rows = len(exact.mean)
    assert_allclose(found.mean[:rows], exact.mean, rtol=0, atol=tolerance, equal_nan=False)
    assert_allclose(found.cov[:rows], exact.cov, rtol=0, atol=tolerance, equal_nan=False)


def assert_unbiased(repeats, exact, precision):
    """Within 5.5 standard errors, which must be below `precision` for that to mean much."""
    error = np.std(repeats, axis=0, ddof=1) / np.sqrt(len(repeats))
    assert_array_less(error, precision)
    assert_array_less(np.abs(np.mean(repeats, axis=0) - exact), 5.5 * error + 1e-7)


def assert_unbiased_states(repeats, exact, precision=0.1):
    """`precision` is relative to the exact spread.

    Second moments are compared, as a sample's covariance is biased low.
    """
    rows, std = len(exact.mean), np.sqrt(np.einsum("tii->ti", exact.cov))

    def second_moment(states):
        apart = states.mean[:rows] - exact.mean
        return states.cov[:rows] + apart[:, :, None] * apart[:, None]

    assert_unbiased([states.mean[:rows] for states in repeats], exact.mean, precision * std)
    scale = std[:, :, None] * std[:, None]
    assert_unbiased([second_moment(states) for states in repeats], exact.cov, precision * scale)


def assert_unbiased_evidence(log_estimates, exact, precision=0.05):
    """A particle filter's estimate is unbiased before its logarithm is taken."""
    assert_unbiased(np.exp(np.subtract(log_estimates, exact)), 1.0, precision)
