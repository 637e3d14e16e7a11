"""An expansion as a `Model`, for every call in state coordinates."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import run
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Stacked
from gpssm.expansion.thinning import stretches
from gpssm.model.assembly import model_of
from gpssm.model.member import Member, Stop
from gpssm.search.least_squares import correcting

SETTLED = 0.5  # nats over the last two steps
CHECKS, CHECKED_ROWS = 6, 2048
BENT = 0.1  # of the squared error, that an approximation may add
SURE_SVD = "gesvd"  # the quicker default can fail to converge on a factor of low rank
NUDGE = 1e-6
SENSOR_FIRST = 1e3  # how much more a change of the sensor counts, when states are pinned down


def _pinned(model: Expansion) -> np.ndarray:
    """The posterior's factor, less the directions that only relabel the states.

    Those leave forecasts as they are to first order alone, so a draw along them would be ruined.
    """
    size, numbers = model.states, model.numbers
    identity, none = np.eye(size), np.zeros(size)
    if not model.free_weights[size:, :size].all():  # the states are lags, or the sensor is held
        return model.spread
    pairs = np.argwhere(model.free_weights[:size, :size])
    moves = [(identity + NUDGE * np.outer(identity[i], identity[j]), none) for i, j in pairs]
    moves += [(identity, NUDGE * shift) for shift in identity]
    idle = np.array([model.relabelled(*move).numbers - numbers for move in moves]).T / NUDGE
    importance = np.ones(len(numbers))
    rows, columns = np.nonzero(model.free_weights)
    importance[: len(rows)][(rows >= size) & (columns <= model.variables)] = SENSOR_FIRST
    importance[-size:] = 0.0
    along = np.linalg.lstsq(importance[:, None] * idle, importance[:, None] * model.spread)[0]
    return model.spread - idle @ along


def _given_projections(model: Expansion, spread: np.ndarray) -> np.ndarray:
    """Conditional on the projections, so that f is linear in what is drawn."""
    first = np.count_nonzero(model.free_weights)
    turns = spread[first : -model.states]
    return (
        spread @ scipy.linalg.null_space(turns, 1e-9, lapack_driver=SURE_SVD)
        if len(turns)
        else spread
    )


def _tightened(model: Expansion, spread: np.ndarray, series: Series) -> np.ndarray:
    """With precision added until draws do what their tangents say.

    The good models lie in a curved valley, which a wide straight step leaves.
    """
    if not (model.open_loop or model.gps):  # nothing is bent enough to hide a real doubt for
        return spread
    seen, read = correcting(model, series), ~np.isnan(series.readings)
    gains, rng = run(model, seen).gains, np.random.default_rng(0)

    def predicted(change: np.ndarray) -> np.ndarray:
        return run(model.at(model.numbers + change), seen, gains, False).predicted[read]

    axes, sizes, _ = scipy.linalg.svd(spread, full_matrices=False, lapack_driver=SURE_SVD)
    centre, normal = predicted(0 * model.numbers), rng.standard_normal((CHECKS, len(sizes)))
    error = np.mean((centre - series.readings[read]) ** 2)
    for added in (0, *4.0 ** np.arange(12)):
        spread = axes * sizes / np.sqrt(1 + added * sizes**2)
        bends = [predicted(one) + predicted(-one) - 2 * centre for one in normal @ spread.T]
        if np.mean(np.square(bends)) / 4 < BENT * error:
            break
    return spread


def _remainders(model: Expansion, series: Series) -> list[np.ndarray]:
    """Each GP's prior sd, for its variance away from the inducing points.

    Training took that variance as part of the noise, so among the data it may add only a little.
    """
    features = run(model, series).features[:, -1]
    noise, found = np.append(np.diag(model.process_noise), model.sensor_noise), []
    for gp in model.gps:
        own = features[:, gp.columns].T
        share = 1 - np.mean((own * np.linalg.solve(gp.gram, own)).sum(0))
        found.append(np.fmin(gp.amplitudes, np.sqrt(BENT * noise / share)))
    return found


@np.errstate(all="ignore")  # a wide draw may overflow
def member_of(stack: Sequence[Stacked], series: Series) -> Member:
    """Its model is the heaviest of the stack, which comes first."""
    heaviest, old = stack[0], stack[0].model
    relabelling, linear = (heaviest.labels[:, :-1], heaviest.labels[:, -1]), old.variables + 1
    model = old.relabelled(*relabelling)
    series = stretches(series, CHECKED_ROWS)
    spread = _tightened(old, _given_projections(old, _pinned(old)), series)
    moved = [old.at(old.numbers + one).relabelled(*relabelling) for one in spread.T]
    weights = np.array([one.weights for one in moved]) - model.weights
    projections = np.array([one.projections for one in moved]) - model.projections
    gps = [
        (model.projections[gp.axes], gp.inducing, model.weights[:, gp.columns], sds)
        for gp, sds in zip(model.gps, _remainders(model, series), strict=True)
    ]
    deviations = [(projections[:, gp.axes], weights[..., gp.columns]) for gp in model.gps]
    # So that the state's band across a gap is as wide as a forecast's.
    excess = np.clip(heaviest.calibration.inflation[-1].mean(), 1, 10) if model.open_loop else 1
    converted = model_of(
        model.weights[:, :linear],
        gps,
        model.process_noise * excess,
        model.sensor_noise,
        (model.initial_mean, model.initial_cov),
        (weights[..., :linear], deviations),
        heaviest.visited,
    )
    stop = Stop.CONVERGED if np.ptp(model.curve[-3:] or [0, np.inf]) < SETTLED else Stop.JUDGED
    facts = model.method, model.start, not model.gps, list(model.curve), stop
    return Member(converted, *facts, numbers=len(old.numbers), stack=tuple(stack))
