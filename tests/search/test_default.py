"""The default search, on simulated plants whose truth is known."""

import _thread
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import gpssm
from gpssm import Data, DataError, GPSSMWarning, checkpoints
from gpssm.search import by_folds, halving
from tests.systems import coverage, lag, lag_data, rmse


def held(rng, rows, hold=4):
    return np.repeat(rng.standard_normal(rows), hold)[:rows]


def linear_plant(numerator, rows, seed=0, pole=0.8, noise=0.03):
    rng = np.random.default_rng(seed)
    u = held(rng, rows)
    y = lfilter(numerator, [1, -pole], u)
    return Data.from_arrays(y + noise * rng.standard_normal(rows), u), y


def simulation_error(fit, train, test):
    return rmse(fit.forecast(train, test).mean, test.y)


@pytest.fixture(scope="module")
def fit():
    return gpssm.fit(lag_data())


@pytest.fixture(scope="module")
def split():
    return lag_data(seed=1, rows=500).split(0.1)


def test_a_nonlinear_lag_is_learnt_with_bands_that_are_neither_narrow_nor_wide(fit, split):
    forecast = fit.forecast(*split)
    assert rmse(forecast.mean, split[1].y) < 0.08
    assert 0.88 < coverage(forecast, split[1].y) < 0.995
    assert np.median(forecast.samples.std(0) / forecast.std) == pytest.approx(1, abs=0.1)
    assert (fit.delay, fit.feedthrough, fit.feedback) == ({"u": 0}, False, False)
    assert rmse(fit.smooth(split[1]).mean[:, 0], split[1].y) < 0.07
    scores = fit.evaluate(split[1], split[0]).scores.query("horizon == 'simulation'")
    assert scores["rmse"].iloc[0] < 0.5 * scores["rmse"].iloc[1]


def test_the_seed_of_a_forecast_moves_only_its_samples(fit, split):
    one, other = (fit.forecast(*split, seed=seed) for seed in (0, 1))
    assert np.array_equal(one.mean, other.mean) and np.array_equal(one.std, other.std)
    assert rmse(one.samples, other.samples) > 0.03


def test_the_heaviest_member_is_the_model_of_transition_and_of_the_filter(split):
    fit = gpssm.fit(lag_data(), states=1).heaviest()
    mean = fit.forecast(*split).mean
    stepped = fit.transition(mean[:-1], split[1].u[:-1]).mean
    assert_allclose(stepped, mean[1:], atol=1e-8)
    assert rmse(stepped, lag(mean[:-1], split[1].u[:-1])) < 0.03


def test_bands_widen_where_inputs_leave_the_training_range(fit, split):
    with pytest.warns(GPSSMWarning, match="leaves its training range"):
        far = fit.forecast(split[0], Data.from_arrays(None, np.full(30, 5.0)))
    assert far.std[-1] > 3 * fit.forecast(*split).std.max()


def test_a_tiny_change_of_the_data_changes_little(fit, split):
    data = lag_data()
    other = gpssm.fit(Data.from_arrays(data.y * (1 + 1e-6 * np.sin(data.y * 1e3)), data.u))
    assert rmse(other.forecast(*split).mean, fit.forecast(*split).mean) < 0.015


def test_a_stack_is_saved_and_pickled_whole(fit, split, tmp_path):
    fit.save(tmp_path / "m.gpssm")
    for again in gpssm.load(tmp_path / "m.gpssm"), pickle.loads(pickle.dumps(fit)):
        assert np.array_equal(again.forecast(*split).samples, fit.forecast(*split).samples)
        assert again.summary() == fit.summary()
        assert simulation_error(again.refit(lag_data(seed=2)), *split) < 0.08


