"""A traced JAX function as CasADi expressions, so that the model is written only once."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from gpssm.errors import DataError
from gpssm.export.extras import extra

casadi = extra("casadi")

_SAME_NAME = "exp expm1 log log1p sqrt sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh"
_SAME_NAME += " atanh erf sign floor ceil lt le gt ge eq ne"
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(casadi, name) for name in _SAME_NAME.split()},
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": casadi.power,
    "rem": casadi.fmod,
    "abs": casadi.fabs,
    "max": casadi.fmax,
    "min": casadi.fmin,
    "and": casadi.logic_and,
    "or": casadi.logic_or,
    "not": casadi.logic_not,
    "square": lambda x: x * x,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "exp2": lambda x: 2**x,
    "log2": lambda x: casadi.log(x) / np.log(2),
    "rsqrt": lambda x: 1 / casadi.sqrt(x),
    "cbrt": lambda x: casadi.sign(x) * casadi.fabs(x) ** (1 / 3),
    "logistic": lambda x: 0.5 + 0.5 * casadi.tanh(x / 2),
    "erfc": lambda x: 1 - casadi.erf(x),
    "is_finite": lambda x: casadi.fabs(x) < np.inf,
    "clamp": lambda low, x, high: casadi.fmin(casadi.fmax(x, low), high),
    "select_n": lambda which, *cases: sum(
        casadi.if_else(which == place, case, 0) for place, case in enumerate(cases)
    ),
}
REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}
# These only move entries about. Each lists the operands that hold entries; the rest say where.
MOVES: dict[str, Any] = {
    **dict.fromkeys(["broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "tile"], (0,)),
    **dict.fromkeys(["slice", "dynamic_slice", "gather", "split", "unstack", "copy"], (0,)),
    **dict.fromkeys(["concatenate", "stack", "pad"], range(1 << 30)),
    "stop_gradient": (0,),
    "dynamic_update_slice": (0, 1),
    "scatter": (0, 2),
}
CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint")


class Symbols(NamedTuple):
    """An array of expressions."""

    entries: Any  # a column, in C order
    shape: tuple[int, ...]


def symbolic(function: Callable[..., Any], *columns: Any) -> Any:
    """What `function` makes of these SX vectors, as a column."""
    given = [Symbols(column, (column.numel(),)) for column in columns]
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(function)(*(np.ones(one.shape) for one in given))
        return casadi.densify(_lifted(_evaluate(traced, given)[0]).entries)


def _evaluate(traced: Any, arguments: Sequence[Any]) -> list[Any]:
    program = getattr(traced, "jaxpr", traced)
    given = [*getattr(traced, "consts", ()), *arguments]
    values = dict(zip([*program.constvars, *program.invars], given, strict=True))

    def read(names: Sequence[Any]) -> list[Any]:
        return [name.val if isinstance(name, Literal) else values[name] for name in names]

    for equation in _needed(program):
        values.update(zip(equation.outvars, _apply(equation, read(equation.invars)), strict=True))
    return read(program.outvars)


def _needed(program: Any) -> list[Any]:
    """The GPs' variance is traced with their mean, and costs far more."""
    wanted, kept = set(map(id, program.outvars)), []
    for equation in reversed(program.eqns):
        if not wanted.isdisjoint(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            kept.append(equation)
    return kept[::-1]


def _apply(equation: Any, operands: list[Any]) -> list[Any]:
    name, options = equation.primitive.name, equation.params
    varying = [place for place, one in enumerate(operands) if isinstance(one, Symbols)]
    if name in CALLS:
        return _evaluate(options.get("jaxpr") or options["call_jaxpr"], operands)
    if not varying:
        return _computed(equation, operands)
    if name in MOVES and all(place in MOVES[name] for place in varying):
        return _moved(equation, operands, MOVES[name])
    if name == "scatter-add" and 1 not in varying:
        return [_scattered(equation, *operands)]
    kind, shape = equation.outvars[0].aval.dtype.kind, equation.outvars[0].aval.shape
    if name == "cond":
        cases = zip(*(_evaluate(one, operands[1:]) for one in options["branches"]), strict=True)
        pairs = zip(cases, equation.outvars, strict=True)
        return [_each("select_n", [operands[0], *own], out.aval.shape) for own, out in pairs]
    if name == "convert_element_type" and kind != "c":
        entries = operands[0].entries
        whole = casadi.sign(entries) * casadi.floor(casadi.fabs(entries))
        return [Symbols({"f": entries, "b": entries != 0}.get(kind, whole), shape)]
    if name == "integer_pow":
        return [Symbols(operands[0].entries ** options["y"], shape)]
    if name in ELEMENTWISE and kind in "fb":
        return [_each(name, operands, shape)]
    if name.removeprefix("reduce_") in REDUCTIONS:
        return [_reduced(REDUCTIONS[name.removeprefix("reduce_")], operands[0], options["axes"])]
    if name == "dot_general" and not options["dimension_numbers"][1][0]:
        (left, right), _ = options["dimension_numbers"]
        first, second = _as_rows(operands[0], left), _as_rows(operands[1], right)
        return [Symbols(casadi.vec(casadi.mtimes(second, first.T)), shape)]
    raise DataError(
        f"One of your functions uses JAX's {name!r} in a way that has no CasADi expression. "
        "Write it with arithmetic, elementary functions, jnp.where and fixed indices, or use "
        "mean_dynamics(), which stays in JAX."
    )


def _computed(equation: Any, operands: Sequence[Any]) -> list[np.ndarray]:
    results = equation.primitive.bind(*operands, **equation.params)
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))


