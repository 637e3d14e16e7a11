"""Long records, and objectives that are shared among devices."""

import functools
import operator

import jax
import numpy as np
import pytest
from jax.sharding import Mesh
from numpy.testing import assert_allclose

from gpssm import DataError
from gpssm.backend import compiling
from gpssm.inference import smoothing
from gpssm.inference.packing import pack_blocks, steps_of
from gpssm.model.layout import Layout
from gpssm.training import data_term as data_terms
from gpssm.training import problem, windows
from gpssm.training.windows import Windows
from tests.small_models import (
    LINE,
    data_term,
    linear_model,
    linear_oracle,
    nonlinear_model,
    ravel,
    runs_for,
)
from tests.systems import in_two_processes, lag, lag_data, quick_fit, rmse

POINTS, INPUTS = np.linspace(-1, 1, 9), np.linspace(-1, 1, 9)


def shrink(monkeypatch, window, count):
    for name, value in {"WINDOW": window, "WARM_UP": window // 4, "BATCH": count * window}.items():
        monkeypatch.setattr(windows, name, value)


def test_a_window_scores_its_rows_given_the_warm_up(monkeypatch):
    shrink(monkeypatch, 32, 1)
    model, rng = linear_model(0), np.random.default_rng(0)
    oracle, inputs = linear_oracle(model), rng.standard_normal((48, 1))
    readings = oracle.simulate(inputs, rng)
    source = Windows([steps_of(readings, inputs)], 32)
    batch = next(one for _ in range(20) if (one := source.batch(rng)).warm_ups)
    scored = data_terms.DataTerm("adf", model, batch, 32)

    def evidence(first, last):
        return oracle.smoothed([(readings[first:last], inputs[first:last])]).log_likelihood

    value = scored(ravel(model), np.zeros((1, len(ravel(model)))))[0]
    assert value == pytest.approx(evidence(16, 48) - evidence(16, 24), abs=1e-8)


def test_windows_agree_with_the_whole_record(monkeypatch):
    data = lag_data(rows=1500)
    monkeypatch.setattr(problem, "LONGEST_BLOCK", 192)
    whole = quick_fit(data)
    shrink(monkeypatch, 96, 8)
    monkeypatch.setattr(problem, "LONG", 1000)
    sampled = quick_fit(data)
    assert (whole.record.account.sampled, sampled.record.account.sampled) == (False, True)
    first, second = (fit.transition(POINTS, INPUTS) for fit in (whole, sampled))
    assert (np.abs(first.mean - second.mean) < 3 * np.hypot(first.std, second.std)).all()
    assert rmse(second.mean, lag(POINTS, INPUTS)) < 0.02
    assert np.median(second.std / first.std) == pytest.approx(1, abs=0.2)
    runs = functools.reduce(operator.add, [lag_data(seed) for seed in range(6)])
    assert not quick_fit(runs, initial_state=([0.0], 1e-4)).record.account.sampled
    with pytest.raises(DataError, match="all rows train at once"):
        quick_fit(lag_data(rows=100_001), method="free-form")


@pytest.mark.parametrize("method", ["first-order", pytest.param("slf", marks=pytest.mark.slow)])
def test_an_accelerators_batched_program_gives_the_same_objective(monkeypatch, method):
    model, rng = nonlinear_model(0, LINE), np.random.default_rng(0)
    steps = pack_blocks([steps_of(*run) for run in runs_for(model, 0)] * 2, 32)
    offsets = 0.1 * rng.standard_normal((2, Layout(LINE).size))
    expected = data_term(method, model, steps, block=32)(ravel(model), offsets)
    for module in (compiling, smoothing, data_terms):
        monkeypatch.setattr(module, "on_cpu", lambda: False)
    batched = data_term(method, model, steps, block=32, mesh=Mesh(jax.devices()[:1], "blocks"))
    for found, wanted in zip(batched(ravel(model), offsets), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-7, atol=1e-8)


def test_two_processes_give_the_fit_of_one(tmp_path, monkeypatch):
    script = """
from gpssm.training import problem
problem.LONGEST_BLOCK = 192
fit = quick_fit(lag_data() + lag_data(1) + lag_data(2), method="adf", devices=jax.devices())
"""
    first, second = (fit.transition(POINTS, INPUTS) for fit in in_two_processes(script, tmp_path))
    monkeypatch.setattr(problem, "LONGEST_BLOCK", 192)
    alone = quick_fit(lag_data() + lag_data(1) + lag_data(2)).transition(POINTS, INPUTS)
    assert np.array_equal(first.mean, second.mean)
    # Sums in another order round differently, and training stops anywhere within 0.3 nats,
    # which is a move of √0.6 standard deviations.
    assert (np.abs(first.mean - alone.mean) < 0.6**0.5 * alone.std).all()


def test_devices_must_be_jaxs_own():
    with pytest.raises(DataError, match=r"some of jax\.devices"):
        quick_fit(lag_data(), devices=["gpu"])
