"""The jobs that users wait for, in CPU seconds summed over cores.

python benchmarks/speed.py --data FOLDER [library physics large command]

It uses only the released interface, so another version's interpreter can run it too.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from itertools import cycle
from pathlib import Path

import continuous
import kink
import numpy as np
from scipy.signal import lfilter
from tables import print_table

import gpssm


def plant(rows, seed=0):
    """A resonance behind a valve that saturates, read with noise of sd 0.05."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1.5, 1.5, rows), 4)[:rows]
    y = lfilter([0, 0.2, 0.1], [1, -1.4, 0.7], np.tanh(2 * u))
    return gpssm.Data.from_arrays(y + 0.05 * rng.standard_normal(rows), u)


def once(call):
    began = time.process_time()
    return call(), time.process_time() - began


def twice(call, repeats=1):
    """The seconds of a first call, which compiles, and of each later one."""
    return once(call)[1], once(lambda: [call() for _ in range(repeats)])[1] / repeats


def library(folder):
    (history, test), data = plant(1000, 1).split(0.1), plant(1000)
    fit, seconds = once(lambda: gpssm.fit(data))
    yield "default fit, 1,000 rows", seconds, ""
    quick = {"states": 2, "starts": 1}
    yield "the same with `states=2, starts=1`", *twice(lambda: gpssm.fit(data, **quick))
    yield "forecast, 100 steps of 200 paths", *twice(lambda: fit.forecast(history, test[:100]), 5)
    yield "`evaluate`, 900 rows", *twice(lambda: fit.evaluate(test, history))
    yield "`smooth`, 1,000 rows", *twice(lambda: fit.smooth(data))
    observer = fit.observer()
    yield "`observer().update`", *twice(lambda: observer.update(test.y[0], test.u[0]), 500)
    yield "`refit` on 100 more rows", *twice(lambda: fit.refit(data + history))
    # Fits of the five series differ threefold in time, so later calls take each in turn.
    series = cycle(kink.published_series(folder, 0.008))
    yield (
        "the kink at R = 0.008, `slf`",
        *twice(lambda: kink.fit_map(next(series), "slf", 0.008), 5),
    )
    flow, seconds = once(lambda: gpssm.fit(data, continuous=True, inducing=16, **quick))
    yield "`continuous=True, states=2, inducing=16, starts=1`", seconds, ""
    yield "its `evaluate`, 900 rows", *twice(lambda: flow.evaluate(test, history))


def physics(folder):
    """It shares no compiled program with any other job, so a first call finds none."""
    pelts = gpssm.read(folder / "lynx_hare.csv", outputs=["hare", "lynx"], time="time")
    guesses = dict(zip(continuous.RATES, map(gpssm.Positive, (1.0, 0.05, 1.0, 0.05)), strict=True))
    model = {"known": continuous.predator_and_prey, "parameters": guesses, "positive": True}
    fit = partial(gpssm.fit, pelts[:15], continuous=True, **model)
    yield "Lotka-Volterra plus a GP, 15 rows", *twice(fit)


def large(_):
    history, test = plant(1000, 1).split(0.1)
    for label, rows, options in (
        ("`states=2, inducing=256, starts=1`", 1000, {"states": 2, "inducing": 256, "starts": 1}),
        ("default fit", 1_000_000, {}),
    ):
        fit, seconds = once(lambda rows=rows, options=options: gpssm.fit(plant(rows), **options))
        error = np.sqrt(np.mean((fit.forecast(history, test).mean - test.y) ** 2))
        yield f"{label}, {rows:,} rows (RMSE {error:.3f})", seconds, ""


def command(folder):
    def seconds(*arguments):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        environment = os.environ | {"GPSSM_CACHE": cache, "NUMBA_CACHE_DIR": cache}
        line = [sys.executable, "-m", "gpssm", *map(str, arguments)]
        subprocess.run(line, env=environment, cwd=cache, check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    file = folder.resolve() / "gas_furnace.csv"
    with tempfile.TemporaryDirectory() as cache:
        for label, *arguments in (
            ("`gpssm --help`", "--help"),
            ("`gpssm fit`, 296 rows", "fit", file, "--outputs", "y", "--inputs", "u", "-o", "m"),
            ("`gpssm evaluate`", "evaluate", "m", file),
        ):
            yield label, seconds(*arguments), seconds(*arguments)


if __name__ == "__main__":
    groups = {group.__name__: group for group in (library, physics, large, command)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="all by default")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public records")
    given = parser.parse_args()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    for name in given.groups or groups:
        print_table(name, ["job", "first call", "later calls"], groups[name](given.data))
