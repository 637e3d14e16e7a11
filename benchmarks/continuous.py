"""Continuous time and known physics, with default options.

python benchmarks/continuous.py --data FOLDER [oscillators parameters]
"""

import argparse
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
from tables import print_table

import gpssm

OSCILLATORS = {
    "van_der_pol_regular": "0.60 / 0.13",
    "van_der_pol_irregular": "0.41 / 0.21",
    "fitzhugh_nagumo_gap": "0.09 / 0.07",
}
RATES = {"birth": 1.0, "predation": 0.5, "death": 0.8, "conversion": 0.25}


def oscillator_scores(folder, name, seed, **options):
    """Mean negative log density and MSE of the noise-free rows, with sensor noise included."""
    table = pd.read_csv(folder / f"{name}.csv")
    train, truth = (
        gpssm.Data(table[table["part"] == part], ["x1", "x2"], time="time")
        for part in ("train", "truth")
    )
    fit = gpssm.fit(train, continuous=True, seed=seed, progress=False, **options)
    if truth.t[0] > train.t[-1]:
        forecast = fit.forecast(train, truth)
        errors, density = forecast.mean - truth.y, forecast.log_density(truth)
    else:
        states = fit.smooth(train, times=truth.t)
        errors = states.mean[:, :2] - truth.y
        variance = states.std[:, :2] ** 2 + np.diag(fit.observation_noise)
        density = -0.5 * (errors**2 / variance + np.log(2 * np.pi * variance))
    return -density.mean(), (errors**2).mean(), fit.record.account.seconds


def oscillators_table(folder, seeds):
    def row(name):
        scores = np.array([oscillator_scores(folder, name, seed) for seed in range(seeds)])
        density, error, seconds = scores.mean(0)
        each = ", ".join(f"{density:.2f} / {error:.3f}" for density, error, _ in scores)
        return name, OSCILLATORS[name], f"{density:.2f} / {error:.3f}", each, seconds

    header = ["", "GP-ODE", "gpssm", "each seed", "seconds"]
    print_table("Negative log density / MSE", header, map(row, OSCILLATORS))


def predator_and_prey(x, u, p):
    prey, predator = x
    return jnp.array(
        [
            prey * (p["birth"] - p["predation"] * predator),
            predator * (p["conversion"] * prey - p["death"]),
        ]
    )


def simulated_populations(seed, rows=60):
    """Uneven times, noise of 3% on the logarithms per √time, and a sensor noise of 8%."""
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.1, 0.6, rows))
    logs, path = np.log([2.0, 1.0]) + 0.2 * rng.standard_normal(2), []
    birth, predation, death, conversion = RATES.values()
    for gap in np.diff(times, prepend=0.0):
        for _ in range(400):
            prey, predator = np.exp(logs)
            rates = np.array([birth - predation * predator, conversion * prey - death])
            logs = logs + rates * gap / 400 + 0.03 * np.sqrt(gap / 400) * rng.standard_normal(2)
        path.append(logs)
    return gpssm.Data.from_arrays(np.exp(path + 0.08 * rng.standard_normal((rows, 2))), t=times)


def parameters_table(*_):
    guesses = dict.fromkeys(RATES, gpssm.Positive(0.6))
    fits = [
        gpssm.fit(
            simulated_populations(seed),
            known=predator_and_prey,
            parameters=guesses,
            positive=True,
            progress=False,
        )
        for seed in range(20)
    ]

    def row(name):
        low, high = np.array([fit.parameters[name].interval(0.9) for fit in fits]).T
        covered = int(((low <= RATES[name]) & (RATES[name] <= high)).sum())
        return name, RATES[name], f"{covered} of 20", float(np.median(high - low))

    header = ["parameter", "truth", "90% interval covers it", "median width"]
    print_table("Lotka-Volterra plus a GP, on 20 simulated data sets", header, map(row, RATES))
    warned = sum(bool(fit.record.account.warnings) for fit in fits)
    seconds = np.median([fit.record.account.seconds for fit in fits])
    print(f"\n{warned} of 20 fits warned. The median fit took {seconds:.1f} s.")


TABLES = {"oscillators": oscillators_table, "parameters": parameters_table}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public records")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    gpssm.enable_compile_cache()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    for table in arguments.tables or TABLES:
        TABLES[table](arguments.data, arguments.seeds)
