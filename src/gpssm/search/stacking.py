"""Weights: within a fold by its held-out rows, and across folds by agreement under new inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from gpssm.expansion.branches import Branches
from gpssm.expansion.loops import START
from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import log_likelihood
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Stacked, mixed
from gpssm.search.least_squares import Trained
from gpssm.search.validation import SHORT, Fold, log_error

SHORTLIST, KEPT = 8, 4  # in each fold
TEMPERATURE = 0.2  # in log error: how sharply the weights' prior prefers the better models
SHRINKAGE = 0.2  # of the weights towards that prior, as one block of rows can mislead
LEAST_WEIGHT = 0.1  # of the best simulation, which takes over where the others run away
ALIKE = 0.05  # of the error; models that differ by less count as one
STATES_TO_HALVE = 8  # a weight, as a large state is the worse one to hand to a controller
GP_COST = 1.3  # by which a model with GPs must beat a linear one to lead
MOST_MEMBERS = 12
REHEARSED_ROWS, EPISODE = 1500, 25


class Chosen(NamedTuple):
    trained: Trained
    weight: float
    error: float  # the log of its RMSE on the fold's held-out rows
    fold: Fold


def stacking_weights(errors: Sequence[np.ndarray]) -> np.ndarray:
    """The convex combination with the least held-out error. The best model comes first."""
    read = ~np.isnan(errors[0])
    scale = np.sqrt(np.nansum(errors[0] ** 2, axis=0) / np.maximum(read.sum(0), 1) + 1e-16)
    table = np.clip(np.nan_to_num([(one / scale)[read] for one in errors], nan=50), -50, 50).T
    logs = np.array([log_error(one) for one in errors])
    prior = np.maximum(np.exp((logs.min() - logs) / TEMPERATURE), 1e-9)
    penalty = np.diag(np.sqrt(SHRINKAGE * prior.sum() / prior))
    # Scaling the solution of this problem to a sum of one solves the constrained one.
    design = np.vstack([table / np.sqrt(len(table)), penalty, np.ones(len(errors))])
    weights = nnls(design, np.arange(len(design)) == len(design) - 1)[0]
    return weights / weights.sum()


def chosen_in(fold: Fold, models: Sequence[Trained]) -> list[Chosen]:
    """A few with their stacking weights, and then the best linear model, with none."""
    errors = {one: fold.errors(one.model) for one in models}
    logs = {one: log for one in models if np.isfinite(log := log_error(errors[one]))}
    ranking = sorted(logs, key=logs.__getitem__)
    if not ranking:
        return []

    def best(test: Callable[[Expansion], bool]) -> list[Trained]:
        return [one for one in ranking if test(one.model)][:1]

    distinct = list({round(logs[one], 3): one for one in ranking[::-1]}.values())[::-1]
    near = [one for one in ranking if logs[one] < logs[ranking[0]] + ALIKE]
    simplest = min(near, key=lambda one: len(one.model.numbers))
    linear, stable = best(lambda model: not model.gps), best(lambda model: model.open_loop)
    short = [*distinct[:SHORTLIST], *linear, *stable, *best(lambda model: not model.open_loop)]
    short = list(dict.fromkeys(short))
    weights = dict(zip(short, stacking_weights([errors[one] for one in short]), strict=True))
    kept = {one: weights[one] for one in sorted(short, key=weights.__getitem__)[-KEPT:]}
    kept = {one: weight for one, weight in kept.items() if weight > 0.03}
    for one in [*stable, simplest]:
        kept[one] = max(weights.get(one, 0.0), LEAST_WEIGHT)
    shares = [(one, weight / sum(kept.values())) for one, weight in kept.items()]
    shares += [(one, 0.0) for one in linear]
    return [Chosen(one, share, logs[one], fold) for one, share in shares]


def rehearsed_inputs(series: Series) -> np.ndarray:
    """The training inputs backwards, which are new and yet typical."""
    return np.roll(series.inputs[::-1], series.rows // 3, axis=0)[:REHEARSED_ROWS]


def _rehearsal(series: Series, feedback: bool) -> Branches:
    """A simulation under new inputs, where inputs are free; or else short forecasts."""
    if feedback or not series.inputs.size:
        return Fold.of_all(series, feedback).short
    known = min(SHORT, len(series.runs[0][0]))
    backwards = rehearsed_inputs(series)
    readings = np.pad(series.readings[:known], ((0, len(backwards)), (0, 0)))
    inputs = np.vstack([series.inputs[:known], backwards])
    return Branches.of(Series.of([(readings, inputs)]), [(known, len(backwards))])


def lead_of(
    members: Sequence[Stacked], weights: np.ndarray, costs: np.ndarray, feedback: bool
) -> int:
    """The heaviest must stand alone, so it is the one that is accurate, small and near the rest."""
    horizon = 0 if feedback else -1
    errors = np.exp([np.log(one.calibration.squares[horizon]).mean() for one in members])
    errors *= [GP_COST if one.model.gps else 1.0 for one in members]
    return int(np.argmin(np.where(weights > 0, errors * costs, np.inf)))


def by_consensus(members: Sequence[Stacked], series: Series, feedback: bool) -> list[Stacked]:
    """Heaviest first. Folds share no held-out rows, but a model that strays has overfitted.

    Of those that agree, the simplest takes the weight.
    """
    found = mixed(members, _rehearsal(series, feedback), drift=False)
    apart = (found.means - found.mean) / np.sqrt(np.median(found.variance, axis=0))
    fits = [log_likelihood(one.model, series) for one in members]
    weights = np.array([one.weight for one in members])
    order = np.argsort([len(one.model.numbers) for one in members], kind="stable")
    for place, at in enumerate(order):
        for other in order[place + 1 :] if weights[at] else ():
            if np.mean((apart[at] - apart[other]) ** 2) < ALIKE and fits[at] > fits[other] - ALIKE:
                weights[at], weights[other] = weights[at] + weights[other], 0.0
    strays = np.fmin((apart**2).mean((1, 2)), 30)
    sizes = STATES_TO_HALVE + np.array([one.model.states for one in members]) * bool(
        series.inputs.size
    )
    weights = np.sqrt(weights) / (strays + 0.3) / sizes
    costs = (strays + 0.1) * np.sqrt(sizes)
    if feedback:  # a controller's filter must find the state wherever an episode starts
        episodes = series._replace(events=np.where(series.age % EPISODE, 0, START))
        again = [log_likelihood(one.model, episodes) for one in members]
        costs *= np.exp(2 * np.fmin(np.subtract(fits, again), 30).clip(0))
    lead = lead_of(members, weights, costs, feedback)
    weights[lead] = 1.001 * weights.max()
    kept = [at for at in np.argsort(-weights, kind="stable")[:MOST_MEMBERS] if weights[at]]
    return [replace(members[at], weight=float(weights[at] / weights[kept].sum())) for at in kept]
