"""What a plan must keep to. Plans run from −1 at an input's lower bound to 1 at its upper."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from gpssm.errors import DataError
from gpssm.model.units import Units
from gpssm.preparation.options import numbers, spread_over


@dataclass(frozen=True)
class Limits:
    low: np.ndarray
    high: np.ndarray
    most_move: np.ndarray  # in a plan's units, as is the next
    move_cost: np.ndarray
    outputs: np.ndarray  # scaled: the lowest, and the highest
    reach: float  # standard deviations by which the outputs keep clear of those

    @classmethod
    def of(
        cls,
        units: Units,
        bounds: Any,
        outputs: Any,
        confidence: Any,
        move_cost: Any,
        most_move: Any,
    ) -> Limits:
        inputs, scale = len(units.inputs.size), units.noise_free
        low, high = _pair("bounds", bounds, inputs, "input")
        half = (numbers("bounds", high) - numbers("bounds", low)) / 2
        outputs = (None, None) if outputs is None else outputs
        outputs = _pair("output_bounds", outputs, len(scale.size), "output")
        if (scale.logged & (outputs[1] <= 0)).any():
            raise DataError("output_bounds must let a positive output lie above zero.")
        with np.errstate(divide="ignore"):
            warped = np.where(scale.logged, np.log(np.maximum(outputs, 0.0)), outputs)
        if (chance := numbers("confidence", confidence)).size != 1 or not 0.5 <= chance < 1:
            raise DataError(f"confidence must be at least 0.5 and below 1, not {confidence!r}.")
        weights = spread_over("move_cost", numbers("move_cost", move_cost), inputs, "input")
        moves = _each("most_move", most_move, inputs, "input", np.inf)
        if (weights < 0).any() or (moves <= 0).any():
            raise DataError("move_cost may not be negative, and most_move must be above zero.")
        moves, scaled = moves / np.where(half, half, 1.0), (warped - scale.offset) / scale.size
        return cls(low, high, moves, weights * half**2, scaled, ndtri(chance).item())

    def inputs(self, plans: np.ndarray) -> np.ndarray:
        return self.low + 0.5 * (plans + 1) * (self.high - self.low)

    def in_plan(self, u: Any) -> np.ndarray:
        u, width = _each("u", u, len(self.low), "input", np.nan), self.high - self.low
        if not ((self.low <= u) & (u <= self.high)).all():
            raise DataError(f"u must lie within the bounds, {self.low} to {self.high}, not at {u}.")
        return 2 * (u - self.low) / np.where(width, width, 1.0) - 1

    def allowed(self, plans: np.ndarray, held: np.ndarray) -> np.ndarray:
        """These (plans, rows, inputs), cut back to the bounds and to the largest move."""
        plans = np.clip(plans, -1, 1)
        for row in range(plans.shape[1] * np.isfinite(self.most_move).any()):
            most = self.most_move * (1 - 1e-12)  # so that rounding cannot carry a move past it
            held = plans[:, row] = np.minimum(np.maximum(plans[:, row], held - most), held + most)
        return plans


def _pair(name: str, given: Any, count: int, what: str) -> np.ndarray:
    if not isinstance(given, tuple | list | np.ndarray) or len(given) != 2:
        raise DataError(f"{name} must be (low, high), the limits of the {what}s, not {given!r}.")
    low, high = (_each(name, given[at], count, what, (-np.inf, np.inf)[at]) for at in range(2))
    if (low > high).any() or np.isposinf(low).any() or np.isneginf(high).any():
        raise DataError(f"{name} must be (low, high), and {low} is above {high}.")
    return np.array([low, high])


def _each(name: str, given: Any, count: int, what: str, blank: float) -> np.ndarray:
    """One number for each input or output. It may be infinite, and None stands for `blank`."""
    entries = np.array(given, object)
    entries = np.where(np.equal(entries, np.array(None)), blank, entries)
    numbers(name, np.where((entries == np.inf) | (entries == -np.inf), 0.0, entries))
    return spread_over(name, entries.astype(float), count, what)