def test_the_bound_is_worked_out_when_asked_for(tmp_path):
    fit = gpssm.fit(lag_data(), states=1, starts=1)
    fit.save(tmp_path / "before.gpssm")
    assert -1e4 < sum(fit.bound.values()) < 180 * 2
    fit.save(tmp_path / "after.gpssm")
    assert gpssm.load(tmp_path / "after.gpssm").bound == fit.bound
    with pytest.raises(DataError, match="before saving"):
        _ = gpssm.load(tmp_path / "before.gpssm").bound


@pytest.mark.filterwarnings("error:.*does not learn")
def test_feedthrough_is_found_and_named():
    train, test = linear_plant([0.8, 0.2 - 0.64], 600)[0].split(0.7)
    fit = gpssm.fit(train)
    assert fit.feedthrough and not fit.feedback and "feedthrough" in fit.summary()
    assert simulation_error(fit, train, test) < 0.034
    assert np.sqrt(fit.observation_noise.item()) == pytest.approx(0.03, rel=0.2)
    assert not gpssm.fit(train, feedthrough=False, starts=1).feedthrough


def test_dead_time_is_found_and_takes_no_states():
    train, test = linear_plant([0] * 16 + [0.2], 1000)[0].split(0.7)
    fit = gpssm.fit(train)
    assert (fit.delay, fit.states) == ({"u": 15}, 1) and "u 15 rows" in fit.summary()
    assert simulation_error(fit, train, test) < 0.034
    rest = Data.from_arrays(np.zeros(40), np.zeros(40))
    step = fit.forecast(rest, Data.from_arrays(None, np.ones(40))).mean[:, 0]
    assert_allclose(step, lfilter([0] * 16 + [0.2], [1, -0.8], np.ones(40)), atol=0.025)
    assert gpssm.fit(train, delay={"u": 14}, starts=1).delay == {"u": 14}


@pytest.mark.parametrize("seed", range(5))
def test_one_start_with_a_spare_state_is_right(seed):
    data, truth = linear_plant([0, 0.5], 400, seed, pole=0.7, noise=0.05)
    fit = gpssm.fit(data[:300], states=2, starts=1)
    assert fit.states == 2
    assert rmse(fit.forecast(data[:300], data[300:]).mean, truth[300:]) < 0.03


def test_a_curved_sensor_is_learnt():
    data, level = linear_plant([0, 0.3], 600, noise=0.0)
    noise = 0.03 * np.random.default_rng(1).standard_normal(600)
    train, test = Data.from_arrays(level**2 + noise, data.u).split(0.7)
    assert simulation_error(gpssm.fit(train), train, test) < 0.08 * test.y.std()


def test_many_light_modes_get_many_states():
    rng = np.random.default_rng(0)
    u = rng.standard_normal(2500)
    modes = [lfilter([0, 1], [1, -1.96 * np.cos(w), 0.96], u) for w in np.linspace(0.3, 2.8, 10)]
    y = sum(mode / mode.std() for mode in modes) + 0.05 * rng.standard_normal(2500)
    train, test = Data.from_arrays(y, u).split(0.8)
    fit = gpssm.fit(train, inducing=0)
    assert fit.states >= 20 and simulation_error(fit, train, test) < 0.06


def test_a_long_oversampled_record_is_searched_at_a_stride_and_resumes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    u = held(rng, 24_000, 160)
    y = lfilter([0, 0.0001], np.poly([0.99, 0.99]), np.tanh(u))
    train, test = Data.from_arrays(y + 1e-4 * rng.standard_normal(len(u)), u).split(0.75)
    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0.0)
    monkeypatch.setattr(by_folds, "SEARCHED_ROWS", 1024)
    fit = gpssm.fit(train, states=2, starts=1, checkpoint=tmp_path / "work")
    assert simulation_error(fit, train, test) < 0.02 * y.std()
    monkeypatch.delattr(halving.Search, "run")
    resumed = gpssm.fit(train, states=2, starts=1, checkpoint=tmp_path / "work")
    assert "resumed" in resumed.summary()
    assert simulation_error(resumed, train, test) < 0.02 * y.std()


