"""A search on more rows than are held at once, and one shared among processes."""

import numpy as np
import pytest
from scipy.signal import lfilter

import gpssm
from gpssm.search import by_folds
from tests.systems import in_two_processes, lag_data


def test_the_posterior_is_that_of_all_the_rows(monkeypatch):
    for name in ("SEARCHED_ROWS", "GROWN_ROWS", "TRAINED_ROWS"):
        monkeypatch.setattr(by_folds, name, 2000)
    rng = np.random.default_rng(0)
    u = rng.standard_normal(50_000)
    x = lfilter([0, 0.5], [1, -0.7], u)
    noise = 0.1 * rng.standard_normal(len(u))
    data = gpssm.Data.from_arrays(x + noise, u)
    line = gpssm.fit(data, states=1, inducing=0, starts=1).linearise([0.0], [0.0])
    # The Cramér-Rao bound, from the output's derivatives in A and B.
    slopes = np.column_stack([lfilter([0, 1], [1, -0.7], one) for one in (x, u)])
    least = 0.1 * np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))
    assert [line.A_std.item(), line.B_std.item()] == pytest.approx(least, rel=0.15)
    likeliest = [0.7, 0.5] + np.linalg.lstsq(slopes, noise)[0]
    assert (np.abs([line.A.item(), line.B.item()] - likeliest) < 0.5 * least).all()


def test_two_processes_each_search_half_of_the_folds(tmp_path):
    script = """
from gpssm.search.halving import Search
run, calls = Search.run, []
Search.run = lambda self: calls.append(None) or run(self)
fit = gpssm.fit(lag_data(), devices=jax.devices())
assert len(calls) == 2
try:
    gpssm.fit(lag_data(jax.process_index()), devices=jax.devices())
    sys.exit("different data were accepted")
except gpssm.FitError:
    pass
"""
    fits = [*in_two_processes(script, tmp_path), gpssm.fit(lag_data())]
    first, second, alone = (fit.forecast(*lag_data(1).split(0.2)) for fit in fits)
    assert np.array_equal(first.mean, second.mean)
    assert np.abs(first.mean - alone.mean).max() < 1e-6
