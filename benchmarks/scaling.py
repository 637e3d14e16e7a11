"""The bound's trainer and its calls, as one size at a time grows. Each case has a core to itself.

python benchmarks/scaling.py [passes rows states inducing runs methods continuous windows]

`passes` times one gradient on all the rows, and takes seconds. The rest fit, and take minutes each.
"""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy.signal import lfilter
from tables import print_table

import gpssm
from gpssm.backend import compiling
from gpssm.preparation.options import Options
from gpssm.preparation.prepared import prepare
from gpssm.selection.proposals import plans, propose
from gpssm.training import problem
from gpssm.variational.methods import OFFERED, SEARCHED

USUAL = {"rows": 1000, "runs": 1, "states": 2, "inducing": 16, "method": "adf", "continuous": False}
CONTINUOUS_METHODS = ("slf", "ekf", "optimal", "adf", "particle", "mean-field")
AXES = {
    "rows": [{"rows": 10**power} for power in range(2, 7)],
    "states": [{"states": states} for states in (1, 4, 8, 12)],
    "inducing": [{"inducing": count} for count in (64, 256)],
    "runs": [{"runs": runs, "rows": 100} for runs in (10, 100, 1000)],
    "methods": [{"method": name, "rows": 100} for name in OFFERED if name not in SEARCHED],
    "continuous": [{"continuous": True, "rows": rows} for rows in (1000, 10_000)]
    + [{"continuous": True, "method": method, "rows": 100} for method in CONTINUOUS_METHODS],
    "windows": [{"rows": 60_000}, {"rows": 60_000, "whole": True}],
}
PASSES = [
    ("rows", 1000, {}),
    ("rows", 10_000, {}),
    ("runs", 10, {"rows": 100}),
    ("runs", 100, {"rows": 100}),
    ("steps", 1, {}),
]
COLUMNS = ["fit", "pass", "forecast", "smooth", "evaluate", "load", "compiling", "peak GB", "RMSE"]


def plant(rows, runs, seed):
    """A resonance behind a valve that saturates, read with noise of sd 0.05."""
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-1.5, 1.5, (runs, rows)), 4, axis=1)[:, :rows]
    y = lfilter([0, 0.2, 0.1], [1, -1.4, 0.7], np.tanh(2 * u))
    return gpssm.Data.from_arrays(list(y + 0.05 * rng.standard_normal(y.shape)), list(u))


def measure(case):
    """Seconds for each call less any compiling, which is summed apart."""
    os.sched_setaffinity(0, {case.pop("core")})
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    if case.pop("whole", False):
        problem.LONG = np.inf
    compile_, compiling_seconds = compiling.Program._compile, [0.0]

    def timed_compile(*arguments, **options):
        before, began = compiling_seconds[0], time.perf_counter()
        result = compile_(*arguments, **options)
        compiling_seconds[0] = before + time.perf_counter() - began
        return result

    compiling.Program._compile, seconds = timed_compile, []

    def timed(call):
        began = time.perf_counter() - compiling_seconds[0]
        result = call()
        seconds.append(time.perf_counter() - compiling_seconds[0] - began)
        return result

    data, (history, test) = (
        plant(case.pop("rows"), case.pop("runs"), 0),
        plant(1000, 1, 1).split(0.1),
    )
    fit = timed(lambda: gpssm.fit(data, starts=1, **case))
    record, lead = fit.record, fit.record.members[0]
    prepared = prepare(data, record.options, record.units)
    whole = problem.Problem.of(
        prepared.task, prepared.runs, None, record.block, lead.model.longest_step
    )
    objective, rng = whole.objective(lead, fit.method), np.random.default_rng(0)
    numbers = objective.start.numbers
    timed(lambda: objective.term(numbers, np.zeros((1, len(objective.free))), rng))
    timed(lambda: fit.forecast(history, test[:100]))
    timed(lambda: fit.smooth(data))
    scores = timed(lambda: fit.evaluate(test, history)).scores
    with tempfile.NamedTemporaryFile() as file:
        fit.save(file.name)
        timed(lambda: gpssm.load(file.name))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    error = scores.query("horizon == 'simulation' and model == 'gpssm'")["rmse"].item()
    return *seconds, compiling_seconds[0], peak, error


def objective_of(rows, runs, steps=None, method="adf", states=2, inducing=16):
    """At the first guess, without windows. With `steps` between rows, time is continuous."""
    options = Options(
        states=states, inducing=inducing, starts=1, method=method, continuous=bool(steps)
    )
    prepared = prepare(plant(rows, runs, 0), options)
    with patch.object(problem, "LONG", np.inf):
        whole = problem.Problem.of(prepared.task, prepared.runs, longest_step=1.001 / (steps or 1))
        (start,) = propose(whole, plans(whole.task), np.random.default_rng(0))
        return whole.objective(start, method)


def one_pass(rows=1000, runs=1, steps=None):
    """In CPU seconds."""
    objective = objective_of(rows, runs, steps)
    call = partial(objective.term, objective.start.numbers, np.zeros((1, len(objective.free))))
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=6))


def passes(core):
    os.sched_setaffinity(0, {core})
    for name, size, others in PASSES:
        small, large = (one_pass(**{name: times * size}, **others) for times in (1, 10))
        yield f"{size:,} {name}", 1e3 * small, 1e3 * large, large / small


def row(changes, core):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        figures = pool.submit(measure, USUAL | changes | {"core": core}).result()
    return ", ".join(f"{name} {value}" for name, value in changes.items()), *figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axes", nargs="*", help=f"any of passes, {', '.join(AXES)}; all by default")
    parser.add_argument("--core", type=int, default=0)
    arguments = parser.parse_args()
    for axis in arguments.axes or ["passes", *AXES]:
        if axis == "passes":
            header = ["size", "ms", "ms at ten times the size", "ratio"]
            print_table(axis, header, passes(arguments.core))
        else:
            print_table(axis, ["case", *COLUMNS], (row(one, arguments.core) for one in AXES[axis]))
