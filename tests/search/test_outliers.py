"""Outliers that only a trained model can tell from signal, against the fit of clean data."""

import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import gpssm
from gpssm import Data, GPSSMWarning, searching
from gpssm.model.wild import without_glitches
from gpssm.search.outliers import outliers
from tests.systems import rmse

QUICK = {"inducing": 0}


def resonance(rows, seed):
    rng = np.random.default_rng(seed)
    u = rng.standard_normal(rows)
    return lfilter([0, 0.4, 0.2], [1, -1.2, 0.6], u) + 0.05 * rng.standard_normal(rows), u


def spoilt(y, rows):
    y = y.copy()
    y[rows] += 2 * (-1) ** np.arange(len(rows))
    return y


@pytest.mark.parametrize("refit", [False, True])
def test_outliers_within_the_range_cost_nothing(refit):
    (y, u), (history, test) = resonance(400, 0), Data.from_arrays(*resonance(300, 1)).split(0.2)
    clean = gpssm.fit(Data.from_arrays(y, u), **QUICK)
    data = Data.from_arrays(spoilt(y, [31, 77, 78, 140, 205, 209, 333, 371]), u)
    with pytest.warns(GPSSMWarning, match="row 31, 77, 78, 140, 205"):
        fit = clean.refit(data) if refit else gpssm.fit(data, **QUICK)
    ours, best = (one.forecast(history, test) for one in (fit, clean))
    assert rmse(ours.mean, best.mean) < 0.015
    assert ours.std.mean() == pytest.approx(best.std.mean(), rel=0.15)
    assert "row 31" in fit.summary()


def test_outliers_are_named_by_their_own_run_and_output():
    (first, u), (second, v) = resonance(150, 0), resonance(250, 1)
    one = np.column_stack([first, resonance(150, 0)[0] / 2])
    other = np.column_stack([second, spoilt(second / 2, [40, 90, 200])])
    one[:, 1] += 0.05 * np.random.default_rng(2).standard_normal(150)
    other[:, 1] += 0.05 * np.random.default_rng(3).standard_normal(250)
    other[10:20, 0] = np.nan
    data = Data.from_arrays([one, other], [u, v])
    rows = ", ".join(f"{row} of run {data.runs[1].label}" for row in (40, 90, 200))
    with pytest.warns(GPSSMWarning, match=rf"{data.columns.outputs[1]!r} .* row {rows} \(") as said:
        gpssm.fit(data, **QUICK)
    assert len(said) == 1


@pytest.mark.parametrize("kind", ["kicks", "rare demand", "read every other row", "bursts"])
def test_what_the_plant_really_does_is_kept(kind):
    rng = np.random.default_rng(0)
    noise, rare = rng.standard_normal(500), rng.random(500) < 0.04
    y = {
        "kicks": lfilter([1], [1, -0.9], 0.1 * noise + rare),
        "rare demand": rare * rng.integers(1, 4, 500).astype(float),
        "read every other row": np.where(np.arange(500) % 2, np.nan, rare * (1 + noise**2)),
        "bursts": noise * np.where(np.arange(500) % 125 < 15, 6, 1),
    }[kind]
    with warnings.catch_warnings():
        warnings.simplefilter("error", GPSSMWarning)
        fit = gpssm.fit(Data.from_arrays(y), **QUICK)
    assert "does not learn" not in fit.summary()


@pytest.mark.filterwarnings("error::gpssm.GPSSMWarning")
def test_the_models_own_misses_at_an_inputs_steps_are_kept():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.standard_normal(30), 16)
    y = lfilter([0.8, -0.44], [1, -0.8], u) + 0.03 * rng.standard_normal(len(u))
    fit = gpssm.fit(Data.from_arrays(y, u), feedthrough=False, **QUICK)
    assert "does not learn" not in fit.summary()


@pytest.mark.parametrize(("glitch", "limit"), [(2.0, 9.0), (9999.0, 2.0)])
@pytest.mark.parametrize("seed", range(2))
def test_a_controllers_reaction_is_not_a_glitchs_cause(glitch, limit, seed):
    rng, x, table = np.random.default_rng(seed), 0.0, []
    for row, reference in enumerate(0.3 * rng.standard_normal(500)):
        y = x + 0.05 * rng.standard_normal() + glitch * (row % 125 == 60)
        table.append((y, np.clip(reference - 0.8 * y, -limit, limit)))
        x = 0.9 * x + 0.5 * table[-1][1] + 0.02 * rng.standard_normal()
    with pytest.warns(GPSSMWarning, match="does not learn"):
        fit = gpssm.fit(Data.from_arrays(*np.transpose(table)), **QUICK)
    assert np.sqrt(fit.observation_noise.item()) < 0.07


def test_one_outlier_beside_a_step_does_not_excuse_the_rest():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.standard_normal(8), 80)
    y = lfilter([0, 0.2], [1, -0.8], u) + 0.05 * rng.standard_normal(len(u))
    rows = [30, 130, 210, 370, 450, 530, np.abs(np.diff(u)).argmax() + 2]
    y[rows] += 0.7
    with pytest.warns(GPSSMWarning, match="and 2 more"):
        gpssm.fit(Data.from_arrays(y, u), **QUICK)


def test_outliers_that_time_left_in_are_not_said_to_be_out(monkeypatch):
    def late(model, series, budget):
        found, budget.deadline = outliers(model, series, budget), 0.0
        return found

    monkeypatch.setattr(searching, "outliers", late)
    y, u = resonance(400, 0)
    with pytest.warns(GPSSMWarning, match="no time to fit without them") as said:
        fit = gpssm.fit(Data.from_arrays(spoilt(y, [31, 140, 205, 333]), u), **QUICK)
    assert len(said) == 1 and "no time" in fit.summary()


@pytest.mark.parametrize("seed", range(6))
def test_a_code_that_a_controller_answers_is_blanked_at_once(seed):
    rng, x, table = np.random.default_rng(seed), 0.0, []
    for row, reference in enumerate(np.repeat(rng.uniform(-1, 1, 20), 30)):
        y = 9999 if row in (107, 283, 470) else x + 0.05 * rng.standard_normal()
        table.append((y, np.clip(reference - 0.8 * y, -3, 3) + 0.1 * rng.standard_normal()))
        x = 0.7 * x + 0.5 * table[-1][1]
    with pytest.warns(GPSSMWarning, match="9999 in row 107, 283, 470"):
        assert np.nanmax(without_glitches(Data.from_arrays(*np.transpose(table)))[0].y) < 3
