"""From a chosen model to a member of the stack: calibrated, and then trained on all rows."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import scipy.linalg

from gpssm.expansion.branches import Branches
from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import run
from gpssm.expansion.regression import ridge
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Calibration, Stacked, mixed
from gpssm.expansion.thinning import pieces_of, stretches
from gpssm.gaussian.algebra import square_factor
from gpssm.search.growth import visited
from gpssm.search.least_squares import Trained, pooled, retrained, train
from gpssm.search.noise import with_noise
from gpssm.search.stacking import ALIKE, Chosen, rehearsed_inputs
from gpssm.search.validation import Fold
from gpssm.training.budget import Budget

SURPRISE = 36.0  # the squared error, in variances, past which a reading may be wild
STEPS = 5  # on all rows; more would lose the early stopping that cross-validation judged


def _outputs_first(model: Expansion, points: np.ndarray) -> np.ndarray:
    """[T s], such that the first entries of T x + s are the outputs, less any feedthrough.

    Where the sensor has GPs, they are the outputs' best line through the visited `points`.
    """
    size, outputs = model.states, model.outputs
    points = np.column_stack([points, np.ones(len(points))])
    line = model.weights[size:, : model.variables + 1]
    for gp in model.gps:
        features = gp.kernel(points @ model.projections[gp.axes].T)
        line = line + ridge(points, features @ model.weights[size:, gp.columns].T).T
    line = line[:, [*range(size), -1]]
    if size < outputs or np.linalg.matrix_rank(line[:, :size], 1e-4) < outputs:
        return np.eye(size, size + 1)
    hidden = scipy.linalg.null_space(line[:, :size]).T
    if not line[:, outputs:size].any():  # lags stay as they are
        hidden = np.eye(size)[outputs:]
    return np.vstack([line, np.pad(hidden, ((0, 0), (0, 1)))])


def stacked(trained: Trained, weight: float, calibration: Calibration, series: Series) -> Stacked:
    points, model = visited(trained.model, series), with_noise(trained.model, series)
    # A new run may start anywhere that the training runs went.
    apart = points[:, : model.states] - model.initial_mean
    cov = apart.T @ apart / len(apart) + 1e-6 * np.eye(model.states)
    labels, states = _outputs_first(model, points), points[:, : model.states]
    shown = states @ labels[:, :-1].T + labels[:, -1]
    extent = np.hstack([[one.min(0), one.max(0)] for one in (shown, series.inputs)])
    model = replace(model, initial_cov=cov, curve=trained.curve, surprise=Expansion.surprise)
    # Errors of a size that training met are the plant's own, and not the sensor's faults.
    found = run(model, series)
    worst = np.nanmax((series.readings - found.predicted) ** 2 / found.variances)
    model = replace(model, surprise=float(np.fmax(SURPRISE, 2 * worst)))
    return Stacked(model, weight, calibration, states.mean(0), labels, extent, series.rows)


def finished(chosen: Chosen, series: Series, budget: Budget) -> Stacked:
    calibration = chosen.fold.calibration(with_noise(chosen.trained.model, chosen.fold.training))
    trained = retrained(chosen.trained, series, STEPS, budget)
    member = stacked(trained, chosen.weight, calibration, series)
    # Its fold may have been an easy one, and no model does better on new rows than on its own.
    own = Fold.of_all(series, chosen.fold.feedback).calibration(member.model)
    return replace(member, calibration=Calibration(*map(np.fmax, calibration, own, strict=True)))


def with_unknown_gain(member: Stacked, series: Series, budget: Budget) -> Stacked:
    """The posterior, allowing that the filter's gain was learnt too.

    Under feedback an input carries the latest innovation, so its effect can pass for that gain.
    """
    model = member.model
    innovations = np.nan_to_num(series.readings - run(model, series).predicted)
    wider = model.with_inputs(np.zeros((model.states, model.outputs)))
    found = train(wider, series._replace(inputs=np.hstack([series.inputs, innovations])), 0, budget)
    if found.score == np.inf:
        return member
    columns = np.nonzero(wider.free_weights)[1]
    added = np.flatnonzero((columns >= model.variables) & (columns < wider.variables))
    spread = square_factor(np.delete(found.model.spread, added, axis=0))
    return replace(member, model=replace(model, spread=spread))


def with_linear_sensor(member: Stacked, series: Series, budget: Budget) -> Stacked:
    """If the sensor's GPs can go at no real cost, as its first states are then the outputs."""
    model = member.model
    if not model.bends_in_sensor or budget.spent():
        return member
    kept = np.ones(model.weights.shape, bool)
    kept[model.states :, model.variables + 1 :] = False
    gps = tuple(gp._replace(amplitudes=gp.amplitudes * kept[:, -1]) for gp in model.gps)
    plain = replace(model, weights=model.weights * kept, free_weights=model.free_weights & kept)
    before, after = (
        train(one, series, steps, budget)
        for one, steps in ((model, 0), (replace(plain, gps=gps), 15))
    )
    if not after.score < before.score + ALIKE:
        return member
    return stacked(after, member.weight, member.calibration, series)


