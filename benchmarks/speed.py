"""The everyday jobs, in CPU seconds summed over cores.

python benchmarks/speed.py --data FOLDER
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import accuracy
import kink
import numpy as np
from tables import print_table

import gpssm


def again(call, repeats=1):
    """The CPU seconds and the result of a call whose programs are compiled already."""
    result, began = call(), time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - began) / repeats, result


def command(cache, *arguments):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, began = spent(), time.perf_counter()
    environment = {**os.environ, "GPSSM_CACHE": cache}
    line = [sys.executable, "-m", "gpssm", *map(str, arguments)]
    subprocess.run(line, env=environment, cwd=cache, check=True, capture_output=True)
    return spent() - before, f"{time.perf_counter() - began:.2g} s by the clock"


def library_rows(folder):
    series = kink.published_series(folder, 0.008)
    seconds = [again(lambda y=y: kink.fit_map(y, "slf", 0.008))[0] for y in series]
    yield "kink, `slf`, second fit", np.mean(seconds), f"{min(seconds):.2g} to {max(seconds):.2g}"
    for starts in (3, 1):
        seconds, errors = [], []
        for name in accuracy.RECORDS:
            train, test = accuracy.read_record(folder, name).split(0.5)
            spent, fit = again(partial(gpssm.fit, train, states=4, method="adf", starts=starts))
            seconds.append(spent)
            errors.append(np.sqrt(((fit.forecast(train, test).mean - test.y) ** 2).mean()))
        ratio = np.exp(np.log(np.divide(errors, accuracy.RECORD_PEERS[3][1:])).mean())
        note = f"{min(seconds):.2g} to {max(seconds):.2g}; RMSE {ratio:.2f} of EnVI's"
        yield f"a standard record, 4 states, `starts={starts}`, second fit", np.mean(seconds), note
    observer = fit.observer()
    yield "`observer().update`", again(lambda: observer.update(test.y[0], test.u[0]), 2000)[0], ""
    yield "100 steps of 200 paths", again(lambda: fit.forecast(train, test[:100]), 20)[0], ""


def command_rows(folder):
    file = folder.resolve() / "gas_furnace.csv"
    fit = "fit", file, "--outputs", "y", "--inputs", "u", "-o", "model"
    with tempfile.TemporaryDirectory() as cache:
        yield "`gpssm --help`", *command(cache, "--help")
        for state in ("empty", "full"):
            yield f"`gpssm fit` on gas_furnace, {state} cache", *command(cache, *fit)
        yield "`gpssm evaluate`", *command(cache, "evaluate", "model", file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public records")
    folder, x = parser.parse_args().data, np.linspace(0, 1, 400)
    gpssm.enable_compile_cache()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    yardstick = min(timeit.repeat(lambda: np.exp(x).sum(), number=10_000, repeat=5)) * 100
    print(f"numpy.exp(x).sum() on 400 values takes {yardstick:.2f} µs.")
    for title, rows in (("Library", library_rows), ("Command", command_rows)):
        print_table(title, ["job", "CPU seconds", "note"], rows(folder))
