"""Accuracy with default options, beside published figures.

python benchmarks/accuracy.py --data FOLDER [kink maps records tanks silverbox plants others refit]
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import kink
import numpy as np
import pandas as pd
import plants
from linear_peer import best_linear_rmse
from tables import print_table

import gpssm

RECORDS = ("actuator", "ballbeam", "drive", "dryer", "gas_furnace")
BEST_PUBLISHED = np.array([0.446, 0.045, 0.332, 0.080, 1.19])
RECORD_PEERS = [
    ("training mean", 1.63, 0.073, 0.735, 0.824, 3.40),
    ("linear (N4SID)", 0.98, 52.0, 0.746, 0.115, 1.19),
    ("jax-sysid, small network", 0.52, "diverges", 0.51, 0.120, 1.26),
    ("EnVI", 0.657, 0.055, 0.703, 0.125, 1.39),
    ("PR-SSM, CBF-SSM (tuned per record)", 0.446, 0.045, 0.332, 0.080, 1.21),
]
TANKS_PEERS = [("linear", 0.588), ("nearest GP", 0.45), ("best black box", 0.306)]
KINK_PEER = ("best of EnVI and RGPSSM", "0.0046 / 1.28", "0.050 / 0.10", "0.336 / -1.04")


def simulation_scores(train, history, test, seed):
    fit = gpssm.fit(train, seed=seed, progress=False)
    forecast = fit.forecast(history, test)
    lower, upper = forecast.interval(0.95)
    return {
        "rmse": np.sqrt(((forecast.mean - test.y) ** 2).mean(0)),
        "log density": forecast.log_density(test).mean(),
        "coverage": ((lower <= test.y) & (test.y <= upper)).mean(),
        "seconds": fit.record.account.seconds,
        "states": fit.states,
    }


def over_seeds(train, history, test, seeds):
    runs = [simulation_scores(train, history, test, seed) for seed in range(seeds)]
    means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    return {**means, "each": ", ".join(f"{run['rmse'][0]:.3g}" for run in runs)}


def read_record(folder, name):
    return gpssm.read(folder / f"{name}.csv", outputs="y", inputs="u")


def kink_table(folder, _):
    def row(method, variances):
        for variance in variances:
            series = kink.published_series(folder, variance)
            mean = pd.DataFrame(
                [kink.score_map(kink.fit_map(y, method, variance)) for y in series]
            ).mean()
            yield f"{mean['mse']:.2g} / {mean['log density']:.2f}"

    def rows():
        yield KINK_PEER
        yield ("gpssm, `slf`", *row("slf", kink.SENSOR_VARIANCES[:2]), "")
        yield ("gpssm, `auto`", *row("auto", kink.SENSOR_VARIANCES))

    header = ["", *(f"R = {variance}" for variance in kink.SENSOR_VARIANCES)]
    print_table("Kink: MSE / log density of the true f", header, rows())


def maps_table(_, seeds):
    def row(name):
        f, *noise = kink.OTHER_MAPS[name]
        scores, methods = [], []
        for seed in range(seeds):
            x, y = kink.simulate(f, *noise, rows=600, seed=seed)
            fit, grid = (
                kink.fit_map(y, "auto", None),
                np.linspace(*np.quantile(x, [0.01, 0.99]), 100),
            )
            score = kink.score_map(fit, f, grid)
            sensor = np.sqrt(fit.observation_noise[0, 0])
            scores.append([score["mse"] / f(grid).var(), score["coverage"], sensor])
            methods.append(fit.method)
        return name, *np.mean(scores, axis=0), noise[1], ", ".join(methods)

    header = ["map", "MSE / variance of f", "coverage", "learnt sensor sd", "true", "methods"]
    print_table("Other maps, R learnt", header, map(row, kink.OTHER_MAPS))


def records_table(folder, seeds):
    splits = [read_record(folder, name).split(0.5) for name in RECORDS]
    ours = pd.DataFrame([over_seeds(train, train, test, seeds) for train, test in splits])
    ratios = ours["rmse"] / BEST_PUBLISHED
    rows = [
        *RECORD_PEERS,
        ("**gpssm**", *ours["rmse"]),
        ("each seed", *ours["each"]),
        ("over the best published", *ratios),
        *((name, *ours[name]) for name in ("coverage", "log density", "seconds")),
    ]
    print_table("Standard records: simulation RMSE", ["", *RECORDS], rows)
    print(f"\nGeometric mean of the ratios: {np.exp(np.log(ratios).mean()):.2f}")


def tanks_table(folder, seeds):
    train, test = (read_record(folder, f"cascaded_tanks_{part}") for part in ("train", "test"))
    ours = over_seeds(train, test[:50], test[50:], seeds)
    names = ["rmse", "each", "coverage", "log density", "seconds"]
    rows = [(*peer, *[""] * 4) for peer in TANKS_PEERS] + [("**gpssm**", *map(ours.get, names))]
    print_table("Cascaded Tanks: simulation RMSE in volts", ["", *names], rows)


def silverbox_table(folder, _):
    began, test = time.perf_counter(), read_record(folder, "silverbox_test_multisine")
    ours = simulation_scores(read_record(folder, "silverbox_train"), test[:50], test[50:], 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    figures = 1e3 * ours["rmse"].item(), ours["coverage"], time.perf_counter() - began, peak
    peers = [("linear", 6.96, "", "", ""), ("nearest GP", 0.301, "", "", "")]
    header = ["", "rmse", "coverage", "seconds", "peak GB"]
    print_table("Silverbox: simulation RMSE in mV", header, [*peers, ("**gpssm**", *figures)])


def plants_table(*_):
    def row(plant):
        u, y = plant(np.random.default_rng(1))
        train, test = gpssm.Data.from_arrays(y, u).split(0.5)
        scores = simulation_scores(train, train, test, seed=0)
        ratio = float(np.mean(scores["rmse"] / best_linear_rmse(y, u, len(train))))
        kind = "nonlinear" if plant in plants.NONLINEAR else "linear"
        return plant.__name__, kind, ratio, *map(scores.get, ("coverage", "states", "seconds"))

    header = ["plant", "kind", "RMSE over the best linear", "coverage", "states", "seconds"]
    print_table("Simulated plants", header, map(row, plants.NONLINEAR + plants.LINEAR))


def others_table(folder, _):
    def rows():
        for name, outputs, inputs in (
            ("tclab", ["y1", "y2"], ["u1", "u2"]),
            ("pendulum", ["theta", "omega"], None),
        ):
            data = gpssm.read(folder / f"{name}.csv", outputs=outputs, inputs=inputs, time="time")
            train, test = data.split(0.7)
            scores = gpssm.fit(train, progress=False).evaluate(test, train, horizons=[20]).scores
            for (horizon, output), pair in scores.groupby(["horizon", "output"], sort=False):
                yield name, output, horizon, *pair["rmse"], *pair["coverage"]

    header = ["record", "output", "horizon", "RMSE", "linear", "coverage", "linear"]
    print_table("Last 30% of two more records", header, rows())


def refit_table(folder, _):
    def row(name):
        data = read_record(folder, name)
        began = time.perf_counter()
        fit = gpssm.fit(data.split(0.5)[0], progress=False)
        seconds = [time.perf_counter() - began]
        for share in (0.51, 0.7):
            began = time.perf_counter()
            fit.refit(data.split(share)[0], progress=False)
            seconds.append(time.perf_counter() - began)
        return name, seconds[0], *(later / seconds[0] for later in seconds[1:])

    header = ["record", "first fit, s", "refit on 2% more rows", "on 40% more"]
    print_table("Refit time over first-fit time", header, map(row, ("gas_furnace", "drive")))


TABLES = {
    "refit": refit_table,
    "kink": kink_table,
    "maps": maps_table,
    "records": records_table,
    "tanks": tanks_table,
    "silverbox": silverbox_table,
    "plants": plants_table,
    "others": others_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public records")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--cache", action="store_true", help="reuse compiled programs on disk")
    arguments = parser.parse_args()
    if arguments.cache:
        gpssm.enable_compile_cache()
    warnings.simplefilter("ignore", gpssm.GPSSMWarning)
    for table in arguments.tables or TABLES:
        TABLES[table](arguments.data, arguments.seeds)
