"""Series whose noise grows with their level, and that reach zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpssm
from gpssm.gaussian.distributions import Gaussian
from gpssm.model.scale import Scale


@pytest.fixture(scope="module")
def cycle():
    rng, w = np.random.default_rng(0), np.zeros(400)
    for row in range(2, len(w)):
        w[row] = 1.4 * w[row - 1] - 0.7 * w[row - 2] + 0.3 * rng.standard_normal()
    data = gpssm.Data.from_arrays(np.maximum(10 * np.sinh(w + 1.8), 0))
    assert data.y.min() == 0
    return gpssm.fit(data[:300]), data


def test_the_band_is_narrow_at_low_levels_and_wide_at_high_ones(cycle):
    fit, data = cycle
    ahead = [fit.forecast(data[:row], steps=1) for row in range(300, 400)]
    mean, lower, upper = np.array([(one.mean, *one.interval()) for one in ahead])[..., 0, 0].T
    inside, high = (lower < data.y[300:, 0]) & (data.y[300:, 0] < upper), mean > np.median(mean)
    assert inside[high].mean() > 0.88 and inside[~high].mean() > 0.88
    assert (upper - lower)[high].mean() > 1.8 * (upper - lower)[~high].mean()


def test_the_first_state_is_still_the_output(cycle):
    fit, data = cycle
    states = fit.smooth(data).mean
    assert np.median(np.abs(states[:, 0] - data.y[:, 0])) < 0.03 * data.y.std()
    point = states[np.argmin(data.y)] * (np.arange(fit.states) > 0)
    line = fit.linearise(point)
    assert_allclose(line.C[0], np.eye(fit.states)[0], atol=1e-6)
    assert_allclose(line.value, fit.transition(point[None]).mean[0], atol=0.01 * data.y.std())


def test_the_moments_of_soft_logarithms_are_those_of_quadrature():
    scale = Scale(np.ones(3), np.full(3, 0.8), np.array([True, True, False]), np.array([4.0, 0, 0]))
    factor = np.array([[0.6, 0, 0], [0.4, 0.3, 0], [-0.5, 0.2, 0.7]])
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    grid = np.stack(np.meshgrid(*[nodes] * 3), -1).reshape(-1, 3)
    weights = np.einsum("i,j,k->ijk", *[weights / weights.sum()] * 3).ravel()
    values = scale.restored(-0.5 + grid @ factor.T)
    found = scale.restored_gaussian(Gaussian(np.full(3, -0.5), factor @ factor.T))
    assert_allclose(found.mean, weights @ values, rtol=1e-9)
    assert_allclose(found.cov, np.cov(values.T, aweights=weights, bias=True), rtol=1e-9)
