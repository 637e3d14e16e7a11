"""Closed loops, glitches told from signal, and bands, under default options."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import gpssm
from gpssm import Data, DataError, GPSSMWarning
from gpssm.expansion.series import Series
from gpssm.model.wild import without_glitches
from gpssm.preparation.timing import Timing
from tests.systems import coverage, lag_data, lag_record, rmse


def closed_loop(gain, dither, pole=0.9, process=0.2, hold=1, rows=420, seed=0):
    rng, x, table = np.random.default_rng(seed), 0.0, []
    for reference in dither * np.repeat(rng.standard_normal(rows), hold)[:rows]:
        y = x + 0.02 * rng.standard_normal()
        table.append((y, reference - gain * y))
        x = pole * x + 0.5 * table[-1][1] + process * rng.standard_normal()
    return Data.from_arrays(*np.transpose(table))


def first_response(fit):
    """CB and its standard deviation. The first state is the output."""
    line = fit.linearise(np.zeros(fit.states), [0.0])
    return line.B[0, 0], line.B_std[0, 0]


@pytest.mark.parametrize(("dither", "hold"), [(0.3, 1), (0.1, 1), (0.5, 20)])
def test_feedback_is_noticed_and_the_input_keeps_its_sign(dither, hold):
    fit = gpssm.fit(closed_loop(0.8, dither, hold=hold))
    assert fit.feedback and not fit.feedthrough and fit.method == "prediction"
    mean, std = first_response(fit)
    assert abs(mean - 0.5) < 2.5 * std < 0.3


def test_an_effect_that_the_data_cannot_tell_has_a_wide_interval_and_a_reason():
    data = closed_loop(0.6, 0.0)
    fit = gpssm.fit(data)
    mean, std = first_response(fit)
    assert abs(mean - 0.5) < 1.96 * std and "cannot be told" in " ".join(fit.summary().split())
    history, future = closed_loop(0.0, 0.15, seed=1).split(0.2)
    assert coverage(fit.forecast(history, future), future.y) > 0.7


def test_an_unstable_plant_is_predicted_as_well_as_by_least_squares():
    train, test = closed_loop(1.0, 1.0, pole=1.1, process=0.03, hold=10, rows=500).split(0.6)
    scores = gpssm.fit(train).evaluate(test, train, horizons=[1]).scores
    features = [np.hstack([part.y[:-1], part.u[:-1]]) for part in (train, test)]
    least_squares = rmse(features[1] @ np.linalg.lstsq(features[0], train.y[1:])[0], test.y[1:])
    assert scores["rmse"].iloc[0] < 1.05 * least_squares


@pytest.mark.filterwarnings("error")
def test_a_switched_load_is_learnt_and_every_reading_is_scored():
    rng = np.random.default_rng(0)
    u = (np.arange(320) % 48 >= 41).astype(float)
    y = np.round(5 + 500 * np.roll(u, 1) + 0.7 * rng.standard_normal(320))
    train, test = Data.from_arrays(y, u).split(0.75)
    scores = gpssm.fit(train).evaluate(test, train).scores.query("horizon == 'simulation'")
    assert scores["readings"].iloc[0] == len(test) and scores["rmse"].iloc[0] < 1.2


def test_a_score_counts_a_glitch_that_the_forecast_ignores():
    fit, (history, future) = gpssm.fit(lag_data(), starts=1), lag_data(seed=1).split(0.25)
    y = future.y
    y[50] = 9999
    scores = fit.evaluate(Data.from_arrays(y, future.u), history).scores
    assert_allclose(scores["rmse"], 9999 / np.sqrt(len(y)), rtol=1e-3)


def blanked(y, u=None):
    return np.flatnonzero(np.isnan(without_glitches(Data.from_arrays(y, u))[0].y)).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({5: 9999, 70: 9.0}, [5, 70]),
        (dict.fromkeys(range(20, 30), 9999), list(range(20, 30))),
        (dict.fromkeys(range(0, 180, 4), 9999), list(range(0, 180, 4))),
        ({3: 9999, 9: -999, 40: 32767}, [3, 9, 40]),
        ({50 + k: 1000 * 0.3**k for k in range(6)}, []),  # a real spike, which decays
        ({50: 30.0, 51: 80.0, 52: 25.0}, []),  # an outbreak
        ({50 + k: 200 + k / 10 for k in range(20)}, []),  # a switch's second level
    ],
)
@pytest.mark.filterwarnings("ignore::gpssm.GPSSMWarning")
def test_only_glitches_are_left_out_of_training(cells, expected):
    y = lag_record()[1]
    y[list(cells)] = list(cells.values())
    assert blanked(y) == expected


@pytest.mark.parametrize("pole", [0.0, 0.7])
@pytest.mark.filterwarnings("ignore::gpssm.GPSSMWarning")
def test_pulses_that_an_input_explains_are_kept_beside_a_glitch(pole):
    u = np.isin(np.arange(240), [30, 90, 150, 200]).astype(float)
    y = lfilter([0, 0, 40], [1, -pole], u) + 0.3 * np.random.default_rng(0).standard_normal(240)
    y[120] = 9999
    assert blanked(y, u) == [120]


def test_a_glitch_among_large_readings_leaves_the_bands_as_they_were():
    y = 750 + 750 * np.sin(np.arange(240) / 9) + 20 * np.random.default_rng(0).standard_normal(240)
    clean = Data.from_arrays(y.copy())
    y[100] = 9999
    with pytest.warns(GPSSMWarning, match=r"9999 in row 100 .*missing="):
        fit = gpssm.fit(Data.from_arrays(y))
    assert fit.forecast(clean, steps=10).std.max() < 30


def test_a_wild_input_is_refused_by_its_row():
    _, y, u = lag_record()
    u[77] = 9999
    with pytest.raises(DataError, match=r"Input 'u' reads 9999 in row 77.*missing="):
        gpssm.fit(Data.from_arrays(y, u))


@pytest.mark.parametrize("trained_on_it", [False, True])
def test_a_lasting_step_is_followed(trained_on_it):
    y = 20 + lfilter([0.05], [1, -0.5], np.random.default_rng(0).standard_normal(270))
    y[240:] += 5
    data = Data.from_arrays(y)
    fit = gpssm.fit(data if trained_on_it else data[:240])
    assert_allclose(fit.forecast(data, steps=10).mean, 25, atol=0.5)  # a tenth of the step
    observer = fit.observer()
    levels = [observer.update(reading).mean[0] for reading in y[200:]]
    assert levels[-1] == pytest.approx(25, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_the_band_holds_steady_growth(seed):
    truth = 1.02 ** np.arange(270)
    y = truth * (1 + 0.01 * np.random.default_rng(seed).standard_normal(270))
    data = Data.from_arrays(y[:240])
    lower, upper = gpssm.fit(data).forecast(data, steps=30).interval()
    assert lower[-1] < truth[-1] < upper[-1] < lower[-1] + truth[-1]


def test_smoothing_across_a_gap_agrees_with_the_forecast():
    fit, (_, y, u) = gpssm.fit(lag_data()), lag_record(seed=1, rows=300)
    history, future = Data.from_arrays(y, u).split(1 / 6)
    forecast = fit.forecast(history, future, drift=False)
    states = fit.smooth(Data.from_arrays(np.append(y[:50], np.full(250, np.nan)), u))
    std = np.sqrt(states.cov[50:, 0, 0] + fit.observation_noise[0, 0])
    assert rmse(states.mean[50:, 0], fit.heaviest().forecast(history, future).mean) < 0.02
    assert np.median(std / forecast.std[:, 0]) == pytest.approx(1, abs=0.25)


def servo(rows, seed):
    """A mass with friction, whose position follows smooth moves under P-P control."""
    rng, position, speed, table = np.random.default_rng(seed), 0.0, 0.0, [(0, 0)]
    speeds = np.repeat(rng.choice([-1, -0.5, 0.5, 1], rows), 30)[:rows]
    for reference in lfilter([0.004], [1, -1.79, 0.792], speeds):
        y = position + 2e-4 * rng.standard_normal()
        table.append((y, 3 * (2 * (reference - y) - 10 * (y - table[-1][0]))))
        push = table[-1][1] - 0.5 * speed - 0.3 * np.tanh(10 * speed) + 0.05 * rng.standard_normal()
        position, speed = position + 0.1 * speed + 0.005 * push, speed + 0.1 * push
    return Data.from_arrays(*np.transpose(table))


@pytest.mark.filterwarnings("ignore::gpssm.GPSSMWarning")
@pytest.mark.slow
def test_a_servo_is_simulated_and_still_accelerates_with_its_input():
    train, test = servo(800, 0).split(0.75)
    fit = gpssm.fit(train)
    assert fit.feedback and fit.method == "prediction"
    assert "simulation" in {one.model.method for one in fit.record.members[0].stack}
    assert rmse(fit.forecast(train, test).mean, test.y) < 0.1 * train.y.std()
    for state, u in zip(fit.smooth(train).mean[20::40], train.u[20::40], strict=True):
        line = fit.linearise(state, u)
        # The truth is 0.0145, and smooth moves pin down its sign better than its size.
        assert 0.005 < (line.C @ line.A @ line.B).item() < 0.04


def test_a_multisine_is_not_taken_for_feedback():
    rng = np.random.default_rng(0)
    u = np.sin(np.outer(np.arange(3000), rng.uniform(0, 0.05, 12)) + rng.uniform(0, 6, 12)).sum(1)
    y = lfilter([0, 0.01], [1, -0.99], np.tanh(u)) + 1e-3 * rng.standard_normal(3000)
    assert not Timing(Series.of([(y[:, None] / y.std(), u[:, None] / u.std())])).under_feedback()


@pytest.mark.filterwarnings("ignore::gpssm.GPSSMWarning")
def test_the_band_allows_for_a_limit_that_training_never_reached():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 80), 5) * np.repeat([1, 2.5, 1], [300, 50, 50])
    y = lfilter([0, 0.3], [1, -0.7], np.clip(u, -1.2, 1.2)) + 0.03 * rng.standard_normal(400)
    train, test = Data.from_arrays(y, u).split(0.75)
    forecast = gpssm.fit(train).forecast(train, test)
    assert coverage(forecast, test.y) > 0.9
    assert forecast.std[-25:].max() < 0.06  # and narrows again within the range


def test_a_vast_doubt_does_not_carry_a_log_scales_mean_away():
    y = np.exp(lfilter([0.6], [1, -0.8], np.random.default_rng(0).standard_normal(300)))
    data = Data.from_arrays(y)
    fit = gpssm.fit(data, inducing=0).heaviest()
    lead, own = fit.record.members[0], fit.record.members[0].stack[0]
    vague = replace(own, model=replace(own.model, spread=100 * own.model.spread))
    fit = gpssm.Fit(replace(fit.record, members=[replace(lead, stack=(vague,))]))
    assert fit.record.units.outputs.logged.all()
    assert fit.forecast(data, steps=10).mean.max() < y.max()
