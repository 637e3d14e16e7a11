"""Known physics, positive states and cross-validation, on simulated cultures."""

import jax.numpy as jnp
import numpy as np
import pytest

import gpssm
from gpssm import Data, DataError, Fixed, GPSSMWarning, Normal, Positive
from gpssm.preparation.screening import without_empty_runs
from tests.systems import coverage, lag_data, rmse

GROWTH, CAPACITY = 0.9, 2.0
PRIORS = {"growth": Positive(0.4), "capacity": Positive(1.0)}


def logistic(x, u, p):
    return p["growth"] * x * (1 - x / p["capacity"])


def cultures(starts, seed=0):
    rng = np.random.default_rng(seed)
    times = [np.cumsum(rng.uniform(0.3, 0.9, 15)) for _ in starts]
    levels = [
        CAPACITY * start / (start + (CAPACITY - start) * np.exp(-GROWTH * (t - t[0])))
        for start, t in zip(starts, times, strict=True)
    ]
    readings = [x + np.hypot(0.003, 0.04 * x) * rng.standard_normal(15) for x in levels]
    return Data.from_arrays(readings, t=times)


def culture_fit(data, **options):
    usual = {"known": logistic, "parameters": PRIORS, "positive": True, "inducing": 8}
    return gpssm.fit(data, progress=False, **usual | options)


@pytest.fixture(scope="module")
def fit():
    return culture_fit(cultures([0.004, 0.05, 0.3, 3.0]))


def test_parameters_are_recovered_and_the_gp_stays_out(fit):
    for name, truth in {"growth": GROWTH, "capacity": CAPACITY}.items():
        low, high = fit.parameters[name].interval(0.99)
        assert low < truth < high < 1.3 * low
    levels = np.linspace(0.1, 2, 9)
    assert np.abs(fit.transition(levels, part="learnt").mean).max() < 0.03
    assert rmse(fit.transition(levels).mean, GROWTH * levels * (1 - levels / CAPACITY)) < 0.03
    assert "p['growth']" in fit.summary()


def test_bands_grow_with_the_level(fit):
    history, future = cultures([0.02], seed=1).split(0.2)
    forecast = fit.forecast(history, future)
    assert coverage(forecast, future.y) > 0.8
    assert forecast.std[-1] > 3 * forecast.std[0]
    assert (forecast.interval(0.95)[0] > 0).all()


def test_an_empty_well_and_negative_readings_give_no_huge_rate():
    empty = Data.from_arrays(np.resize([-0.002, 0.0, 0.004], 15), t=0.6 * np.arange(15))
    with pytest.warns(GPSSMWarning, match="left out of training as empty: 3"):
        fit = culture_fit(cultures([0.004, 0.05, 0.3], seed=1) + empty)
    assert fit.parameters["growth"].mean == pytest.approx(GROWTH, rel=0.25)
    states = fit.smooth(empty)
    assert 0 < states.mean.min() <= states.mean.max() < 0.05
    assert np.abs(fit.transition(states.mean).mean).max() < 0.05


@pytest.mark.slow
def test_a_fixed_parameter_stays_and_the_gp_learns_what_is_missing():
    def growth_alone(x, u, p):
        return p["growth"] * x

    data, levels = cultures([0.004, 0.05, 0.3, 3.0]), np.array([0.5, 1.0, 1.8])
    fixed = culture_fit(data, known=growth_alone, parameters={"growth": Fixed(GROWTH)})
    assert (fixed.parameters["growth"].mean, fixed.parameters["growth"].std) == (GROWTH, 0.0)
    learnt = fixed.transition(levels, part="learnt").mean[:, 0]
    np.testing.assert_allclose(learnt, -GROWTH * levels**2 / CAPACITY, atol=0.06)
    with pytest.warns(GPSSMWarning, match="'growth' cannot be told apart from the GP"):
        culture_fit(data, known=growth_alone, parameters={"growth": Positive(0.5)})


def test_in_discrete_time_the_gp_keeps_to_the_variables_named():
    fit = gpssm.fit(
        lag_data(),
        states=["level"],
        known=lambda x, u, p: p["keep"] * x,
        parameters={"keep": Normal(0.3, 1.0)},
        depends_on="u",
        progress=False,
    )
    assert fit.parameters["keep"].mean == pytest.approx(0.7, abs=3 * fit.parameters["keep"].std)
    assert fit.parameters["keep"].std < 0.02
    valve = fit.transition([-1.0, 1.0], [0.5], part="learnt").mean[:, 0]
    assert valve[0] == pytest.approx(valve[1], abs=1e-6)
    assert valve[0] == pytest.approx(0.5 * np.tanh(1.0), abs=0.04)
    assert (fit.state_names, fit.lengthscales[0]) == (("level",), np.inf)


