"""Defaults on public records. The full tables are in benchmarks/accuracy.py."""

import pandas as pd

import gpssm
from benchmarks.kink import fit_map, score_map
from tests.systems import coverage, rmse


def test_dryer_is_simulated_from_its_inputs(shared_data):
    train, test = gpssm.read(shared_data / "dryer.csv", outputs="y", inputs="u").split(0.5)
    forecast = gpssm.fit(train, progress=False).forecast(train, test)
    assert rmse(forecast.mean, test.y) <= 0.125
    assert coverage(forecast, test.y) >= 0.85


def test_the_kink_is_recovered(shared_data):
    table = pd.read_csv(shared_data / "kink.csv").query("obs_var == 0.008 and sequence == 1")
    scores = score_map(fit_map(table["y"].to_numpy(), "slf", 0.008))
    assert scores["mse"] < 0.001
    assert scores["log density"] > 2.3
