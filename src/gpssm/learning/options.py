"""The options of `fit`, checked once."""

import difflib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpssm.errors import DataError
from gpssm.kernels import DEFAULT_KERNEL
from gpssm.kernels.base import KernelFunction
from gpssm.variational.families import METHODS

MOST_STATES = 16
MOST_INDUCING = 512
MOST_NUMBERS = 8000  # in the dynamics; the trainer factorises a dense matrix of this side

MEANS = ("linear", "identity", "zero")
HOLDABLE = {
    "inducing_points": ("inducing",),
    "inducing_outputs": ("weights",),
    "lengthscales": ("log_lengthscale",),
    "kernel_variance": ("log_amplitude",),
    "mean": ("linear", "log_linear_scale"),
    "process_noise": ("log_process", "process_mixing"),
    "observation_noise": ("log_sensor",),
    "observation_matrix": ("sensor",),
    "initial_state": ("initial_mean", "log_initial"),
}


def one_of(name: str, value: Any, allowed: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        nearest = difflib.get_close_matches(str(value), allowed, 1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise DataError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.{hint}")


def whole_number(name: str, value: Any, least: int, most: float = np.inf) -> int:
    whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        span = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise DataError(f"{name} must be a whole number {span}, not {value!r}.")
    return int(value)


def numbers(name: str, value: Any, positive: bool = False) -> np.ndarray:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be a number or an array of numbers, not {value!r}.") from None
    if not np.isfinite(array).all() or (positive and (array <= 0).any()):
        kind = "finite and above zero (for none, give a tiny value)" if positive else "finite"
        raise DataError(f"{name} must be {kind}, not {value!r}.")
    return array


def spread_over(name: str, value: np.ndarray, count: int, what: str) -> np.ndarray:
    if value.shape not in ((), (1,), (count,)):
        raise DataError(f"{name} needs one value, or one per {what} ({count}), not {value.shape}.")
    return np.broadcast_to(value, (count,))


@dataclass(frozen=True)
class Options:
    """In the user's units. None means that the value is learnt or chosen."""

    states: int | None = None
    inducing: int | None = None
    method: str = "auto"
    kernel: KernelFunction = DEFAULT_KERNEL
    mean: str = "linear"
    starts: int | None = None
    seed: int = 0
    hold: tuple[str, ...] = ()
    observation_noise: Any = None
    process_noise: Any = None
    observation_matrix: Any = None
    inducing_points: Any = None
    lengthscales: Any = None
    kernel_variance: Any = None
    initial_state: Any = None  # rows: the mean and the variance

    @classmethod
    def checked(cls, **given: Any) -> "Options":
        one_of("method", given["method"], ("auto", *METHODS))
        one_of("mean", given["mean"], MEANS)
        given["seed"] = whole_number("seed", given["seed"], 0)
        given["hold"] = held_names(given["hold"])
        if not callable(given["kernel"]) or isinstance(given["kernel"], type):
            raise DataError("kernel must be a function of two points, such as kernels.Matern().")
        if not isinstance(given["kernel"], Hashable):
            raise DataError("kernel must be hashable. For a dataclass, set frozen=True.")
        if np.ndim(given["inducing"]) > 0:
            points = numbers("inducing", given["inducing"])
            given.update(inducing=len(points), inducing_points=points.reshape(len(points), -1))
        limits = {"states": (1, MOST_STATES), "inducing": (0, MOST_INDUCING), "starts": (1, 256)}
        for name, (least, most) in limits.items():
            auto = isinstance(given[name], str) and given[name] == "auto"
            label = f'{name}, unless "auto",'
            given[name] = None if auto else whole_number(label, given[name], least, most)
        for name in ("observation_noise", "process_noise", "lengthscales", "kernel_variance"):
            if given[name] is not None:
                given[name] = numbers(name, given[name], positive=True)
        if given["observation_matrix"] is not None:
            matrix = numbers("observation_matrix", given["observation_matrix"])
            given["observation_matrix"] = np.atleast_2d(matrix)
        if given["initial_state"] is not None:
            given["initial_state"] = _initial_state(given["initial_state"])
        return cls(**given)

    def implied_states(self, inputs: int) -> int | None:
        """The number of states, where an option gives it or has one value per state."""
        if self.states is not None:
            return self.states
        sizes = [
            array.shape[-1] - extra
            for array, extra, least in (
                (self.observation_matrix, 0, 1),
                (self.inducing_points, inputs, 1),
                (self.lengthscales, inputs, 2),
                (self.process_noise, 0, 2),
                (self.kernel_variance, 0, 2),
                (self.initial_state, 0, 2),
            )
            if np.ndim(array) and array.shape[-1] >= least
        ]
        name = "The number of states that the options imply"
        return whole_number(name, sizes[0], 1, MOST_STATES) if sizes else None


def held_names(hold: str | Sequence[str]) -> tuple[str, ...]:
    names = (hold,) if isinstance(hold, str) else tuple(hold or ())
    for name in names:
        one_of("Each name in hold", name, list(HOLDABLE))
    return names


def _initial_state(given: Any) -> np.ndarray:
    try:
        mean, variance = given
        mean, variance = np.broadcast_arrays(np.ravel(mean), np.ravel(variance))
    except (TypeError, ValueError):
        raise DataError("initial_state is (mean, variance), with one value per state.") from None
    variance = numbers("initial_state's variance", variance, positive=True)
    return np.array([numbers("initial_state's mean", mean), variance])
