import math

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpssm.data import Data
from gpssm.errors import DataError, FitError
from gpssm.known_dynamics import StateSpace
from tests.oracles.comparing import (
    assert_same_states,
    assert_unbiased_evidence,
    assert_unbiased_states,
)
from tests.oracles.linear import random_covariance
from tests.oracles.scalar import ScalarModel, kink
from tests.small_models import awkward_runs, linear_model, linear_oracle

SHORT = Data.from_arrays(np.array([0.3, np.nan, -0.2, 0.5]))


def halving(f=lambda x, u: 0.5 * x, **changes):
    given = {"process_noise": 0.1, "observation_noise": 0.2, "initial_state": ([0.0, 1.0], 1.0)}
    return StateSpace(f, **given | changes)


@pytest.fixture(scope="module")
def linear():
    """Every covariance is full, so a missing cell must also drop its correlations."""
    rng = np.random.default_rng(0)
    oracle = linear_oracle(linear_model(0))._replace(
        sensor_offset=np.zeros(3),
        sensor_noise=0.3 * random_covariance(3, rng),
        initial_cov=random_covariance(2, rng),
    )
    space = StateSpace(
        lambda x, u: oracle.slope @ x + oracle.drive @ u + oracle.offset,
        process_noise=oracle.process_noise,
        observation_noise=oracle.sensor_noise,
        initial_state=(oracle.initial_mean, oracle.initial_cov),
        observation_matrix=oracle.sensor,
    )
    runs = awkward_runs(oracle, 1)
    return space, Data.from_arrays(*map(list, zip(*runs, strict=True))), oracle, runs


def test_filter_matches_the_dense_gaussian(linear):
    space, data, oracle, runs = linear
    found = space.filter(data)
    assert isinstance(found.mean, np.ndarray)
    assert found.mean.shape == (len(data), 2)
    assert_same_states(found, oracle.filtered(runs))
    assert found.log_likelihood == pytest.approx(oracle.log_likelihood(runs))


@pytest.mark.parametrize(("method", "passes"), [("ekf", 2), ("adf", 1), ("optimal", 1)])
def test_smoother_matches_the_dense_gaussian(linear, method, passes):
    space, data, oracle, runs = linear
    found = space.smooth(data, method, passes)
    assert_same_states(found, oracle.smoothed(runs))
    assert found.log_likelihood == pytest.approx(oracle.log_likelihood(runs))


def test_frame_has_a_mean_and_a_deviation_for_each_state(linear):
    space, data, *_ = linear
    found = space.filter(data)
    frame = found.to_frame()
    assert list(frame) == [data.columns.sequence, "x1", "x1_std", "x2", "x2_std"]
    assert_array_equal(frame["x2"], found.mean[:, 1])
    assert_allclose(frame["x2_std"] ** 2, found.cov[:, 1, 1])


def test_particles_match_a_grid_on_the_kink():
    oracle = ScalarModel(lambda x: (kink(x), 0 * x), 0.05, 0.3, 0.0, 1.0)
    readings = oracle.simulate(20, np.random.default_rng(0))
    readings[7] = np.nan
    space = StateSpace(
        lambda x, u: kink(x[0], jnp.exp),
        process_noise=0.05,
        observation_noise=0.3,
        initial_state=(0.0, 1.0),
    )
    data = Data.from_arrays(readings)
    for estimate, exact in zip((space.filter, space.smooth), oracle.on_grid(readings), strict=True):
        repeats = [estimate(data, "particle", particles=2047, seed=seed) for seed in range(80)]
        assert_unbiased_states(repeats, exact)
        assert_unbiased_evidence([one.log_likelihood for one in repeats], exact.log_likelihood)


def test_extended_filter_is_the_textbook_one():
    space = halving(lambda x, u: jnp.sin(x), initial_state=(1.0, 0.5))
    found = space.filter(Data.from_arrays(np.array([0.3, np.nan])), "ekf")
    mean, variance = (1.0 / 0.5 + 0.3 / 0.2) / 7, 1 / 7
    assert_allclose(found.mean[:, 0], [mean, np.sin(mean)])
    assert_allclose(found.cov[:, 0, 0], [variance, np.cos(mean) ** 2 * variance + 0.1])


