import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpssm import Data, DataError
from tests.decisions.cases import DRIVE, PRIOR_SD, SLOPE, linear_fit
from tests.systems import lag_record, quick_fit

X, U = np.array([[40.0], [70.0], [400.0]]), np.array([[0.002], [-0.001], [0.05]])


@pytest.fixture(scope="module")
def fit():
    _, y, u = lag_record()
    return quick_fit(Data.from_arrays(50 + 30 * y, 0.01 * u))


def test_a_linear_model_gives_its_own_matrices():
    line = linear_fit().linearise([0.3], [1.0])
    assert_allclose([line.A, line.B], [[[SLOPE]], [[DRIVE]]], rtol=1e-9)
    assert_allclose([line.A_std, line.B_std], np.full((2, 1, 1), PRIOR_SD), rtol=0.06)


def test_tangents_are_finite_differences_of_the_posterior_mean(fit):
    line = fit.linearise(X, U)
    for found, dx, du in ((line.A, 1e-2, 0.0), (line.B, 0.0, 1e-6)):
        high, low = (fit.transition(X + sign * dx, U + sign * du).mean for sign in (1, -1))
        assert_allclose(found[:, 0], (high - low) / (2 * (dx + du)), rtol=1e-4)
    assert_allclose(line.value, fit.transition(X, U).mean)


def test_draws_have_the_posteriors_moments_near_the_data_and_far_from_them(fit):
    with jax.enable_x64(True):
        draws = np.array([fit.sample_dynamics(seed)(X, U) for seed in range(150)])
    posterior = fit.transition(X, U)
    assert (np.abs(draws.mean(0) - posterior.mean) < 0.3 * posterior.std).all()
    assert_allclose(draws.std(0), posterior.std, rtol=0.2)


def test_a_draw_keeps_its_digits_in_float32_under_every_transformation(fit):
    f = fit.sample_dynamics(3)

    def end(x, u):
        return jax.lax.scan(lambda state, _: (f(state, u), None), x, length=3)[0].sum()

    def results():
        x, u = jnp.asarray(X), jnp.asarray(U)
        return jax.jit(jax.vmap(jax.value_and_grad(end, (0, 1))))(x, u), jax.hessian(end)(
            x[0], u[0]
        )

    single = results()
    with jax.enable_x64(True):
        double = results()
    for low, high in zip(jax.tree.leaves(single), jax.tree.leaves(double), strict=True):
        assert (low.dtype, high.dtype) == (np.float32, np.float64)
        assert_allclose(low, high, rtol=2e-5)
    assert not jax.config.jax_enable_x64
    with pytest.raises(DataError, match=r"1 state.*1 input"):
        f(X[0])
