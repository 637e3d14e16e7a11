"""Recovering a noisy one-dimensional map: the kink, and other maps with R learnt."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import gpssm

Map = Callable[[np.ndarray], np.ndarray]
GRID = np.linspace(-3.15, 1.15, 100)
SENSOR_VARIANCES = (0.008, 0.08, 0.8)
PROCESS_SD = 0.05


def kink(x):
    return 0.8 + (x + 0.2) * (1 - 5 / (1 + np.exp(-2 * x)))


# Each map, with the standard deviations of its process and sensor noise.
OTHER_MAPS: dict[str, tuple[Map, float, float]] = {
    "Ricker (log form)": (lambda x: x + 2.6 * (1 - np.exp(x)), 0.1, 0.25),
    "sine": (lambda x: 2.6 * np.sin(x), 0.15, 0.15),
    "Gauss": (lambda x: np.exp(-6.2 * x**2) - 0.5, 0.03, 0.08),
    "sine, poor sensor": (lambda x: 2.6 * np.sin(x), 0.15, 0.4),
}


def simulate(f: Map, process_sd: float, sensor_sd: float, rows: int, seed: int):
    """The true states and the readings."""
    rng = np.random.default_rng(seed)
    x = np.full(rows, 0.5)
    for row in range(1, rows):
        x[row] = f(x[row - 1]) + process_sd * rng.standard_normal()
    return x, x + sensor_sd * rng.standard_normal(rows)


def published_series(folder: Path, sensor_variance: float) -> list[np.ndarray]:
    table = pd.read_csv(folder / "kink.csv").query("obs_var == @sensor_variance")
    return [series["y"].to_numpy() for _, series in table.groupby("sequence")]


def fit_map(y: np.ndarray, method: str, sensor_variance: float | None, **options) -> gpssm.Fit:
    data = gpssm.Data.from_arrays(y)
    return gpssm.fit(
        data, states=1, method=method, observation_noise=sensor_variance, progress=False, **options
    )


def score_map(fit: gpssm.Fit, f: Map = kink, grid: np.ndarray = GRID) -> dict[str, float]:
    """Of the true f under q(f)."""
    posterior = fit.transition(grid)
    error, std = posterior.mean[:, 0] - f(grid), posterior.std[:, 0]
    return {
        "mse": np.mean(error**2),
        "log density": np.mean(-0.5 * (error / std) ** 2 - np.log(std * np.sqrt(2 * np.pi))),
        "coverage": np.mean(np.abs(error) < 1.96 * std),
        "process sd": np.sqrt(fit.process_noise[0, 0]),
        "seconds": fit.record.account.seconds,
    }
