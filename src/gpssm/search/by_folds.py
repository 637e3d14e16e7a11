"""From a series to a stack: search in each fold, weigh on its held-out rows, and train on all."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpssm.backend.compiling import in_parallel
from gpssm.backend.processes import in_all_processes
from gpssm.errors import FitError
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Stacked, ranges_of
from gpssm.expansion.thinning import row_by_row, stretches, stride_of, strided
from gpssm.search.finishing import distilled, finished, refitted, with_linear_sensor
from gpssm.search.halving import GAIN, Search, Space, ranked
from gpssm.search.least_squares import Trained, retrained
from gpssm.search.stacking import Chosen, by_consensus, chosen_in
from gpssm.search.validation import SHORT, Fold
from gpssm.training.budget import Budget

FOLDS = 4
FEWEST_ROWS = 24  # with readings; fewer are not worth dividing
SEARCHED_ROWS, GROWN_ROWS, TRAINED_ROWS = 4096, 16_384, 131_072
GROWING_STEPS, GROWING_ROUNDS = 20, 5
QUIET = 0.1  # an error, in standard deviations of the outputs
WORK = 2.5e7  # readings × numbers in a member's last steps, at most


class Stack(NamedTuple):
    members: list[Stacked]  # heaviest first
    linear: Stacked  # the best linear model
    candidates: list[dict[str, Any]]


def by_folds(
    series: Series, space: Space, seed: int, budget: Budget, keep: Callable[[Stack], None]
) -> Stack:
    """`keep` is given a stack that is worth resuming from, before a long record's last stage."""
    stride = stride_of(series) if series.rows > SEARCHED_ROWS else 1
    sample = stretches(strided(series, stride), SEARCHED_ROWS)
    if space.starts or (~np.isnan(sample.readings)).any(1).sum() < FEWEST_ROWS:
        folds = [Fold.of_all(sample, space.feedback)]
    else:
        folds = Fold.split(sample, FOLDS, space.feedback)

    def search(index: int) -> list[Chosen]:
        fold, rng = folds[index], np.random.default_rng([seed, index])
        found = Search(fold.training, space, rng, budget).run()
        found = [one for one in found if stride == 1 or one.model.start != "lags"]
        return _best_alone(fold, found) if fold.in_sample else chosen_in(fold, found)

    by_fold = _each("searching", search, range(len(folds)), budget)
    chosen = [one for some in by_fold for one in some]
    if not chosen:
        raise FitError("No starting point gave a finite model. Look for wild values in the data.")
    table, linear = _table(by_fold), _best_linear(chosen)
    chosen = [one for one in chosen if one.weight][: 1 if budget.spent() else None]
    if stride > 1:
        fold = Fold.split(stretches(series, 2 * GROWN_ROWS), FOLDS, space.feedback)[-1]
        linear, *chosen = (_row_by_row(one, stride, fold) for one in (linear, *chosen))
    rows = stretches(series, SEARCHED_ROWS * stride)
    baseline, *members = _each(
        "fitting all rows", lambda one: finished(one, rows, budget), [linear, *chosen], budget
    )
    with np.errstate(all="ignore"):
        members = by_consensus(members, rows, space.feedback)
        members[0] = with_linear_sensor(distilled(members, rows, budget), rows, budget)
    stack = Stack(members, replace(baseline, weight=1.0), table)
    if rows.rows == series.rows:
        return stack
    keep(stack)
    return on_long_record(stack, series, space, seed, budget)


def on_long_record(stack: Stack, series: Series, space: Space, seed: int, budget: Budget) -> Stack:
    """Many rows bear a larger model than the search's did, and need no wide mix to guard it."""
    sample, method = stretches(series, GROWN_ROWS), stack.members[0].model.method
    fold = Fold.of_all(sample, space.feedback)

    def warmed(member: Stacked) -> Trained:
        return retrained(Trained(member.model, 0.0), sample, 3, budget)

    def grown(start: Trained) -> Stacked:
        search = Search(sample, replace(space, work=np.inf), np.random.default_rng(seed), budget)
        best = search.kept([replace(start, settled=False)], GROWING_STEPS) or [start]
        if start.model.gps and not space.inducing:
            best = search.grow(best, GROWING_STEPS, GROWING_ROUNDS)
        return finished(Chosen(best[0], 1.0, 0.0, fold), sample, budget)

    if series.rows >= 2 * SEARCHED_ROWS * stride_of(series) and not budget.spent():
        alike = [one for one in stack.members if one.model.method == method]
        best = ranked(_each("more rows", warmed, alike, budget))[:2]
        members = by_consensus(_each("growing", grown, best, budget), sample, space.feedback)
        stack = stack._replace(
            members=[with_linear_sensor(members[0], sample, budget), *members[1:]]
        )
    return stack if budget.spent() else again(stack, series, (), budget)


