"""Levenberg-Marquardt on all of an expansion's numbers at once.

In open loop it minimises the errors of a simulation. Otherwise it minimises the filter's
innovations, with the gains held within a step, and Q and R follow by maximum likelihood.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import Pass, jacobian, run, simulate
from gpssm.expansion.series import Series
from gpssm.search.noise import FLOOR, LEAD_IN, noise_step
from gpssm.training.budget import Budget

FEWEST_INDEPENDENT = 40  # errors that a record counts as, however correlated they are
MOST_USED = 0.8  # the share of them that a fit is taken to use up
SETTLED = 0.05  # nats gained by a step
STIFFNESS = 3.0  # standard errors that a pole pays for growing e-fold over the record
PROBE = 0.1  # of a step, at which its bend is measured


@dataclass(frozen=True, eq=False)
class Trained:
    model: Expansion
    score: float  # the log of the error to expect on new rows, by Akaike's correction
    damping: float = 1e-3
    determined: float = 0.0  # how many of its numbers the data pin down
    settled: bool = False
    curve: tuple[float, ...] = ()  # the log likelihood before each step


def correlation_span(errors: np.ndarray) -> float:
    """How many neighbouring rows count as one independent error, by Bartlett's formula."""
    rows, counted = len(errors), np.count_nonzero(errors.any(1))
    spectrum = np.abs(np.fft.rfft(errors, 1 << (rows + rows // 4).bit_length(), axis=0)) ** 2
    covariance = np.fft.irfft(spectrum.sum(1))[: rows // 4 + 2]
    correlation = covariance[1:] / (covariance[0] + 1e-300)
    lasting = correlation * np.cumprod(np.abs(correlation) > 0.1)
    return float(min(1 + 2 * lasting @ lasting, max(counted / FEWEST_INDEPENDENT, 1)))


def _places(model: Expansion) -> np.ndarray:
    """Where each free weight lies among the numbers."""
    return np.cumsum(model.free_weights).reshape(model.weights.shape) - 1


def _blocks(model: Expansion) -> Iterator[tuple[int, int, slice]]:
    """Where each GP's weights in each row lie among the numbers."""
    places = _places(model)
    for index, gp in enumerate(model.gps):
        for row in np.flatnonzero(model.free_weights[:, gp.columns.start]):
            first = places[row, gp.columns.start]
            yield index, int(row), slice(first, first + len(gp.inducing))


def _prior_precision(model: Expansion, grams: list[np.ndarray]) -> np.ndarray:
    precision = np.eye(len(model.numbers))
    for index, row, own in _blocks(model):
        precision[own, own] = grams[index] / model.gps[index].amplitudes[row] ** 2
    return precision


def _with_amplitudes(model: Expansion, grams: list[np.ndarray], spread: np.ndarray) -> Expansion:
    """MacKay's update, which raises the evidence. A GP's rows lean a little on each other."""
    numbers, found = model.numbers, [gp.amplitudes.copy() for gp in model.gps]
    for index, row, own in _blocks(model):
        gram, old = grams[index], model.gps[index].amplitudes
        determined = len(gram) - np.vdot(spread[own] @ spread[own].T, gram) / old[row] ** 2
        size = numbers[own] @ gram @ numbers[own] + 0.1 * old[old > 0].mean() ** 2
        new = np.sqrt(size / (max(determined, 0.0) + 0.1))
        found[index][row] = max(min(new, 2 * old[row], 3.0), old[row] / 2, 1e-4)
    gps = (gp._replace(amplitudes=new) for gp, new in zip(model.gps, found, strict=True))
    return replace(model, gps=tuple(gps))


def _factor(precision: np.ndarray, added: float = 0.0) -> np.ndarray:
    matrix = precision.copy()
    matrix.flat[:: len(matrix) + 1] = precision.diagonal() * (1 + 1e-13) + added
    factor, fault = dpotrf(matrix.T, lower=True, overwrite_a=True)
    if fault or not np.isfinite(factor[-1, -1]):
        raise np.linalg.LinAlgError
    return factor


def correcting(model: Expansion, series: Series) -> Series:
    """The series with only the readings that may correct this model's state in training."""
    if not model.open_loop:
        return series
    return series.without(series.age >= (LEAD_IN if series.start[1:].any() else 0))


def _linearised(model: Expansion, series: Series) -> tuple[Expansion, Pass]:
    """The model's pass, and the model with its noise brought up to date by that."""
    if not model.open_loop:
        found = run(model, series)
        return noise_step(model, series, found), found
    if series.start[1:].any():
        found = run(
            replace(model, process_noise=1e-14 * model.initial_cov), correcting(model, series)
        )
        doubt = (found.variances - model.sensor_noise) * (series.age < LEAD_IN)[:, None]
    else:
        found, doubt = simulate(model, series), 0.0 * model.sensor_noise
    squares = (series.readings - found.predicted) ** 2 / (1 + doubt / model.sensor_noise)
    noise = np.nan_to_num(np.nanmean(squares, axis=0), nan=1.0) + FLOOR
    return replace(model, sensor_noise=noise), found._replace(variances=noise + doubt)


def _growth(model: Expansion, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """How far each pole lies outside the unit circle, as residuals, and their derivatives.

    A GP can hold an unstable linear part in check over the training inputs, and over no others.
    """
    size, slope = model.states, model.weights[: model.states, : model.states]
    if not model.open_loop or np.abs(np.linalg.eigvals(slope)).max() <= 1:
        return np.zeros(0), np.zeros((0, len(model.numbers)))
    poles, right = np.linalg.eig(slope)
    over = np.abs(poles) > 1
    left = np.linalg.inv(right)[over] * (poles[over].conj() / np.abs(poles[over]))[:, None]
    changes = (left[:, :, None] * right.T[over, None]).real
    slopes = np.zeros((len(changes), len(model.numbers)))
    free = model.free_weights[:size, :size]
    slopes[:, _places(model)[:size, :size][free]] = changes[:, free]
    return STIFFNESS * rows * (np.abs(poles[over]) - 1), STIFFNESS * rows * slopes


class _Problem(NamedTuple):
    """The squares that one step reduces, and their derivatives at the model."""

    model: Expansion
    series: Series
    gains: np.ndarray
    scales: np.ndarray  # of each reading's error; 0 where it is missing
    residuals: np.ndarray
    slopes: np.ndarray

    def step(
        self, curvature: np.ndarray, prior: np.ndarray, damping: float
    ) -> tuple[Expansion, float, float]:
        """The next model, the nats gained and the next damping.

        Geodesic acceleration (Transtrum and Sethna) bends the step along a curved valley.
        """
        model, series, gains, scales, now, slopes = self
        seen, read, numbers = correcting(model, series), scales > 0, model.numbers

        def residuals(trial: Expansion) -> np.ndarray:
            return ((series.readings - run(trial, seen, gains, False).predicted) * scales)[read]

        excess, pull = _growth(model, series.rows)
        loss = now @ now + numbers @ prior @ numbers + excess @ excess
        downhill = slopes.T @ now - prior @ numbers - pull.T @ excess
        curvature = curvature + prior + pull.T @ pull
        typical = np.median(curvature.diagonal())
        for _ in range(8):
            factor = _factor(curvature, damping * typical)
            move = dpotrs(factor, downhill, lower=True)[0]
            bend = (now - residuals(model.at(numbers + PROBE * move))) / PROBE - slopes @ move
            back = dpotrs(factor, slopes.T @ bend, lower=True)[0] / PROBE
            point = numbers + move - (back if 4 * back @ back < move @ move else 0)
            after = residuals(trial := model.at(point))
            fall = loss - after @ after - point @ prior @ point
            if fall > 0 and (fall := fall - (_growth(trial, series.rows)[0] ** 2).sum()) > 0:
                return trial, fall / 2, max(damping / 4, 1e-12)
            damping *= 6
        return model, 0.0, min(damping, 1.0)


def train(start: Trained | Expansion, series: Series, steps: int, budget: Budget) -> Trained:
    """At most this many more steps. A model that fails scores infinity."""
    start = start if isinstance(start, Trained) else Trained(start, 0.0)
    if start.settled or start.score == np.inf:
        return start
    try:
        return _trained(start, series, steps, budget)
    except np.linalg.LinAlgError:
        return replace(start, score=np.inf)


def retrained(start: Trained, series: Series, steps: int, budget: Budget) -> Trained:
    """On other rows. If that fails, the model stays as it was."""
    found = train(replace(start, settled=False, curve=()), series, steps, budget)
    return found if found.score < np.inf else start


def _judged(model: Expansion, series: Series) -> tuple[Expansion, Pass, np.ndarray, float]:
    """With the errors in standard deviations, which are 0 where missing, and their likelihood."""
    (model, found), read = _linearised(model, series), ~np.isnan(series.readings)
    errors = np.where(read, series.readings - found.predicted, 0.0) / np.sqrt(found.variances)
    terms = np.log(2 * np.pi * found.variances) + errors**2
    return model, found, errors, float(-0.5 * terms[read].sum())


def pooled(model: Expansion, pieces: Sequence[Series], budget: Budget) -> Expansion:
    """The last steps, and the posterior, on more rows than can be held at once."""
    prior = _prior_precision(model, [gp.gram for gp in model.gps])

    def summed(model: Expansion) -> tuple[float, np.ndarray, np.ndarray]:
        total, curvature, downhill = 0.0, prior.copy(), -prior @ model.numbers
        for piece in pieces:
            (_, found, errors, likelihood), read = _judged(model, piece), ~np.isnan(piece.readings)
            if budget.spent() or not np.isfinite(likelihood):
                return -np.inf, curvature, downhill
            weight = correlation_span(errors) ** -0.5
            slopes = jacobian(model, piece, found, read * weight / np.sqrt(found.variances))
            total, curvature = total + likelihood, curvature + slopes.T @ slopes
            downhill += slopes.T @ errors[read] * weight
        return total, curvature, downhill

    before, curvature, downhill = summed(model)
    # A long step along a curved valley leaves its floor, and a short one returns to it.
    for damping in (1e-5, 1e-2) if before > -np.inf else ():
        factor = _factor(curvature, damping * np.median(curvature.diagonal()))
        trial = model.at(model.numbers + dpotrs(factor, downhill, lower=True)[0])
        if (after := summed(trial))[0] > before:
            before, curvature, downhill = after
            model = replace(trial, spread=dtrtri(_factor(curvature), lower=True)[0].T)
    return model


def _trained(start: Trained, series: Series, steps: int, budget: Budget) -> Trained:
    model, damping, determined, slow = start.model, start.damping, start.determined, 0
    read, grams, curve = ~np.isnan(series.readings), [gp.gram for gp in model.gps], [*start.curve]
    model, prior = replace(model, surprise=Expansion.surprise), _prior_precision(model, grams)
    for step in range(steps + 1):
        model, found, errors, likelihood = _judged(model, series)
        curve.append(likelihood)
        if not np.isfinite(curve[-1]):
            raise np.linalg.LinAlgError
        if step % 3 == 0:
            # Errors count only as far as they are independent, and not used up by the fit.
            span = correlation_span(errors)
            weight = (1 - min(determined * span / read.sum(), MOST_USED)) / span
        scales = read * np.sqrt(weight / found.variances)
        slopes = jacobian(model, series, found, scales)
        curvature, done = slopes.T @ slopes, step == steps or slow == 2 or budget.spent()
        if done or step % 3 == 2:
            spread = dtrtri(_factor(curvature + prior), lower=True)[0].T
            determined = len(prior) - np.vdot(prior @ spread, spread)
            if done:
                break
            model = _with_amplitudes(model, grams, spread)
            prior = _prior_precision(model, grams)
        problem = _Problem(model, series, found.gains, scales, errors[read] * weight**0.5, slopes)
        model, gain, damping = problem.step(curvature, prior, damping)
        slow = slow + 1 if gain < SETTLED else 0
    log_error = -curve[-1] / read.sum() - 0.5 * np.log(2 * np.pi * np.e)
    score = float(log_error + min(determined * span / read.sum(), 0.9))
    return Trained(
        replace(model, spread=spread), score, damping, determined, slow == 2, tuple(curve)
    )
