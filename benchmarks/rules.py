"""What each rule of the default search is worth: the everyday records, with that rule left out.

python benchmarks/rules.py [--suite FOLDER] [--rows MOST]

Cells are geometric means of ratios, then the records that are 5% worse, and 5% better.
Searches are remembered, so a kind of candidate is left out by striking it from their results.
"""

import argparse
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from suite import geometric_mean, scores, trial
from tables import print_table

import gpssm
from gpssm.expansion import stack
from gpssm.preparation import skew
from gpssm.search import by_folds, least_squares, stacking
from gpssm.search.halving import Search

SEARCH, FINISH, MEMORY = Search.run, by_folds.finished, {}


def searching(keep=lambda model: True):
    def run(self):
        key = self.series.readings.tobytes(), self.series.inputs.tobytes(), str(self.space)
        found = MEMORY[key] = MEMORY.get(key) or SEARCH(self)
        return [one for one in found if keep(one.model)] or found  # under feedback, all may go

    return patch.object(Search, "run", run)


def finish(chosen, *others):
    member = MEMORY[chosen.trained] = MEMORY.get(chosen.trained) or FINISH(chosen, *others)
    return replace(member, weight=chosen.weight)


def as_they_are(members, *_):
    return sorted(members, key=lambda one: -one.weight)


def steady(shares, *_):
    return (shares / shares.sum())[:, None, None]


def afresh(*arguments):
    return [patch.object(*arguments), patch.object(Search, "run", SEARCH)]


RULES = {
    "nothing": [],
    "more than 16 states": [searching(lambda model: model.states <= 16)],
    "lag models": [searching(lambda model: model.start != "lags")],
    "filter banks": [searching(lambda model: model.start != "filter bank")],
    "GPs of one projection": [searching(lambda m: all(gp.inducing.shape[1] > 1 for gp in m.gps))],
    "a second GP, and more": [searching(lambda model: len(model.gps) < 2)],
    "all GPs": [searching(lambda model: not model.gps)],
    "the filter's likelihood, with inputs": [
        searching(lambda model: model.open_loop or model.variables == model.states)
    ],
    "stacking: one model a fold": [
        patch.multiple(stacking, KEPT=1, LEAST_WEIGHT=1e-9, SHRINKAGE=1e3)
    ],
    "consensus across folds": [patch.object(by_folds, "by_consensus", as_they_are)],
    "the choice of the heaviest": [patch.object(stacking, "lead_of", lambda _, w, *__: w.argmax())],
    "teaching the heaviest": [patch.object(by_folds, "distilled", lambda members, *_: members[0])],
    "averaging precisions": [patch.object(stack, "joint_noise", lambda w, v: (w * v).sum(0))],
    "the allowance for new inputs": [patch.object(stack, "within_range", lambda *_: None)],
    "discounting a model that strays": [patch.object(stack, "REWEIGHTINGS", 0)],
    "weights by precision": [patch.object(stack, "by_precision", steady)],
    "the allowance for drift": [patch.object(stack, "DRIFT_ROWS", 0)],
    "the limit on doubt": [patch.object(stack, "MOST_DOUBT", np.inf)],
    "the log scale": [patch.object(skew, "CLEAR", np.inf)],
    "dead time": {"delay": 0},
    "feedthrough": {"feedthrough": False},
    "the stability penalty": afresh(least_squares, "STIFFNESS", 0.0),
    "tempering": afresh(least_squares, "correlation_span", lambda errors: 1.0),
}


@cache
def measured(folder, name):
    (train, pairs), found = trial(folder, name), {}
    MEMORY.clear()
    for rule, changes in RULES.items():
        options = changes if isinstance(changes, dict) else {}
        with ExitStack() as context:
            usual = [searching(), patch.object(by_folds, "finished", finish)]
            for change in usual + ([] if options else changes):
                context.enter_context(change)
            fit = gpssm.fit(train, progress=False, **options)
            alone = scores(fit.heaviest(), train, pairs)["rmse"]
            found[rule] = {"alone": alone, **scores(fit, train, pairs)}
    return found


def row(folder, names, rule):
    now, without = (
        pd.DataFrame([measured(folder, n)[k] for n in names]) for k in ("nothing", rule)
    )
    ratios = without / now
    return rule, *(
        f"{geometric_mean(own):.2f} ({(own > 1.05).sum()}, {(own < 1 / 1.05).sum()})"
        for own in (ratios[score] for score in ("rmse", "interval", "alone"))
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, default=Path(__file__).parents[2] / "shared/suite")
    parser.add_argument("--rows", type=int, default=10_000, help="leave out longer records")
    given = parser.parse_args()
    folder = given.suite
    warnings.simplefilter("ignore")
    names = pd.read_csv(folder / "scores.csv").query("rows <= @given.rows")["name"]
    header = ["left out", "RMSE", "interval score", "RMSE of the heaviest"]
    print_table("Rules", header, (row(folder, names, rule) for rule in list(RULES)[1:]))
