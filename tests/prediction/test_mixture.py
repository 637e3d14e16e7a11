import numpy as np
import pytest
import scoringrules
from scipy import integrate, stats
from scipy.signal import lfilter

from gpssm.prediction.mixture import Mixture
from gpssm.prediction.scores import correlation_span


def mixture_of(seed, paths=400, variance=0.3):
    rng = np.random.default_rng(seed)
    means = rng.gamma(2.0, 1.0, (paths, 1, 1))
    return means, Mixture.of(means, np.full_like(means, variance), means)


@pytest.mark.parametrize("seed", range(3))
def test_summaries_agree_with_quadrature_of_the_density(seed):
    means, mixture = mixture_of(seed)
    grid = np.linspace(-6, 20, 4001)
    density = np.exp(mixture.log_density(grid[:, None]))[:, 0]
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    assert cdf[-1] == pytest.approx(1, abs=1e-6)
    assert mixture.mean.item() == pytest.approx(means.mean())
    assert mixture.std.item() ** 2 == pytest.approx(means.var() + 0.3)
    assert mixture.quantile(0.9).item() == pytest.approx(np.interp(0.9, cdf, grid), abs=1e-3)
    crps = integrate.trapezoid((cdf - (grid >= 4.0)) ** 2, grid)
    assert mixture.crps(np.array([[4.0]])).item() == pytest.approx(crps, abs=0.04)


@pytest.mark.parametrize("value", [-5.0, 0.0, 4.0])
def test_crps_of_well_separated_members_agrees_with_scoringrules(value):
    centres = np.repeat([-5.0, 4.0, 12.0], [48, 32, 16]) + np.sin(np.arange(96))
    mixture = Mixture(centres[:, None, None], np.full((96, 1, 1), 0.3), None)
    expected = scoringrules.crps_mixnorm(value, centres, np.full(96, 0.3))
    assert mixture.crps(np.array([[value]])).item() == pytest.approx(expected, rel=0.02)


def test_paths_far_apart_beside_the_noise_still_give_a_smooth_density():
    _, mixture = mixture_of(0, variance=1e-12)
    grid = np.linspace(1.0, 4.0, 50)
    assert (
        np.abs(mixture.log_density(grid[:, None])[:, 0] - stats.gamma(2).logpdf(grid)).max() < 0.5
    )


def test_correlation_span_of_an_autoregression():
    errors = lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal((40_000, 1)), axis=0)
    assert correlation_span(errors).item() == pytest.approx((1 + 0.8) / (1 - 0.8), rel=0.2)
