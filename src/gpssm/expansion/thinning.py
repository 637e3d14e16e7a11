"""A long record, cut down for the search: to a longer stride, and to a few stretches."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import scipy.linalg

from gpssm.expansion.model import Expansion
from gpssm.expansion.regression import filled
from gpssm.expansion.series import Series

STRETCHES = 4
FEWEST_ROWS = 1000  # at a longer stride
SMOOTH = 0.005  # standard deviations by which a row may miss the line between its neighbours


def stretches(series: Series, rows: int) -> Series:
    """About this many rows, from all through the record."""
    if series.rows <= rows:
        return series
    read, size = np.flatnonzero(~np.isnan(series.readings).all(1)), rows // STRETCHES
    firsts = read[np.linspace(0, max(len(read) - size, 0), STRETCHES).astype(int)]
    return Series.of([run for first in firsts for run in series.part(first, first + size).runs])


def pieces_of(series: Series, rows: int) -> list[Series]:
    """All of it, about this many rows at a time. Each has two runs, so that readings start them."""
    edges = np.linspace(0, series.rows, 2 * -(-series.rows // rows) + 1).astype(int)
    halves = [series.part(first, last).runs for first, last in pairwise(edges)]
    pieces = (Series.of(one + other) for one, other in zip(halves[::2], halves[1::2], strict=True))
    return [piece for piece in pieces if not np.isnan(piece.readings).all()]


def stride_of(series: Series) -> int:
    """The longest at which the readings still lie on straight lines from row to row."""
    readings, age, stride = filled(series), series.age, 1
    while series.rows >= 2 * stride * FEWEST_ROWS and age.max() >= 100 * stride:
        bends = readings[2 * stride :] - 2 * readings[stride:-stride] + readings[: -2 * stride]
        if np.sqrt((bends[age[2 * stride :] >= 2 * stride] ** 2).mean(0).max()) > 2 * SMOOTH:
            break
        stride *= 2
    return stride


def strided(series: Series, stride: int) -> Series:
    """Every so many rows, each with the mean of the inputs up to the next."""
    rows = np.flatnonzero(series.age % stride == 0)
    inputs = np.add.reduceat(series.inputs, rows) / np.diff(rows, append=series.rows)[:, None]
    return Series(series.readings[rows], inputs, series.events[rows])


def row_by_row(model: Expansion, stride: int) -> Expansion:
    """The model that takes `stride` steps to do what this one does in one."""
    size, weights = model.states, model.weights.copy()
    root = scipy.linalg.fractional_matrix_power(weights[:size, :size], 1 / stride).real
    share = np.linalg.inv(sum(np.linalg.matrix_power(root, power) for power in range(stride)))
    weights[:size] = np.hstack([root, share @ weights[:size, size:]])
    shrink = np.append(np.full(size, 1 / stride), np.ones(model.outputs))
    gps = tuple(gp._replace(amplitudes=gp.amplitudes * shrink) for gp in model.gps)
    return replace(model, weights=weights, gps=gps, process_noise=model.process_noise / stride)
