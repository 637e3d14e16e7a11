"""A model's next state and outputs, as CasADi functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.integrate import DOP853

from gpssm.errors import DataError
from gpssm.export.symbolic import casadi, symbolic

TOLERANCE = 1e-10  # of the integration over one interval, in units of each state's size
MOST_STEPS = 16


def as_function(name: str, result: str, function: Callable[..., Any], *sizes: int) -> Any:
    """Of a JAX function of (x, u), which have these sizes."""
    x, u = (casadi.SX.sym(letter, size) for letter, size in zip("xu", sizes, strict=True))
    return casadi.Function(name, [x, u], [symbolic(function, x, u)], ["x", "u"], [result])


def integrated(drift: Any, interval: float, steps: int, least: np.ndarray) -> Any:
    """By Dormand and Prince's method of order 8, in equal steps. States stay above `least`."""
    (x, u), bounded = drift.sx_in(), np.flatnonzero(np.isfinite(least)).tolist()

    def moved(state: Any, rates: list[Any], weights: np.ndarray) -> Any:
        point = state + interval / steps * sum(
            map(casadi.times, weights.tolist(), rates, strict=False), 0
        )
        for place in bounded:
            point[place] = casadi.fmax(point[place], least[place])
        return point

    state = x
    for _ in range(steps):
        rates: list[Any] = []
        for weights in DOP853.A:
            rates.append(drift(moved(state, rates, weights), u))
        state = moved(state, rates, DOP853.B)
    return casadi.Function("advance", [x, u], [state], ["x", "u"], ["x_next"])


def converged(
    by_steps: Callable[[int], Any], x: np.ndarray, u: np.ndarray, sizes: np.ndarray
) -> Any:
    """With the fewest steps that twice as many do not better, at any of these points."""

    def ends(function: Any) -> np.ndarray:
        return np.array([function(*point).full().ravel() for point in zip(x, u, strict=True)])

    steps, coarse = 1, by_steps(1)
    while steps < MOST_STEPS:
        fine = by_steps(2 * steps)
        if (np.abs(ends(fine) - ends(coarse)) < TOLERANCE * sizes).all():
            return coarse
        steps, coarse = 2 * steps, fine
    if not np.isfinite(ends(coarse)).all(1).mean() >= 0.5:
        raise DataError(f"The drift overflows in {steps} steps an interval. Give more, by steps=.")
    return coarse
