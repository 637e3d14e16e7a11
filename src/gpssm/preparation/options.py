"""The options of `fit`, checked once."""

import difflib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpssm.errors import DataError
from gpssm.kernels import DEFAULT_KERNEL
from gpssm.kernels.base import KernelFunction
from gpssm.model.noise import KINDS
from gpssm.model.parameters import Belief, as_prior
from gpssm.model.physics import Known
from gpssm.model.units import Units
from gpssm.variational.methods import OFFERED, SEARCHED

MOST_STATES = 48
LONGEST_DELAY = 1000  # rows; a forecast looks back over 2,000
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
    "parameters": ("parameters",),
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
    except TypeError, ValueError:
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
    continuous: bool | None = None
    known: Known | None = None
    parameters: dict[str, Belief] = field(default_factory=dict)
    state_names: tuple[str, ...] | None = None
    positive: bool | tuple[str, ...] = False
    acts_on: tuple[str, ...] | None = None
    depends_on: tuple[str, ...] | None = None
    delay: int | dict[str, int] | None = None
    feedthrough: bool | None = None
    feedback: bool | None = None
    noise: str | dict[str, str] = "auto"
    sensor: Known | None = None
    varying: tuple[str, ...] = ()
    impulses: dict[str, str] = field(default_factory=dict)

    @classmethod
    def checked(cls, **given: Any) -> Options:
        one_of("method", given["method"], ("auto", *OFFERED))
        one_of("mean", given["mean"], MEANS)
        given["seed"] = whole_number("seed", given["seed"], 0)
        given["hold"] = held_names(given["hold"])
        if not callable(given["kernel"]) or isinstance(given["kernel"], type):
            raise DataError("kernel must be a function of two points, such as kernels.Matern().")
        if not isinstance(given["kernel"], Hashable):
            raise DataError("kernel must be hashable. For a dataclass, set frozen=True.")
        _check_physics(given)
        _check_readings(given)
        _check_timing(given)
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

    @property
    def names_method(self) -> bool:
        """Whether a method is asked for that the search's own filter is only a start for."""
        return self.method not in ("auto", "adf")

    def searchable(self, units: Units) -> bool:
        """Whether the default search can do all that is asked. If not, the bound's trainer does."""
        given = (
            *(self.observation_noise, self.process_noise, self.observation_matrix),
            *(self.inducing_points, self.lengthscales, self.kernel_variance, self.initial_state),
            *(self.known, self.acts_on, self.depends_on, self.sensor),
        )
        matrix = units.observation_matrix
        plain = (
            all(one is None for one in given)
            and (self.kernel, self.mean) == (DEFAULT_KERNEL, "linear")
            and not (self.hold or self.positive or units.continuous)
            and units.plain_readings
            and (matrix is None or np.array_equal(matrix, np.eye(*matrix.shape)))
        )
        if self.method in SEARCHED and not plain:
            raise DataError(
                f"method={self.method!r} needs discrete time, and no kernel, known physics, "
                "positive state, held value or special kind of reading. Leave method out."
            )
        return plain and self.method in ("auto", *SEARCHED)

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


def _names(option: str, given: Any) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else tuple(given) if np.iterable(given) else (given,)
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise DataError(f"{option} must be a list of different names, not {given!r}.")
    return tuple(map(str, names))


def _check_physics(given: dict[str, Any]) -> None:
    if given["continuous"] not in (None, True, False):
        raise DataError(f"continuous must be None, True or False, not {given['continuous']!r}.")
    if not isinstance(given["states"], str) and np.iterable(given["states"]):
        given["state_names"] = _names("states", given["states"])
        given["states"] = len(given["state_names"])
    if isinstance(given["positive"], bool | np.bool_ | None):
        given["positive"] = bool(given["positive"])
    else:
        given["positive"] = _names("positive", given["positive"])
    for option in ("acts_on", "depends_on"):
        given[option] = None if given[option] is None else _names(option, given[option])
    parameters = {} if given["parameters"] is None else given["parameters"]
    if given["known"] is not None and not callable(given["known"]):
        raise DataError(f"known must be a function known(x, u, p), not {given['known']!r}.")
    read = given["known"] is not None or given.get("sensor") is not None
    if not isinstance(parameters, Mapping) or (parameters and not read):
        raise DataError("parameters is a dict from the names that known or sensor reads in p.")
    if given["known"] is not None and given["mean"] != "linear":
        raise DataError("known is the GP's mean function, so mean cannot be given with it.")
    names = _names("The keys of parameters", list(parameters))
    given["parameters"] = {name: as_prior(name, parameters[name]) for name in names}


def _check_readings(given: dict[str, Any]) -> None:
    noise, sensor = given.get("noise", "auto"), given.get("sensor")
    given["noise"] = dict(noise) if isinstance(noise, Mapping) else noise
    for kind in noise.values() if isinstance(noise, Mapping) else [noise]:
        one_of("noise", kind, ("auto", *KINDS))
    if sensor is not None and not callable(sensor):
        raise DataError(f"sensor must be a function sensor(x, u, p), not {sensor!r}.")
    if sensor is not None and given["observation_matrix"] is not None:
        raise DataError("sensor and observation_matrix both say what is read. Leave one out.")
    varying, impulses = given.get("varying"), given.get("impulses")
    given["varying"] = () if varying is None else _names("varying", varying)
    for name in given["varying"]:
        if name not in given["parameters"]:
            raise DataError(f"varying names {name!r}, which is not in parameters. Add it there.")
    if not isinstance(impulses, Mapping | None):
        raise DataError('impulses maps inputs to the states they add to, as {"dose": "gut"}.')
    given["impulses"] = dict(impulses or {})


def _check_timing(given: dict[str, Any]) -> None:
    for name in ("delay", "feedthrough", "feedback"):
        if isinstance(given[name], str) and given[name] == "auto":
            given[name] = None
        elif name != "delay":
            if not isinstance(given[name], bool | np.bool_):
                raise DataError(f'{name} must be "auto", True or False, not {given[name]!r}.')
            given[name] = bool(given[name])
    label = 'delay, unless "auto",'
    if isinstance(delay := given["delay"], Mapping):
        given["delay"] = {k: whole_number(label, v, 0, LONGEST_DELAY) for k, v in delay.items()}
    elif delay is not None:
        given["delay"] = whole_number(label, delay, 0, LONGEST_DELAY)


def held_names(hold: str | Sequence[str]) -> tuple[str, ...]:
    names = (hold,) if isinstance(hold, str) else tuple(hold or ())
    for name in names:
        one_of("Each name in hold", name, list(HOLDABLE))
    return names


def _initial_state(given: Any) -> np.ndarray:
    try:
        mean, variance = given
        mean, variance = np.broadcast_arrays(np.ravel(mean), np.ravel(variance))
    except TypeError, ValueError:
        raise DataError("initial_state is (mean, variance), with one value per state.") from None
    variance = numbers("initial_state's variance", variance, positive=True)
    return np.array([numbers("initial_state's mean", mean), variance])
