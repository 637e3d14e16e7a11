"""The poster's figures and claims, on simulated kinks.

python benchmarks/poster.py [--out docs/figures] [--seeds 10] [figures noise size inducing]
"""

import argparse
from pathlib import Path

import jax
import kink
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tables import print_table

import gpssm
from gpssm.inference.packing import pack
from gpssm.prediction.estimation import estimate_states

TRUTH, FITTED = "tab:blue", "tab:red"
WIDE_GRID = np.linspace(-3.6, 1.6, 200)


def series(rows, sensor_variance, seed=0):
    return kink.simulate(kink.kink, kink.PROCESS_SD, np.sqrt(sensor_variance), rows, seed)


def fitted(y, method, sensor_variance, inducing=16):
    """One start and a given number of points, so that methods differ in nothing else."""
    return kink.fit_map(y, method, sensor_variance, inducing=inducing, starts=1)


def draw_posterior(axes, fit):
    posterior = fit.transition(WIDE_GRID)
    mean, reach = posterior.mean[:, 0], 1.96 * posterior.std[:, 0]
    axes.fill_between(WIDE_GRID, mean - reach, mean + reach, color=FITTED, alpha=0.25, lw=0)
    axes.plot(WIDE_GRID, mean, color=FITTED, label="q(f), with its 95% band")
    axes.set(xlabel="x[t]", ylabel="x[t+1]", xlim=WIDE_GRID[[0, -1]], ylim=(-4.2, 2.0))


def figure_2(out):
    x, y = series(40, 0.08)
    fit, data = fitted(y, "slf", 0.08), gpssm.Data.from_arrays(y)
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
    draw_posterior(left, fit)
    points, smoothed = fit.inducing_points[:, 0], fit.smooth(data)
    left.plot(points, fit.transition(points).mean, "o", color=FITTED, label="inducing points")
    mean, reach = smoothed.mean[:, 0], 1.96 * smoothed.std[:, 0]
    left.errorbar(
        mean[:-1], mean[1:], reach[1:], reach[:-1], "none", color="k", lw=0.6, label="q(x)"
    )
    left.set_title("q(f) from q(x)")
    left.legend(loc="lower left")

    member, units, shown = fit.record.members[0], fit.record.units, np.arange(12)
    draws = member.model.draws(6, np.random.default_rng(0))
    states = estimate_states(member, draws, pack([units.steps(data.runs[0])]))
    states = units.states(1).restored_gaussian(jax.tree.map(lambda s: s[:, shown], states))
    for shift, mean, cov in zip(np.linspace(-0.3, 0.3, 6), *states, strict=True):
        right.errorbar(
            shown + shift, mean[:, 0], 1.96 * np.sqrt(cov[:, 0, 0]), fmt="k.", lw=0.6, ms=3
        )
    right.hlines(x[shown], shown - 0.4, shown + 0.4, color=TRUTH, label="true state")
    right.plot(shown, y[shown], "x", color=FITTED, label="reading")
    right.set(title="x filtered under six draws of v (95% intervals)", xlabel="t", ylabel="x[t]")
    right.legend(loc="lower right")
    figure.savefig(out / "figure_2.png", dpi=90)


def figure_3(out):
    y = series(600, 0.08)[1]
    figure, pair = plt.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
    for axes, method in zip(pair, ("mean-field", "slf"), strict=True):
        fit = fitted(y, method, 0.08)
        axes.plot(y[:-1], y[1:], ".", color=TRUTH, alpha=0.15, label="observed pairs")
        axes.plot(WIDE_GRID, kink.kink(WIDE_GRID), color=TRUTH, label="true f")
        draw_posterior(axes, fit)
        axes.set_title(f"{method}: the band covers {kink.score_map(fit)['coverage']:.0%} of f")
    pair[0].legend(loc="lower left")
    figure.savefig(out / "figure_3.png", dpi=90)


def figures(out, _):
    figure_2(out)
    figure_3(out)


def noise(out, seeds):
    methods, variances = (
        ("mean-field", "slf", "mean-field-optimal", "optimal"),
        (0.008, 0.03, 0.08, 0.25),
    )
    scores = pd.DataFrame(
        {"method": method, "R": variance, "seed": seed}
        | kink.score_map(fitted(series(190, variance, seed)[1], method, variance))
        for method in methods
        for variance in variances
        for seed in range(seeds)
    )
    figure, pair = plt.subplots(1, 2, figsize=(11, 3.6), layout="constrained")
    for axes, column in zip(pair, ("process sd", "coverage"), strict=True):
        for method in methods:
            by_noise = scores[scores["method"] == method].groupby("R")[column]
            style = "o--" if "mean" in method else "o-"
            colour = "tab:green" if "optimal" in method else FITTED
            axes.errorbar(
                variances, by_noise.mean(), by_noise.sem(), fmt=style, color=colour, label=method
            )
        axes.axhline(
            kink.PROCESS_SD if column == "process sd" else 0.95, color=TRUTH, label="ideal"
        )
        axes.set(xscale="log", xlabel="sensor variance R", ylabel=column)
    pair[0].legend()
    figure.savefig(out / "noise_bias.png", dpi=90)
    means = scores.groupby(["method", "R"])[["process sd", "coverage"]].mean()
    rows = [(m, *(f"{q:.3f} / {c:.0%}" for q, c in means.loc[m].to_numpy())) for m in methods]
    title = f"Learnt process sd (truth {kink.PROCESS_SD}) / coverage of f, mean of {seeds} series"
    print_table(title, ["", *(f"R = {variance}" for variance in variances)], rows)


def size(*_):
    def row(rows):
        y = series(rows, 0.008)[1]
        counts = [fitted(y, m, 0.008).record.members[0].numbers for m in ("slf", "free-form")]
        return rows, *counts, *(f"{8 * count / 1024:.1f}" for count in counts)

    header = ["T", "numbers, slf", "numbers, free-form", "KiB, slf", "KiB, free-form"]
    print_table("Parameters against T", header, map(row, (64, 256, 1024, 4096)))


def inducing(*_):
    counts = (4, 6, 8, 12, 16)

    def row(rows):
        y = series(rows, 0.008)[1]
        bounds = np.array([sum(fitted(y, "slf", 0.008, count).bound.values()) for count in counts])
        lost = bounds.max() - bounds
        return rows, *(f"{nats:.1f}" for nats in lost), counts[np.argmax(lost < 3)], np.log2(rows)

    header = ["T", *(f"M = {count}" for count in counts), "fewest within 3 nats", "log₂ T"]
    print_table(
        "Nats of the bound lost to fewer inducing points", header, map(row, (64, 256, 1024, 4096))
    )


PARTS = {"figures": figures, "noise": noise, "size": size, "inducing": inducing}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--out", type=Path, default=Path("docs/figures"))
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    gpssm.enable_compile_cache()
    for part in arguments.parts or PARTS:
        PARTS[part](arguments.out, arguments.seeds)
