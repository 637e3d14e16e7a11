"""Whole fits with counts, limits, replicates, a user's sensor, run effects and impulses."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import gpssm
from gpssm import Data, DataError, Positive
from gpssm.inference.filtering import log_likelihood
from gpssm.inference.linearisers import moment_matched
from gpssm.inference.packing import joined

WELLS, TIMES = 8, np.arange(6.0)
RUNS = {"t": np.tile(TIMES, WELLS), "well": np.repeat(np.arange(WELLS), len(TIMES))}


def decay(x, u, p):
    return -p["rate"] * x


def shrink(x, u, p):
    return p["kept"] * x


def background(x, u, p):
    return x + p["blank"]


def reloaded(fit, path, **functions):
    fit.save(path / "model.zip")
    return gpssm.load(path / "model.zip", **functions)


@pytest.mark.slow
def test_counts_that_die_out(tmp_path):
    y = np.random.default_rng(0).poisson(60 * np.exp(-RUNS["t"]))
    data = Data({**RUNS, "y": y}, "y", time="t", sequence="well", limits={"y": (None, 55)})
    physics = {"known": decay, "parameters": {"rate": Positive(0.4)}, "continuous": True}
    fit = gpssm.fit(data, positive=True, inducing=0, starts=1, **physics)
    assert fit.noise == {"y": "negative-binomial"}
    assert fit.parameters["rate"].mean == pytest.approx(1.0, abs=0.12)
    forecast = fit.forecast(data[:2], data[2:], paths=400)
    samples, (low, high) = forecast.samples, forecast.interval(0.9)
    assert samples.min() == 0 and not (samples % 1).any() and not (high % 1).any()
    assert 0.88 < ((low <= samples) & (samples <= high)).mean() < 0.995
    np.testing.assert_allclose(samples.mean(0), forecast.mean, atol=0.1, rtol=0.15)
    assert np.exp(forecast.log_density(0 * low)) == pytest.approx((samples == 0).mean(0), abs=0.1)
    again = reloaded(fit, tmp_path, known=decay).forecast(data[:2], data[2:], paths=400)
    np.testing.assert_array_equal(again.samples, samples)


@pytest.fixture(scope="module")
def dosed():
    """x' = 0.7 (x + dose), read twice a row on top of a blank that differs between wells."""
    rng, doses = np.random.default_rng(0), np.array([4.0, 0, 0, 2, 0, 0])
    x = [0.0]
    for dose in doses[:-1]:
        x.append(0.7 * (x[-1] + dose))
    level = (np.array(x) + rng.normal(1.0, 0.3, (WELLS, 1))).ravel()
    table = {**RUNS, "y": level, "dose": np.tile(doses, WELLS)}
    table = {name: np.repeat(column, 2) for name, column in table.items()}
    table["y"] = table["y"] + rng.normal(0, 0.05, len(table["y"]))
    data = Data(table, "y", "dose", "t", "well", replicates=True)
    fit = gpssm.fit(
        data,
        states=["x"],
        known=shrink,
        sensor=background,
        parameters={"kept": Positive(0.5), "blank": 0.5},
        varying="blank",
        impulses={"dose": "x"},
        initial_state=(0.0, 1e-6),
        process_noise=1e-8,
        inducing=0,
        starts=1,
    )
    return fit, data, np.repeat(x, 2)


def test_doses_replicates_and_a_sensor_give_the_true_parameters(dosed):
    fit, data, x = dosed
    blanks = data.y.reshape(WELLS, -1).mean(1) - x.mean()
    assert fit.parameters["kept"].mean == pytest.approx(0.7, abs=0.01)
    assert fit.parameters["blank"].mean == pytest.approx(blanks.mean(), abs=0.03)
    assert fit.parameters["blank"].between_runs == pytest.approx(blanks.std(ddof=1), rel=0.2)
    draws = fit.parameter_draws(4000)
    assert draws["blank"].std() == pytest.approx(blanks.std(ddof=1) / WELLS**0.5, rel=0.25)