def test_numbers_and_vectors_are_diagonals_and_the_first_states_are_read():
    short = halving(lambda x, u: [x[1], 0.5 * x[0]], process_noise=[0.1, 0.3])
    full = halving(
        lambda x, u: x[::-1].at[1].multiply(0.5),
        process_noise=np.diag([0.1, 0.3]),
        observation_noise=[[0.2]],
        initial_state=([0, 1], np.eye(2)),
        observation_matrix=[1, 0],
    )
    assert_same_states(short.filter(SHORT, "ekf"), full.filter(SHORT, "ekf"))


def test_f_need_not_be_finite_far_from_the_states():
    oracle = ScalarModel(lambda x: (10 * np.sqrt(x), 0 * x), 1.0, 4.0, 60.0, 25.0)
    readings = oracle.simulate(5, np.random.default_rng(0))
    space = StateSpace(
        lambda x, u: 10 * jnp.sqrt(x), process_noise=1, observation_noise=4, initial_state=(60, 25)
    )
    found = space.smooth(Data.from_arrays(readings), "optimal", passes=1)
    assert_same_states(found, oracle.best_chain(readings), 2e-3)


def test_a_result_that_is_not_finite_is_an_error():
    with pytest.raises(FitError, match="not finite"):
        halving(lambda x, u: jnp.log(x), initial_state=(-5.0, 0.01)).filter(SHORT, "ekf")


def _assigning(x, u):
    x[0] = 1.0
    return x


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"f": lambda x, u: np.sin(x)}, "jax.numpy"),
        ({"f": lambda x, u: [math.sin(x[0]), x[1]]}, "jax.numpy"),
        ({"f": lambda x, u: x if x[0] > 0 else -x}, "jnp.where"),
        ({"f": _assigning}, r"\.at\[i\]"),
        ({"f": lambda x: x}, r"f\(x, u\) failed"),
        ({"f": lambda x, u: x + u[0]}, r"u of shape \(0,\)"),
        ({"f": lambda x, u: x * x[2]}, "entry that is not there"),
        ({"f": lambda x, u: x[0]}, "one value per state"),
        ({"f": lambda x, u: 1j * x}, "complex"),
        ({"f": np.eye(2)}, "must be a function"),
        ({"process_noise": [1, 2, 3]}, r"one per state \(2\)"),
        ({"process_noise": 0}, "above zero"),
        ({"process_noise": np.eye(3)}, "a column per state"),
        ({"process_noise": [[1, 0], [0.5, 1]]}, "symmetric"),
        ({"process_noise": [[1, 2], [2, 1]]}, "positive definite"),
        ({"observation_noise": [1, 2]}, r"one per output \(1\)"),
        ({"observation_noise": np.nan}, "finite"),
        ({"initial_state": 0.0}, "a pair"),
        ({"initial_state": (np.eye(2), 1)}, "one value per state"),
        ({"observation_matrix": [1, 0, 0]}, "a column per state"),
        ({"observation_matrix": np.eye(2)}, r"shape \(1, 2\)"),
    ],
)
def test_a_bad_model_is_refused_with_advice(changes, advice):
    with pytest.raises(DataError, match=advice):
        halving(**changes).filter(SHORT)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda space: space.filter(SHORT, "optimal"), "is a smoother"),
        (lambda space: space.smooth(SHORT, "particles"), "Did you mean 'particle'"),
        (lambda space: space.smooth(SHORT, passes=0), "passes"),
        (lambda space: space.filter(SHORT, "particle", particles=1), "particles"),
        (lambda space: space.filter(np.zeros(5)), "Data.from_arrays"),
        (lambda space: space.filter(Data.from_arrays(np.eye(3))), r"shape \(3, 2\)"),
        (lambda space: space.filter(Data.from_arrays(None, np.ones(4))), "no outputs"),
    ],
)
def test_a_bad_call_is_refused_with_advice(call, advice):
    with pytest.raises(DataError, match=advice):
        call(halving())