@pytest.mark.slow
def test_a_hidden_state_of_another_magnitude_is_found():
    def spring(x, u, p):
        return jnp.array([-p["stiffness"] * x[1] - 20 * x[0], x[0]])

    rng = np.random.default_rng(0)
    times = np.cumsum(rng.uniform(2e-4, 1e-3, 60))
    turn = np.sqrt(250_000 - 100)
    table = {
        "t": times,
        "position": np.exp(-10 * times) * np.cos(turn * times) + 0.02 * rng.standard_normal(60),
    }
    data = Data(table, "position", time="t")
    options = {"parameters": {"stiffness": Positive(1e5)}, "acts_on": "speed", "inducing": 8}
    fit = gpssm.fit(data, ["speed", "position"], known=spring, progress=False, **options)
    assert fit.parameters["stiffness"].mean == pytest.approx(250_000, rel=0.03)
    speed = -np.exp(-10 * times) * (10 * np.cos(turn * times) + turn * np.sin(turn * times))
    assert rmse(fit.smooth(data).mean[:, 0], speed) < 0.05 * speed.std()
    assert np.abs(fit.transition([300.0, 0.5], part="learnt").mean[0, 1]) == 0


def test_a_saved_model_asks_for_its_physics(fit, tmp_path):
    path, history = tmp_path / "culture.gpssm", cultures([0.1])[:4]
    fit.save(path)
    with pytest.raises(DataError, match=r"load\(path, known="):
        gpssm.load(path)
    with pytest.raises(DataError, match="not the known physics"):
        gpssm.load(path, known=lambda x, u, p: p["growth"] * x)
    again = gpssm.load(path, known=lambda x, u, p: logistic(x, u, p))
    assert again.parameters == fit.parameters
    np.testing.assert_array_equal(
        *(one.forecast(history, times=[5.0, 9.0]).samples for one in (again, fit))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"known": lambda x, u, p: np.exp(x)}, "jax.numpy instead of numpy"),
        ({"known": lambda x, u, p: p["rate"] * x}, "'rate', which is not among the parameters"),
        ({"known": lambda x, u, p: jnp.zeros(3), "states": 2}, "one value per state"),
        ({"known": lambda x, u, p: jnp.log(-x)}, "not finite"),
        ({"parameters": {"growth": "fast"}}, "first guess"),
        ({"known": None}, "names that known"),
        ({"positive": ["yy"]}, "Did you mean 'y'"),
        ({"acts_on": ["cells"]}, "acts_on must be one of y"),
    ],
)
def test_mistakes_in_physics_are_explained(options, message):
    with pytest.raises(DataError, match=message):
        culture_fit(cultures([0.1]), **options)


def test_cross_validation_scores_each_run_once_and_never_trains_on_it(monkeypatch, fit):
    data, trained_on = cultures([0.004, 0.05, 0.3, 3.0], seed=3), []

    def noted(kept, **options):
        trained_on.append([run.label for run in kept.runs])
        return fit

    monkeypatch.setattr("gpssm.cross_validation.fit", noted)
    scores = gpssm.cross_validate(data, folds=2, history=3, horizons=[1])
    assert trained_on == [[1, 3], [0, 2]]
    simulated = scores.query("horizon == 'simulation' and model == 'gpssm'")
    assert simulated["readings"].tolist() == [24, 24]
    assert simulated["rmse"].max() < 0.2
    with pytest.raises(DataError, match="must name some of the runs"):
        gpssm.cross_validate(data, folds=[[7]])


def test_a_well_that_only_begins_to_grow_is_not_taken_for_empty():
    late = Data.from_arrays(1.5e-4 * np.exp(0.53 * np.arange(15)), t=0.6 * np.arange(15))
    data = cultures([0.05, 0.3]) + late
    assert without_empty_runs(data, np.array([True])) == (data, [])


def test_physics_keeps_the_constants_that_it_was_fitted_with(tmp_path):
    keep = 0.7
    fit = gpssm.fit(lag_data(), known=lambda x, u, p: keep * x, inducing=0, starts=1)
    keep = 0.1
    assert fit.transition([1.0], [0.0]).mean.item() == pytest.approx(0.7)
    fit.save(tmp_path / "model")
    assert gpssm.load(tmp_path / "model", known=lambda x, u, p: 0.7 * x).states == 1