def _lifted(value: Any) -> Symbols:
    if isinstance(value, Symbols):
        return value
    return Symbols(casadi.SX(casadi.DM(np.ravel(value).astype(float))), np.shape(value))


def _places(value: Symbols) -> np.ndarray:
    return np.arange(value.entries.numel()).reshape(value.shape)


def _picked(entries: Any, places: np.ndarray) -> Any:
    return entries[places.ravel().tolist(), 0] if places.size else casadi.SX(0, 1)


def _each(name: str, operands: Sequence[Any], shape: tuple[int, ...]) -> Symbols:
    lifted = map(_lifted, operands)
    columns = (_picked(one.entries, np.broadcast_to(_places(one), shape)) for one in lifted)
    return Symbols(ELEMENTWISE[name](*columns), shape)


def _as_rows(value: Any, axes: Sequence[int]) -> Any:
    """A matrix whose columns run over these axes, and whose rows over the others."""
    value = _lifted(value)
    places = np.moveaxis(_places(value), axes, range(-len(axes), 0))
    rows, columns = (
        int(np.prod(part)) for part in np.split(places.shape, [places.ndim - len(axes)])
    )
    return casadi.reshape(_picked(value.entries, places), columns, rows).T


def _reduced(name: str, value: Symbols, axes: Sequence[int]) -> Symbols:
    table, shape = _as_rows(value, axes), tuple(np.delete(value.shape, axes).astype(int).tolist())
    if name == "add":
        return Symbols(casadi.densify(casadi.sum2(table)), shape)
    return Symbols(reduce(ELEMENTWISE[name], casadi.horzsplit(table)), shape)


def _moved(equation: Any, operands: list[Any], holding: Any) -> list[Symbols]:
    """JAX moves the entries' numbers, and the entries follow."""
    parts = {place: _lifted(one) for place, one in enumerate(operands) if place in holding}
    firsts = np.cumsum([0] + [one.entries.numel() for one in parts.values()])
    for (place, part), first in zip(parts.items(), firsts, strict=False):
        operands[place] = (first + _places(part)).astype(float)
    pool = casadi.vertcat(*(one.entries for one in parts.values()))
    results = _computed(equation, operands)
    return [Symbols(_picked(pool, one.astype(int)), one.shape) for one in results]


def _scattered(equation: Any, base: Any, indices: Any, updates: Any) -> Symbols:
    """x.at[i].add(y), which is linear in y."""
    base, updates = _lifted(base), _lifted(updates)
    units = np.eye(updates.entries.numel()).reshape(-1, *updates.shape)
    moves = [_computed(equation, [np.zeros(base.shape), indices, one])[0].ravel() for one in units]
    return Symbols(base.entries + casadi.mtimes(np.transpose(moves), updates.entries), base.shape)