def with_simulations(
    stack: Stack, series: Series, space: Space, seed: int, budget: Budget
) -> Stack:
    """Feedback biases a simulation by about its error, so very exact ones may join the stack.

    They forecast far ahead, but cannot lead: the loop hides their response to a sudden input.
    """
    lead = stack.members[0]
    quiet = lead.calibration.squares[ranges_of(np.array(SHORT))].max() < QUIET**2
    if not (space.feedback and quiet and space.method == "auto") or budget.spent():
        return stack
    simulating = replace(space, feedback=False, method="simulation")
    found = by_folds(series, simulating, seed, budget, lambda _: None).members
    if not found[0].calibration.squares[-1].max() < QUIET**2:
        return stack
    lead = replace(lead, weight=1.001 * found[0].weight)
    members = [replace(one, weight=one.weight / (1 + lead.weight)) for one in (lead, *found)]
    return stack._replace(members=members)


def again(stack: Stack, series: Series, hold: Collection[str], budget: Budget) -> Stack:
    def job(member: Stacked) -> Stacked:
        rows = min(TRAINED_ROWS, int(WORK / len(member.model.numbers) / member.model.outputs))
        own = () if member is stack.linear else hold
        return refitted(member, series, own, budget, rows)

    linear, *members = _each("fitting all rows", job, [stack.linear, *stack.members], budget)
    return Stack(members, linear, stack.candidates)


def _each(stage: str, job: Callable[[Any], Any], items: Sequence[Any], budget: Budget) -> list[Any]:
    with budget.bar(stage, len(items)) as bar:

        def counted(item: Any) -> Any:
            with np.errstate(all="ignore"):  # candidates overflow, and are dropped for it
                result = job(item)
            bar.update()
            return result

        return (in_all_processes if budget.shared else in_parallel)(counted, items)


def _best_alone(fold: Fold, found: Sequence[Trained]) -> list[Chosen]:
    """By the training score, which compares only models of one objective."""
    ranking = ranked(one for one in found if one.model.method == found[0].model.method)
    linear = [one for one in ranking if not one.model.gps]
    ranking.sort(key=lambda one: one.score + GAIN * len(one.model.gps))
    shares = [(one, 1.0) for one in ranking[:1]] + [(one, 0.0) for one in linear[:1]]
    return [Chosen(one, share, one.score, fold) for one, share in shares]


def _best_linear(chosen: Sequence[Chosen]) -> Chosen:
    """Of each fold's best, the one of middling size."""
    linear = sorted(
        (one for one in chosen if not one.weight), key=lambda one: one.trained.model.states
    )
    return linear[(len(linear) - 1) // 2] if linear else chosen[0]


def _row_by_row(one: Chosen, stride: int, fold: Fold) -> Chosen:
    trained = replace(one.trained, model=row_by_row(one.trained.model, stride))
    return one._replace(trained=trained, fold=fold)


def _table(by_fold: Sequence[Sequence[Chosen]]) -> list[dict[str, Any]]:
    return [
        {
            "fold": number + 1,
            "states": one.trained.model.states,
            "inducing": sum(len(gp.inducing) for gp in one.trained.model.gps),
            "method": one.trained.model.method,
            "start": one.trained.model.start,
            "rmse": float(np.exp(one.error)),
            "kept": bool(one.weight),
        }
        for number, chosen in enumerate(by_fold)
        for one in sorted(chosen, key=lambda one: one.error)
        if not one.fold.in_sample
    ]
