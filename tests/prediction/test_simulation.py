from dataclasses import replace

import numpy as np
import pytest

from gpssm.dynamics.member import Member
from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.packing import pack, steps_of
from gpssm.prediction.estimation import estimate_states
from gpssm.prediction.simulation import simulate

ROWS = 500


def paths_of(slope, start, paths):
    """x' = slope x + u + N(0, 0.1²), read with noise of sd 0.2, under u = 0.3."""
    model = Model.blank(Structure(1, 1, 1, 0)).changed(
        linear=[slope - 1, 1.0, 0.0],
        sensor=[1.0, 0.0],
        log_amplitude=-20.0,
        log_process=np.log(0.1),
        log_sensor=np.log(0.2),
    )
    model = replace(model, visited=np.array([[-3.0, -3.0], [3.0, 3.0]]))
    steps = steps_of(np.full((ROWS, 1), np.nan), np.full((ROWS, 1), 0.3))
    origins = Gaussian(np.full((paths, 1, 1), start), np.full((paths, 1, 1, 1), 0.25))
    rng = np.random.default_rng(0)
    return simulate(model, model.draws(paths, rng), origins, steps, rng).sample[:, :ROWS, 0]


def test_a_stable_linear_model_has_its_exact_moments_even_far_from_the_training_states():
    samples, decay = paths_of(0.9, 50.0, 4000), 0.9 ** np.arange(ROWS)
    variance = 0.25 * decay**2 + 0.01 * (1 - decay**2) / 0.19 + 0.04
    np.testing.assert_allclose(samples.mean(0), 50 * decay + 3 * (1 - decay), atol=1e-9)
    np.testing.assert_allclose(samples.var(0), variance, rtol=0.2)


def test_an_unstable_model_grows_near_the_training_states_and_then_stops():
    samples = paths_of(1.1, 1.0, 8)
    assert samples[:, 5].mean() == pytest.approx(4 * 1.1**5 - 3)
    assert np.abs(samples).max() < 40


def test_an_unstable_state_that_no_sensor_sees_does_not_overflow_the_filter():
    model = Model.blank(Structure(2, 0, 1, 4)).changed(
        linear=[[-0.5, 0.0, 0.0], [0.0, 0.5, 0.1]], sensor=[1.0, 0.0, 0.0], weights=0.1
    )
    model = replace(model, visited=np.array([[-3.0, -3.0], [3.0, 3.0]]))
    steps = pack([steps_of(np.zeros((2048, 1)), np.zeros((2048, 0)))])
    states = estimate_states(Member(model, "adf"), model.values[None], steps)
    assert np.abs(states.mean).max() < 40
    assert np.abs(states.cov).max() < 1e12
