"""Wall seconds on whatever JAX finds. Run it twice, to compare a GPU with two cores:

python benchmarks/gpu.py [--suite FOLDER] [passes fits search]
JAX_PLATFORMS=cpu taskset -c 0,1 python benchmarks/gpu.py ...
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import jax
import numpy as np
from scaling import objective_of
from speed import plant
from suite import scores, trial
from tables import print_table

import gpssm

PASSES = [
    # method, rows, states, inducing points
    ("adf", 1000, 2, 16),
    ("adf", 1000, 2, 256),
    ("adf", 16_384, 4, 64),
    ("adf", 16_384, 8, 128),
    ("slf", 1000, 2, 16),
    ("slf", 16_384, 4, 64),
]


def twice(call):
    seconds = []
    for _ in range(2):
        began, result = time.perf_counter(), call()
        seconds.append(time.perf_counter() - began)
    return result, *seconds


def passes(_):
    """One gradient of the bound. The check is its value, on which all devices must agree."""
    for method, rows, states, inducing in PASSES:
        objective = objective_of(rows, 1, method=method, states=states, inducing=inducing)
        draws = np.zeros((objective.draws or 1, len(objective.free)))
        (value, _), *seconds = twice(partial(objective.term, objective.start.numbers, draws))
        yield (
            f"`{method}`, {rows:,} rows, {states} states, {inducing} points",
            *seconds,
            repr(value),
        )


def fits(_):
    """The check is the RMSE on new rows."""
    (history, test), data = plant(1000, 1).split(0.1), plant(1000)
    fit, *seconds = twice(lambda: gpssm.fit(data, method="adf", states=2, inducing=16, starts=1))
    forecast, *others = twice(lambda: fit.forecast(history, test))
    yield "`adf` fit, 1,000 rows", *seconds, np.sqrt(np.mean((forecast.mean - test.y) ** 2))
    yield "its forecast, 900 rows", *others, ""
    yield "`smooth`, 1,000 rows", *twice(lambda: fit.smooth(data))[1:], ""
    observer = fit.observer()
    yield "`observer().update`", *twice(lambda: observer.update(test.y[0], test.u[0]))[1:], ""


def search(folder):
    train, pairs = trial(folder, "wiener_hammerstein")
    began, fit = time.perf_counter(), gpssm.fit(train)
    seconds = time.perf_counter() - began
    yield "default fit, Wiener-Hammerstein", seconds, "", scores(fit, train, pairs)["rmse"]


if __name__ == "__main__":
    groups = {group.__name__: group for group in (passes, fits, search)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="all by default")
    parser.add_argument("--suite", type=Path, default=Path(__file__).parents[2] / "shared/suite")
    given = parser.parse_args()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    for name in given.groups or groups:
        title = f"{name}, where JAX finds {jax.devices()[0].device_kind}"
        print_table(title, ["job", "first call", "second", "check"], groups[name](given.suite))
