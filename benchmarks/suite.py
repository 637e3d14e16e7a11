"""The default fit on the suite of records, beside its peers and the targets.

python benchmarks/suite.py [--suite FOLDER] [--seed N] [--cold | --outliers] [names]

A name is that of a record, or of a group: seen, unseen or long.

It uses only the released interface, so another version's interpreter can run it too.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tables import print_table

import gpssm

LONG = ("emps", "wiener_hammerstein", "bouc_wen")
# Kept out of view until the design had settled.
UNSEEN = (
    "armadillo_house",
    "blowflies",
    "f16",
    "industrial_dryer",
    "river_ubaye_snow",
    "sloshing",
    "soft_robot",
    "steam_generator",
)
LEAD_IN, HORIZON, ORIGINS, HISTORY = 50, 10, 20, 300


def trial(folder, name):
    """The training rows, and each pair of a history and the future that is scored."""
    table = pd.read_csv(folder / f"{name}.csv")
    y, u = (table.filter(regex=rf"^{letter}\d").to_numpy(float) for letter in "yu")
    whole, rows = gpssm.Data.from_arrays(y, u if u.size else None), (table["part"] == "train").sum()
    train, apart = whole[:rows], (table["part"] == "test-run").any()
    run, first = (whole[rows:], LEAD_IN) if apart else (whole, rows)
    if u.size:
        return train, [(run[:first], run[first:])]
    origins = np.linspace(first, len(run) - HORIZON, ORIGINS).astype(int)
    return train, [(run[max(0, at - HISTORY) : at], run[at : at + HORIZON]) for at in origins]


def spoilt(train):
    """With 3% of the readings off by 1.5 to 4.5 standard deviations."""
    rng, y = np.random.default_rng(0), train.y
    shifts = rng.choice([-1, 1], y.shape) * rng.uniform(1.5, 4.5, y.shape) * y.std(0)
    y = y + shifts * (rng.random(y.shape) < 0.03)
    return gpssm.Data.from_arrays(y, train.u if train.u.size else None)


def scores(fit, train, pairs):
    """In training standard deviations, pooled over the outputs."""
    forecasts = [fit.forecast(history, future) for history, future in pairs]
    parts = [(one.mean, *one.interval(0.95), one.future.y) for one in forecasts]
    mean, lower, upper, truth = np.concatenate(parts, axis=1) / train.y.std(0)
    missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return {
        "rmse": np.sqrt(np.mean((mean - truth) ** 2)),
        "interval": np.mean(upper - lower + 40 * missed),
        "coverage": np.mean(missed == 0),
    }


def measure(folder, name, seed, cold, outliers=False):
    """With `cold`, the seconds are all that this process has used by the end of the fit."""
    train, pairs = trial(folder, name)
    began = 0.0 if cold else time.process_time()
    fit = gpssm.fit(spoilt(train) if outliers else train, seed=seed, progress=False)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row = {"seconds": seconds, "GB": peak / 1e6, **scores(fit, train, pairs)}
    alone = scores(fit.heaviest(), train, pairs)["rmse"] if hasattr(fit, "heaviest") else np.nan
    units = row["rmse"] * train.y.std(0).mean()
    return row | {"alone": alone, "in units": units, "model": f"{fit.states}, {fit.method}"}


def in_new_process(folder, name, seed):
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, __file__, name, f"--suite={folder}", f"--seed={seed}", "--child"]
        caches = {"GPSSM_CACHE": empty, "NUMBA_CACHE_DIR": empty}
        return json.loads(subprocess.check_output(command, env=os.environ | caches))


def geometric_mean(ratios):
    return float(np.exp(np.log(ratios).mean())) if len(ratios) else np.nan


def summary(table):
    ratio, coverage = table["rmse"] / table["best_peer"], table["coverage"]
    return {
        "records": len(table),
        "RMSE over the best peer (0.80)": geometric_mean(ratio),
        "the same without inputs (0.95)": geometric_mean(ratio[table["inputs"] == 0]),
        "records above 1.25 (2)": (ratio > 1.25).sum(),
        "interval score over 0.1's (0.6)": geometric_mean(
            table["interval"] / table["released_interval"]
        ),
        "bands that cover 88 to 99% (17)": coverage.between(0.88, 0.99).sum(),
        "bands that cover under 70% (0)": (coverage < 0.7).sum(),
        "the heaviest member over the mix (1.2)": geometric_mean(table["alone"] / table["rmse"]),
        "CPU seconds": geometric_mean(table["seconds"]),
        "the most CPU seconds (90)": table["seconds"].max(),
    }


def scoreboard(folder, names, seed, cold, outliers):
    peers = pd.read_csv(folder / "scores.csv", index_col="name")
    everyday = [name for name in peers.index if name not in LONG]
    groups = {"seen": [n for n in everyday if n not in UNSEEN], "unseen": UNSEEN, "long": LONG}
    names = [one for name in names or everyday for one in groups.get(name, [name])]
    theirs, found = ["best_peer", "arx", "released", "released_interval"], {}
    ours = ["rmse", "in units", "alone", "interval", "coverage", "seconds", "GB", "model"]

    def row(name):
        job = in_new_process if cold else partial(measure, cold=False, outliers=outliers)
        own = found[name] = job(folder, name, seed)
        ratio = own["rmse"] / peers.loc[name, "best_peer"]
        return name, ratio, *map(own.get, ours), *peers.loc[name, theirs]

    print_table("Records", ["record", "over the best peer", *ours, *theirs], map(row, names))
    table = pd.DataFrame.from_dict(found, orient="index").join(peers)
    parts = {"all": everyday, "seen": groups["seen"], "unseen": UNSEEN}
    summaries = pd.DataFrame({k: summary(table[table.index.isin(v)]) for k, v in parts.items()})
    print_table("Everyday records (target)", ["", *parts], summaries.itertuples())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, the everyday records")
    parser.add_argument("--suite", type=Path, default=Path(__file__).parents[2] / "shared/suite")
    parser.add_argument("--seed", type=int, default=0)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--cold", action="store_true", help="a new process and cache for each")
    either.add_argument("--outliers", action="store_true", help=spoilt.__doc__.replace("%", "%%"))
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    if given.child:
        print(json.dumps(measure(given.suite, given.names[0], given.seed, cold=True)))
    else:
        scoreboard(given.suite, given.names, given.seed, given.cold, given.outliers)
