"""The default route of a fit: the cross-validated search, against which the bound may compete."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from gpssm.data import Data
from gpssm.errors import DataError, GPSSMWarning
from gpssm.expansion.forecasts import Paths
from gpssm.expansion.passes import log_likelihood, run
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Stacked
from gpssm.expansion.thinning import stretches
from gpssm.model.model import Model
from gpssm.model.wild import blanked
from gpssm.prediction.posterior import series_of
from gpssm.preparation.prepared import Prepared, warned
from gpssm.search.by_folds import (
    SEARCHED_ROWS,
    Stack,
    again,
    by_folds,
    on_long_record,
    with_simulations,
)
from gpssm.search.conversion import member_of
from gpssm.search.finishing import refitted, with_unknown_gain
from gpssm.search.halving import Space
from gpssm.search.outliers import outliers
from gpssm.search.validation import Fold
from gpssm.selection.by_bound import FEWEST_HELD_OUT, SURPRISE, by_bound, choose
from gpssm.selection.by_forecasts import LINEARISATION_LIMIT, Judged
from gpssm.selection.holdout import Holdout
from gpssm.selection.outcome import Outcome
from gpssm.training.budget import Budget
from gpssm.training.problem import Problem

GROWTH = 2.0  # times the rows, at which a refit searches again
UNTOLD = 0.3  # the sd of an input's effect, in scaled units
MOST_SORTINGS = 2
BOUND_MARGIN = 1.05  # the bound wins unless it scores worse than the search by this factor
NO_TIME_FOR_OUTLIERS = (
    "Some readings look like outliers, but there was no time to fit without them."
)
TRAINED_ON = {
    "simulation": "open-loop least squares",
    "prediction": "the extended Kalman filter's likelihood",
}

Searched = tuple[Prepared, Outcome]


def by_search(
    prepared: Prepared, budget: Budget, resume: Outcome | None, keep: Callable[[Outcome], None]
) -> Outcome:
    series, seed = series_of(prepared.runs), prepared.task.options.seed
    space = _space(prepared)

    def kept(stack: Stack) -> None:
        keep(_outcome(stack, prepared, budget))

    if resume:
        stack = on_long_record(_stack(resume), series, space, seed, budget)
    else:
        stack = by_folds(series, space, seed, budget, kept)
    stack = with_simulations(stack, series, space, seed, budget)
    found = _outcome(stack, prepared, budget)
    if resume:
        found = replace(found, reasons=list(dict.fromkeys([*found.reasons, *resume.reasons])))
    return _against_bound(prepared, series, found, budget)


def search_again(prepared: Prepared, old: Outcome, score: float | None, budget: Budget) -> Outcome:
    """A few more steps; or a fresh search, which is cheap, if the data have outgrown the last."""
    series, stack, hold = series_of(prepared.runs), _stack(old), prepared.task.options.hold
    surprised = score is not None and fit_to(old, prepared) < score - SURPRISE
    grown = min(series.rows, SEARCHED_ROWS) >= GROWTH * stack.members[0].rows
    if hold or not (surprised or grown):
        return _outcome(again(stack, series, hold, budget), prepared, budget)
    fresh = by_search(prepared, budget, None, lambda _: None)
    reason = "New data had left the last fit behind, so the search was run again."
    return replace(fresh, reasons=[*fresh.reasons, reason])


def with_heavy_tails(
    first: Searched, search: Callable[[Data], Searched], budget: Budget
) -> Searched:
    """While the model finds outliers among its readings, search again on the rest."""
    prepared, found = first
    for _ in range(MOST_SORTINGS):
        if budget.spent() or not (stack := found.members[0].stack):
            break
        series, wild = series_of(prepared.runs), ~np.isnan(prepared.data.y)
        # The series has the same readings in the same order, but may have more blank rows.
        among = outliers(stack[0].model, series, budget).T[~np.isnan(series.readings.T)]
        if not among.any():
            break
        wild.T[wild.T.copy()] = among
        # Nothing is said until it is known which of the two fits is kept.
        with warnings.catch_warnings(action="ignore", category=GPSSMWarning):
            data, notes = blanked(prepared.data, wild)
            rest, better = (prepared, found) if budget.spent() else search(data)
        if budget.spent():
            rest, notes = prepared, [NO_TIME_FOR_OUTLIERS]
        else:
            found = better
        new = [one for one in [*notes, *rest.warnings] if one not in prepared.warnings]
        prepared = replace(rest, warnings=[*prepared.warnings, *warned(new)])
    return prepared, found


def fit_to(outcome: Outcome, prepared: Prepared) -> float:
    """The heaviest member's log likelihood per reading."""
    series = stretches(series_of(prepared.runs), 4 * SEARCHED_ROWS)
    return log_likelihood(outcome.members[0].stack[0].model, series)


