import numpy as np
import pytest

from gpssm import Data, DataError
from tests.decisions.cases import PRIOR_SD, PROCESS_SD, SENSOR_SD, experiment, linear_fit
from tests.systems import lag_data, quick_fit

NOISE = PROCESS_SD**2 + SENSOR_SD**2


def regression_gain(*points):
    """Of a Bayesian linear regression on (x, u, 1)."""
    features = np.column_stack([points, np.ones(len(points))])
    return 0.5 * np.linalg.slogdet(np.eye(3) + PRIOR_SD**2 * features.T @ features / NOISE)[1]


def test_one_step_gains_match_a_linear_regression():
    points = [(0.0, 0.0), (2.0, -1.0), (-0.5, 1.5)]
    candidates = [experiment(x, [u]) for x, u in points]
    fit, expected = linear_fit(), [regression_gain(point) for point in points]
    np.testing.assert_allclose(fit.information_gain(candidates), expected, rtol=1e-6)
    together = candidates[0] + candidates[1] + candidates[2]
    np.testing.assert_allclose(fit.information_gain(together), expected, rtol=1e-6)
    assert fit.information_gain([together]) == pytest.approx(regression_gain(*points), rel=1e-6)


def test_a_batch_complements_itself_and_its_gains_add_up():
    points = [(2.0, 0.0), (2.0, 0.01), (0.0, 1.5)]
    batch = linear_fit().suggest([experiment(x, [u]) for x, u in points], 2)
    assert batch["candidate"].tolist() == [1, 2]
    assert batch["added_gain"].sum() == pytest.approx(regression_gain(*points[1:]), rel=1e-6)


def test_an_unknown_start_teaches_less_and_more_readings_teach_more():
    inputs = np.tile([1.0, -1.0], 20)
    candidates = [
        experiment(np.nan, inputs[:2]),
        experiment(1.0, inputs[:2]),
        experiment(1.0, inputs),
    ]
    unknown, known, longer = linear_fit().information_gain(candidates)
    assert 0 < unknown < known < longer


def test_far_from_the_inducing_points_the_gain_is_that_of_the_whole_posterior():
    fit = quick_fit(lag_data())
    points = [(0.2, 0.3), (6.0, -7.0)]
    gains = fit.information_gain([experiment(x, [u]) for x, u in points])
    variances = fit.transition(*np.transpose(points)).std[:, 0] ** 2
    noise = (fit.process_noise + fit.observation_noise).item()
    np.testing.assert_allclose(gains, 0.5 * np.log1p(variances / noise), rtol=0.02)
    assert gains[1] > 10 * gains[0]


@pytest.mark.parametrize("candidates", [[], [np.zeros(3)], None, Data.from_arrays([1.0, 2.0])])
def test_what_is_no_candidate_is_explained(candidates):
    with pytest.raises(DataError, match=r"Data|input"):
        linear_fit().information_gain(candidates)


def test_a_candidate_too_long_for_memory_is_refused():
    with pytest.raises(DataError, match="shorter"):
        linear_fit().information_gain(experiment(0.0, np.zeros(200_000)))
