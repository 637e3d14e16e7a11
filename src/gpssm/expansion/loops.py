"""The three loops over rows, in numba.

They compile once for every size of model, where XLA compiles once for each size, and a search
meets dozens. All arrays come from the caller, as allocating here would double the compile time.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

REORDERING = {"contract", "reassoc", "arcp"}  # all of fast maths that still tells NaN apart
FURTHEST = 1e6  # a state is held within this, so that an unstable model overflows nothing

# What may happen before a row: a run starts, or forecasts branch off and the filter later resumes.
START, BRANCH, RESUME = 1, 2, 3

Array = np.ndarray


def _loop(function: Callable[..., None]) -> Callable[..., None]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": REORDERING}
    # Without reference counts or a wrapper for C, they compile in three quarters of the time.
    options |= {"_nrt": False, "no_cfunc_wrapper": True}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # there is nowhere to write a cache
        return njit(**options)(function)


@_loop
def filter_rows(
    weights: Array,
    projections: Array,
    inducing: Array,
    spans: Array,
    readings: Array,
    inputs: Array,
    events: Array,
    origins: Array,
    initial_cov: Array,
    process_noise: Array,
    sensor_noise: Array,
    surprise: float,
    depth: int,
    predicted: Array,
    variances: Array,
    gains: Array,
    features: Array,
    slopes: Array,
    bends: Array,
    basis: Array,
    point: Array,
    surprised: Array,
    cov: Array,
    saved: Array,
    work: Array,
) -> None:
    """Predict each reading in turn and correct the state by it, and then move on.

    At depth 0 the gains are given. Depth 1 adds derivatives, and depth 2 sets Kalman's gains.
    One wild reading is discounted. A second in a row means that the state is lost, and widens it.
    """
    states, outputs, linear, run = len(cov), readings.shape[1], projections.shape[1], 0
    for t in range(len(events)):
        if events[t]:
            for i in range(states):
                if events[t] != RESUME:
                    saved[states, i] = origins[run, i] if events[t] == START else basis[i]
                    for j in range(states):
                        saved[i, j] = initial_cov[i, j] if events[t] == START else cov[i, j]
                basis[i] = saved[states, i]
                for j in range(states):
                    cov[i, j] = saved[i, j]
            if events[t] == START:
                run += 1
                for o in range(outputs):
                    surprised[o] = False
        for i in range(inputs.shape[1]):
            basis[states + i] = inputs[t, i]
        stale = True
        for o in range(outputs + 1):
            moving = o == outputs
            if stale:
                for i in range(len(point)):
                    total = 0.0
                    for j in range(linear):
                        total += projections[i, j] * basis[j]
                    point[i] = total
                for m in range(len(inducing)):
                    total = 0.0
                    for i in range(spans[m, 0], spans[m, 1]):
                        total += (point[i] - inducing[m, i]) * (point[i] - inducing[m, i])
                    basis[linear + m] = math.exp(-0.5 * total) if total < 200.0 else 0.0
            for r in range(0 if moving else states + o, states if moving else states + o + 1):
                total = 0.0
                for j in range(len(basis)):
                    total += weights[r, j] * basis[j]
                if moving:
                    work[0, r] = total
                else:
                    predicted[t, o] = total
                if depth:
                    for j in range(states):
                        slopes[t, r, j] = weights[r, j]
                    for m in range(len(inducing)):
                        total = weights[r, linear + m] * basis[linear + m]
                        if total != 0.0:
                            for i in range(spans[m, 0], spans[m, 1]):
                                bends[t, r, i] += total * (inducing[m, i] - point[i])
                    for i in range(len(point)):
                        total = bends[t, r, i]
                        if total != 0.0:
                            for j in range(states):
                                slopes[t, r, j] += total * projections[i, j]
            for j in range(len(basis)):
                features[t, o, j] = basis[j]
            if moving:
                break
            stale = False
            error = readings[t, o] - predicted[t, o]
            for attempt in range(2 * (depth == 2)):
                total = 0.0
                for i in range(states):
                    pull = 0.0
                    for j in range(states):
                        pull += cov[i, j] * slopes[t, states + o, j]
                    work[0, i] = pull
                    total += pull * slopes[t, states + o, i]
                variances[t, o] = sensor_noise[o] + abs(total)
                if error != error:
                    break
                wild = error * error > surprise * variances[t, o]
                if attempt or not (wild and surprised[o]):
                    surprised[o] = wild or attempt > 0
                    variances[t, o] = max(variances[t, o], error * error / surprise)
                    break
                for i in range(states):
                    for j in range(states):
                        cov[i, j] += work[0, i] * work[0, j] * (error / (total + 1e-30)) ** 2
            if error != error:
                continue
            stale = True
            for i in range(states):
                if depth == 2:
                    gains[t, o, i] = work[0, i] / variances[t, o]
                    for j in range(states):
                        cov[i, j] -= gains[t, o, i] * work[0, j]
                basis[i] += gains[t, o, i] * error
        for i in range(states):
            total = work[0, i]
            basis[i] = total if abs(total) < FURTHEST else math.copysign(FURTHEST, total)
        if depth == 2:
            _sandwich(slopes, t, np.bool_(False), cov, work)
            for i in range(states):
                for j in range(states):
                    cov[i, j] += process_noise[i, j]


@_loop
def _sandwich(slopes: Array, t: int, transposed: np.bool_, matrix: Array, work: Array) -> None:
    """A M Aᵀ in place, or Aᵀ M A. Zeros are skipped, so that lags and modes cost little.

    A literal True or False would have numba compile it once for each.
    """
    size = len(matrix)
    for _ in range(2):
        for i in range(size):
            for j in range(size):
                work[i, j] = 0.0
            for k in range(size):
                slope = slopes[t, k, i] if transposed else slopes[t, i, k]
                if slope != 0.0:
                    for j in range(size):
                        work[i, j] += slope * matrix[k, j]
        for i in range(size):
            for j in range(size):
                matrix[j, i] = work[i, j]
    for i in range(size):  # rounding errors that are not symmetric would grow without bound
        for j in range(i):
            matrix[i, j] = matrix[j, i] = 0.5 * (matrix[i, j] + matrix[j, i])


@_loop
def differentiate_rows(
    events: Array,
    gains: Array,
    features: Array,
    slopes: Array,
    bends: Array,
    edges: Array,
    columns: Array,
    axes: Array,
    scales: Array,
    first: Array,
    carried: Array,
    saved: Array,
    work: Array,
    jacobian: Array,
) -> None:
    """Each prediction's derivatives, times its scale, where that is not zero. Gains are held.

    `carried` holds the state's derivatives, which are `first` where a run starts. The weights of
    row r are numbers `edges[r]` to `edges[r + 1]`, and the projections follow.
    """
    states, size = carried.shape
    outputs, filled = scales.shape[1], 0
    for t in range(len(events)):
        if events[t]:
            for i in range(states):
                for q in range(size):
                    if events[t] != RESUME:
                        saved[i, q] = first[i, q] if events[t] == START else carried[i, q]
                    carried[i, q] = saved[i, q]
        for turn in range(outputs + states):
            stage = min(turn, outputs)
            r = turn + states if turn < outputs else turn - outputs
            for q in range(size):
                work[r, q] = 0.0
            for q in range(edges[r], edges[r + 1]):
                work[r, q] = features[t, stage, columns[q]]
            for q in range(len(axes)):
                at = edges[len(edges) - 1] + q
                work[r, at] = bends[t, r, axes[q]] * features[t, stage, columns[at]]
            for i in range(states):
                factor = slopes[t, r, i]
                if factor != 0.0:
                    for q in range(size):
                        work[r, q] += factor * carried[i, q]
            if turn >= outputs:
                continue
            for i in range(states):
                factor = gains[t, turn, i]
                if factor != 0.0:
                    for q in range(size):
                        carried[i, q] -= factor * work[r, q]
            factor = scales[t, turn]
            if factor != 0.0:
                for q in range(size):
                    jacobian[filled, q] = factor * work[r, q]
                filled += 1
        for i in range(states):
            for q in range(size):
                carried[i, q] = work[i, q]


@_loop
def smooth_disturbances(
    start: Array,
    errors: Array,
    variances: Array,
    gains: Array,
    slopes: Array,
    pulls: Array,
    process: Array,
    sensor: Array,
    pull: Array,
    precision: Array,
    work: Array,
) -> None:
    """Durbin and Koopman's backward pass, which gives the likelihood's slope in Q and R.

    `pulls` gets each r, `process` the sum of each N, and `sensor` the sums of u² and of D.
    """
    states = len(pull)
    for t in range(len(start) - 1, -1, -1):
        for o in range(errors.shape[1] - 1, -1, -1):
            if errors[t, o] != errors[t, o]:
                continue
            own, doubt = errors[t, o] / variances[t, o], 1.0 / variances[t, o]
            for i in range(states):
                total = 0.0
                for j in range(states):
                    total += precision[i, j] * gains[t, o, j]
                work[0, i] = total
                own -= gains[t, o, i] * pull[i]
                doubt += gains[t, o, i] * total
            sensor[0, o] += own * own
            sensor[1, o] += doubt
            for i in range(states):
                slope = slopes[t, states + o, i]
                pull[i] += slope * own
                total = slope * doubt - work[0, i]
                for j in range(states):
                    precision[i, j] += total * slopes[t, states + o, j] - slope * work[0, j]
        kept = 0.0 if start[t] else 1.0
        for i in range(states):
            pulls[t, i] = kept * pull[i]
            for j in range(states):
                precision[i, j] *= kept
                process[i, j] += precision[i, j]
        for i in range(states):
            total = 0.0
            for j in range(states):
                total += slopes[t - 1, j, i] * pulls[t, j]
            pull[i] = total
        _sandwich(slopes, t - 1, np.bool_(True), precision, work)