def test_a_series_that_needs_many_lags_is_forecast():
    rng, y = np.random.default_rng(0), np.full(700, 0.5)
    for row in range(7, 700):
        y[row] = 1.9 * np.sin(2 * y[row - 7]) + 0.02 * rng.standard_normal()
    data = Data.from_arrays(y)
    fit = gpssm.fit(data[:600])
    assert rmse(fit.forecast(data[:600], steps=7).mean, y[600:607]) < 0.15


@pytest.mark.slow
def test_the_bound_wins_where_noise_blurs_a_sharp_map():
    rng, x = np.random.default_rng(0), np.full(400, 0.5)
    for row in range(399):
        x[row + 1] = 0.8 + (x[row] + 0.2) * (1 - 5 / (1 + np.exp(-2 * x[row])))
        x[row + 1] += 0.05 * rng.standard_normal()
    fit = gpssm.fit(Data.from_arrays(x + 0.28 * rng.standard_normal(400)), states=1)
    assert "The bound competed" in fit.summary()
    assert fit.method in ("optimal", "particle")
    assert rmse(fit.transition(x[:-1]).mean, x[1:]) < 0.13


def test_a_time_limit_and_ctrl_c_return_the_best_so_far(split, monkeypatch):
    hurried = gpssm.fit(lag_data(), time_limit=1e-3)
    assert "time limit" in hurried.summary() and simulation_error(hurried, *split) < 0.3
    grow, calls = halving.Search.grow, []

    def interrupted(self, *arguments):
        calls.append(None)
        if len(calls) == 1:
            _thread.interrupt_main()
        return grow(self, *arguments)

    monkeypatch.setattr(halving.Search, "grow", interrupted)
    with pytest.warns(GPSSMWarning, match="interrupted"):
        assert simulation_error(gpssm.fit(lag_data()), *split) < 0.1


def test_a_refit_notices_that_new_data_have_left_it_behind(split):
    rng, x = np.random.default_rng(3), np.zeros(300)
    u = 0.2 * held(rng, 300, 3)
    for row in range(299):
        x[row + 1] = lag(x[row], u[row])
    calm = Data.from_arrays(x + 0.05 * rng.standard_normal(300), u)
    again = gpssm.fit(calm).refit(calm + lag_data())
    assert "run again" in again.summary() and simulation_error(again, *split) < 0.07


@pytest.mark.parametrize("rows", [3, 6, 12, 25, 40])
@pytest.mark.parametrize("inputs", [0, 2])
def test_very_short_records_give_finite_bands(rows, inputs):
    rng = np.random.default_rng(rows)
    u = rng.standard_normal((rows, inputs)) if inputs else None
    data = Data.from_arrays(rng.standard_normal((rows, 2)).cumsum(0), u)
    forecast = gpssm.fit(data).forecast(data, data[:2])
    assert np.isfinite(forecast.samples).all() and (forecast.std > 0.05).all()


def test_many_short_runs_with_gaps_are_learnt(split):
    parts = [lag_data(seed, rows=15, start=np.sin(seed)) for seed in range(25)]
    readings = [np.where(np.arange(15)[:, None] % 4 == 3, np.nan, one.y) for one in parts]
    fit = gpssm.fit(Data.from_arrays(readings, [one.u for one in parts]))
    assert simulation_error(fit, *split) < 0.075


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": -1}, "whole number"),
        ({"delay": {"v": 1}}, "must be one of u"),
        ({"delay": 2, "continuous": True}, "discrete time"),
        ({"feedback": "yes"}, "True or False"),
        ({"feedthrough": True, "method": "slf"}, "default search"),
        ({"method": "simulation", "mean": "zero"}, "Leave method out"),
    ],
)
def test_bad_timing_options_are_explained(options, message):
    with pytest.raises(DataError, match=message):
        gpssm.fit(lag_data(), **options)