def test_run_effects_agree_with_quadrature(dosed):
    fit, data, _ = dosed
    model, units, blank = fit.record.members[0].model, fit.record.units, fit.parameters["blank"]
    steps = joined([units.steps(run) for run in data.runs])
    with jax.enable_x64(True):
        found = float(jax.jit(lambda: log_likelihood(model.system(), moment_matched, steps))())
    kept, x = np.exp(fit.parameters["kept"].centre), [0.0]
    for dose in data.runs[0].inputs[:-2:2, 0]:
        x.append(kept * (x[-1] + dose))
    grid, width = np.linspace(-1, 3, 4001, retstep=True)
    errors = data.y.reshape(WELLS, -1, 1) - np.repeat(x, 2)[:, None] - grid
    fits = stats.norm.pdf(errors, 0, fit.observation_noise[0, 0] ** 0.5).prod(1)
    exact = np.log(fits @ stats.norm.pdf(grid, blank.mean, blank.between_runs) * width).sum()
    assert found - len(data) * np.log(units.outputs.size[0]) == pytest.approx(exact, abs=0.1)


def test_a_new_run_has_a_wide_band_that_its_history_narrows(dosed):
    fit, data, _ = dosed
    unread = Data(data.to_frame().assign(y=np.nan), "y", "dose", "t", "well", replicates=True)
    wide, narrow = (fit.forecast(one[:4], data[4:]).std.mean() for one in (unread, data))
    assert wide == pytest.approx(fit.parameters["blank"].between_runs, rel=0.25)
    assert narrow == pytest.approx(0.05, rel=0.3)


def test_it_saves_whole_and_needs_its_sensor_again(dosed, tmp_path):
    fit, data, _ = dosed
    for again in (
        reloaded(fit, tmp_path, known=shrink, sensor=background),
        pickle.loads(pickle.dumps(fit)),
    ):
        np.testing.assert_array_equal(again.filter(data).mean, fit.filter(data).mean)
        assert again.summary() == fit.summary()
    with pytest.raises(DataError, match="sensor="):
        reloaded(fit, tmp_path, known=shrink)
    with pytest.raises(DataError, match="not the sensor"):
        reloaded(fit, tmp_path, known=shrink, sensor=lambda x, u, p: x)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"noise": "poison"}, "Did you mean 'poisson'"),
        ({"noise": {"z": "student"}}, "name in noise"),
        ({"noise": "poisson"}, "'y' holds 1.5 in row 1"),
        ({"noise": "lognormal"}, "row 2.*limits="),
        ({"varying": ["k"]}, "not in parameters"),
        ({"impulses": {"u": "gut"}}, "name in impulses"),
        ({"impulses": {"u": "y"}}, "'u' holds -1 in row 1"),
        ({"sensor": lambda x, u, p: jnp.ones(2)}, "one value for each"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        gpssm.fit(Data({"y": [2, 1.5, 0, 1], "u": [1, -1, 0, 0]}, "y", "u"), **options)


def test_a_dosed_model_is_reported_and_is_not_planned_on(dosed, tmp_path):
    fit, data, x = dosed
    fit.report(tmp_path / "report.html", data)
    assert "blank" in (tmp_path / "report.html").read_text("utf-8")
    drawn = max(line.get_ydata().max() for line in fit.plot_states(data).axes[0].lines)
    assert drawn < 2 * x.max() + 2  # a dose that the plot's finer rows repeated would pile up
    for call in fit.to_casadi, lambda: gpssm.Planner(fit, lambda y, u: y[0], bounds=(0, 1)):
        with pytest.raises(DataError, match="impulses"):
            call()


def test_a_sensor_of_ones_own_is_exported():
    x = 3 * 0.8 ** np.arange(20)
    data = Data.from_arrays(x + 1 + 0.01 * np.random.default_rng(0).standard_normal(20))
    parameters = {"kept": Positive(0.5), "blank": 0.5}
    options = {"known": shrink, "sensor": background, "inducing": 0, "starts": 1}
    fit = gpssm.fit(data, states=["x"], parameters=parameters, **options)
    assert float(fit.to_casadi()[1]([2.0], [])) == pytest.approx(3.0, abs=0.05)