def _space(prepared: Prepared) -> Space:
    options, units = prepared.task.options, prepared.task.units
    if options.method == "simulation" and not units.delay:
        raise DataError("method='simulation' needs inputs to simulate from. Leave method out.")
    prepared.task.structure(options.states or 1, options.inducing or 0)  # refuses too large a one
    fewest = len(units.outputs.size) if units.outputs.logged.any() else 1
    given = options.states, options.inducing, options.starts, options.method
    return Space(np.array(units.direct, bool), units.feedback, *given, fewest)


def _stack(outcome: Outcome) -> Stack:
    assert outcome.baseline is not None
    return Stack([*outcome.members[0].stack], outcome.baseline.stack[0], outcome.candidates)


def _outcome(stack: Stack, prepared: Prepared, budget: Budget) -> Outcome:
    members, feedback = stack.members, prepared.task.units.feedback
    series = stretches(series_of(prepared.runs), SEARCHED_ROWS)
    if feedback and not prepared.task.options.hold:
        members = [
            one if one.model.open_loop else with_unknown_gain(one, series, budget)
            for one in members
        ]
    lead = member_of(members, series)
    reason = f"The heaviest model was trained on {TRAINED_ON[lead.method]}, not on the bound."
    if feedback and members[-1].model.open_loop:
        reason += " The others simulate so exactly that feedback cannot have biased them much."
    doubts = [
        f"The effect of input {name!r} cannot be told from these data, as it only followed the "
        "readings. Record the plant with a moving set-point, or with noise added to the input."
        for name in compress(prepared.data.columns.inputs, _untold(lead.model) & feedback)
    ]
    return Outcome([lead], member_of([stack.linear], series), stack.candidates, [reason], doubts)


def _untold(model: Model) -> np.ndarray:
    """For each input, whether the outputs' first response to it is as open as its prior left it."""
    size = model.structure.states
    responses = model.sensor.matrix @ model.named(model.factor.T).linear[..., size:-1]
    return np.linalg.norm(responses, axis=0).max(0, initial=0.0) > UNTOLD


def _linearisation_share(member: Stacked, series: Series) -> float:
    """Of a reading's surprise, what a tangent at the filter's mean misses."""
    branches = Fold.of_all(stretches(series, SEARCHED_ROWS // 4), False).short
    found, first = run(member.model, branches.series), branches.horizons == 1
    paths = Paths(member.model, branches, 16, 0).through(slice(None), found)[first]
    mean, variance = (one[branches.ahead][first] for one in found[:2])
    # Opposite paths cancel all that is linear.
    bends = (paths[:, ::2] + paths[:, 1::2]) / 2 - mean[:, None]
    return float(np.minimum((bends**2).mean(1) / variance, 1.0).mean())


def _blurred_states(stack: Sequence[Stacked], series: Series) -> int:
    """The fewest states of the nonlinear filters, if those lead and their tangents miss much."""
    noisy = [one for one in stack if one.model.gps and not one.model.open_loop]
    if sum(one.weight for one in noisy) < 0.5:
        return 0
    blurred = _linearisation_share(noisy[0], series) > LINEARISATION_LIMIT
    return blurred * min(one.model.states for one in noisy)


def _against_bound(prepared: Prepared, series: Series, found: Outcome, budget: Budget) -> Outcome:
    """Where noise blurs the state over the bends of f, the search's tangents bias it."""
    task, stack, holdout = prepared.task, found.members[0].stack, Holdout.of(prepared.runs)
    if (
        task.options.starts
        or task.options.method != "auto"
        or any(task.units.direct)  # which the bound's trainer cannot learn
        or task.units.outputs.logged.any()
        or holdout.telling_rows < FEWEST_HELD_OUT
        or budget.spent()
    ):
        return found
    # A poor sensor can hide the bends from the search, so a map of given size is always tried.
    states = None if series.inputs.size else task.options.states
    if not (states := states or _blurred_states(stack, series)):
        return found
    task = replace(task, options=replace(task.options, states=states))
    rival = choose(Problem.of(task, prepared.runs, None, 0, np.inf), (), budget)
    scores = [row["score"] for row in rival.candidates if row["kept"] and "score" in row]
    with np.errstate(all="ignore"):
        fair = [
            refitted(one, series_of(holdout.training), (), budget, SEARCHED_ROWS) for one in stack
        ]
    own = Judged(member := member_of(fair, series), holdout.scores(member)).score
    ratio = min(scores, default=np.inf) / own
    reason = f"The bound competed, and scored {ratio:.2f} times what the search did."
    if not ratio <= BOUND_MARGIN:
        return replace(found, reasons=[*found.reasons, reason])
    rival = replace(rival, reasons=[reason, *rival.reasons])
    return by_bound(task, prepared.runs, budget, baseline=found.baseline, resume=rival)
