"""Whole fits in continuous time, of a first-order lag whose solution is known."""

import numpy as np
import pandas as pd
import pytest

import gpssm
from gpssm import Data, DataError
from tests.systems import quick_fit, rmse

RATE, GAIN = 0.8, 2.0


def lag_response(times, inputs, start=0.0):
    x = np.full(len(times), start)
    for row, gap in enumerate(np.diff(times)):
        x[row + 1] = GAIN * inputs[row] + (x[row] - GAIN * inputs[row]) * np.exp(-RATE * gap)
    return x


def record(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    times, inputs = (
        np.cumsum(rng.choice([0.1, 1, 5], rows, p=[0.4, 0.5, 0.1])),
        rng.uniform(-1, 1, rows),
    )
    return lag_response(times, inputs) + 0.01 * rng.standard_normal(rows), inputs, times


@pytest.fixture(scope="module")
def fit():
    return quick_fit(Data.from_arrays(*record()), inducing=8)


def test_a_step_response_matches_the_closed_form_over_any_gaps(fit):
    times = np.cumsum([0, 0.1, 0.1, 0.1, 1, 5, 0.1])
    inputs = np.array([0, 0, 0.8, 0.8, 0.8, 0.8, 0.8])
    data = Data.from_arrays(lag_response(times, inputs), inputs, times)
    assert fit.continuous
    np.testing.assert_allclose(fit.forecast(data[:2], data[2:]).mean, data.y[2:], atol=0.03)


def test_the_drift_is_in_the_users_units_of_time(fit):
    x, u = np.array([-0.5, 0.0, 0.8]), np.array([0.3, -0.5, 0.0])
    np.testing.assert_allclose(fit.transition(x, u).mean[:, 0], RATE * (GAIN * u - x), atol=0.04)
    y, inputs, hours = record()
    in_seconds = quick_fit(Data.from_arrays(y, inputs, 1.7e9 + 3600 * hours), inducing=8)
    np.testing.assert_allclose(
        3600 * in_seconds.transition(x, u).mean, fit.transition(x, u).mean, 1e-6
    )
    np.testing.assert_allclose(3600 * in_seconds.process_noise, fit.process_noise, 1e-6)


def test_states_between_rows_follow_held_inputs(fit):
    y, inputs, times = record(1, 12)
    between = times[:-1] + 0.4 * np.diff(times)
    start = lag_response(times, inputs)[:-1]
    truth = GAIN * inputs[:-1] + (start - GAIN * inputs[:-1]) * np.exp(
        -RATE * (between - times[:-1])
    )
    states = fit.smooth(Data.from_arrays(y, inputs, times), times=between)
    assert rmse(states.mean, truth) < 0.02
    np.testing.assert_array_equal(states.to_frame()["t"], between)


def test_an_input_may_change_between_readings_on_a_clock_of_dates(fit):
    times, inputs = np.array([0, 1, 1.5, 3]), np.array([0.0, 1.0, -0.5, 0.0])
    table = {
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(times, "s"),
        "u": [0.0, 1.0, -0.5, None],
        "y": [0.0, 0.0, None, None],
    }
    states = fit.filter(Data(table, "y", "u", time="when", hold_inputs=True))
    np.testing.assert_allclose(states.mean[:, 0], lag_response(times, inputs), atol=0.04)


def test_the_observer_agrees_with_the_filter(fit):
    columns, observer = record(2, 15), fit.observer()
    online = [observer.update(*row).mean for row in zip(*columns, strict=True)]
    np.testing.assert_allclose(online, fit.filter(Data.from_arrays(*columns)).mean, atol=1e-8)
    with pytest.raises(DataError, match="rise"):
        observer.update(0.0, 0.0, t=0.0)


def test_times_that_cannot_be_used_are_explained(fit):
    y, inputs, times = record(rows=10)
    data = Data.from_arrays(y, inputs, times)
    with pytest.raises(DataError, match="need times"):
        fit.filter(Data.from_arrays(y, inputs))
    with pytest.raises(DataError, match="before the history ends"):
        fit.forecast(data, data)
    with pytest.raises(DataError, match="before the first row"):
        fit.smooth(data, times=[-1.0])
    with pytest.raises(DataError, match="grid steps"):
        fit.filter(Data.from_arrays(y, inputs, 1e6 * times))


def test_a_saved_model_keeps_its_grid(fit, tmp_path):
    fit.save(tmp_path / "lag.gpssm")
    history, future = Data.from_arrays(*record(1, 12)).split(0.5)
    again = gpssm.load(tmp_path / "lag.gpssm").forecast(history, future)
    np.testing.assert_array_equal(again.samples, fit.forecast(history, future).samples)


def test_a_pause_of_a_month_costs_a_fit_nothing(fit):
    y, inputs, times = record()
    paused = quick_fit(Data.from_arrays(y, inputs, times + 3e6 * (times > times[30])), inducing=8)
    assert paused.record.block <= 2 * fit.record.block
    assert paused.transition([0.5], [0.0]).mean.item() == pytest.approx(-0.5 * RATE, abs=0.03)