def distilled(members: Sequence[Stacked], series: Series, budget: Budget) -> Stacked:
    """The heaviest, which must stand alone, trained also on what the stack does under new inputs.

    Its noise and its posterior then come from the real rows alone.
    """
    lead, inputs = members[0], rehearsed_inputs(series)
    if len(members) == 1 or not lead.model.open_loop or budget.spent():
        return lead
    blank = np.full((len(inputs), lead.model.outputs), np.nan)
    both = Series(
        *map(np.concatenate, zip(series, (blank, inputs, np.zeros(len(inputs), int)), strict=True))
    )
    branches = Branches.of(both, [(series.rows, len(inputs))])
    both.readings[series.rows :] = mixed(members, branches, drift=False).mean
    taught = retrained(retrained(Trained(lead.model, 0.0), both, STEPS, budget), series, 0, budget)
    return stacked(replace(taught, curve=lead.model.curve), lead.weight, lead.calibration, series)


def refitted(
    member: Stacked, whole: Series, hold: Collection[str], budget: Budget, rows: int
) -> Stacked:
    """On new data, this many rows at a time. What is held keeps its values and uncertainty."""
    old, series = member.model, stretches(whole, rows)
    moves = np.arange(len(old.weights))[:, None] < old.states
    linear = np.arange(old.weights.shape[1]) <= old.variables
    # The sensor says what the states are, so no part of f stays put unless it does.
    pins_states = not {"observation_matrix", "mean", "inducing_outputs"}.isdisjoint(hold)
    free = old.free_weights & ~(
        ("mean" in hold) & moves & linear
        | pins_states & ~moves & linear
        | ("inducing_outputs" in hold) & ~linear
    )
    turning = old.free_projections & {"lengthscales", "inducing_points"}.isdisjoint(hold)
    start = Trained(replace(old, free_weights=free, free_projections=turning), 0.0)
    trained = retrained(start, series, 2 * STEPS, budget)
    if trained is start:
        return member
    if whole.rows > rows:
        with suppress(np.linalg.LinAlgError):
            trained = replace(trained, model=pooled(trained.model, pieces_of(whole, rows), budget))
    new = stacked(trained, member.weight, member.calibration, series)
    learnt = np.concatenate(
        [free[old.free_weights], turning[old.free_projections], np.ones(old.states, bool)]
    )
    spread = np.zeros((len(learnt), len(learnt)))
    spread[np.ix_(learnt, learnt)] = new.model.spread
    spread[np.ix_(~learnt, ~learnt)] = square_factor(old.spread[~learnt])
    fields = {
        "kernel_variance": ["gps"],
        "process_noise": ["process_noise"],
        "observation_noise": ["sensor_noise"],
        "initial_state": ["initial_mean", "initial_cov"],
    }
    names = ["free_weights", "free_projections", *(n for one in hold for n in fields.get(one, []))]
    model = replace(new.model, spread=spread, **{n: getattr(old, n) for n in names})
    return replace(new, model=model)
