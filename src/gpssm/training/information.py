"""Gauss-Newton curvature of the likelihood, from the sensitivity of the filter's predictions.

It preconditions every optimiser step and gives the covariance of q(v).
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from gpssm.backend.compiling import Program, each, fused
from gpssm.gaussian.algebra import Array, cholesky, invert, matmul, matvec
from gpssm.gaussian.distributions import Gaussian, standard
from gpssm.inference.filtering import filter_step
from gpssm.inference.linearisers import Lineariser
from gpssm.inference.system import Step, System
from gpssm.model.layout import Layout
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.variational.methods import METHODS, Method

# The fields that move a predicted reading, wherever in a system they are.
_MEAN_FIELDS = {"coefficients", "linear", "inverse_lengthscales", "parameters", "projection"}
_MEAN_FIELDS |= {"matrix", "feedthrough", "offset"}


def _mean_numbers(part: Any) -> tuple[list[Array], Callable[[list[Array]], Any]]:
    """Of a transition or a sensor: the numbers that move its mean, and the part with others."""
    paths, tree = jax.tree.flatten_with_path(part)
    names, leaves = [[str(key) for key in path] for path, _ in paths], [leaf for _, leaf in paths]
    chosen = [
        at
        for at, name in enumerate(names)
        if name[-1][1:] in _MEAN_FIELDS or name == [".gp", ".inducing"]
    ]

    def rebuilt(numbers: list[Array]) -> Any:
        new = dict(zip(chosen, numbers, strict=True))
        return jax.tree.unflatten(tree, [new.get(at, leaf) for at, leaf in enumerate(leaves)])

    return [leaves[at] for at in chosen], rebuilt


def _jacobian(part: Any, mean: Callable[[Any], Array]) -> Array:
    numbers, rebuilt = _mean_numbers(part)
    slopes = jax.jacrev(lambda numbers: mean(rebuilt(numbers)))(numbers)
    return jnp.concatenate([slope.reshape(len(slope), -1) for slope in slopes], axis=1)


def _width(part: Any) -> int:
    return sum(leaf.size for leaf in _mean_numbers(part)[0])


def _through_f(system: System, state: Array, step: Step) -> Array:
    slope = _jacobian(system.transition, lambda f: f.moments(state, step)[0]) * ~step.start
    return jnp.pad(slope, ((0, 0), (0, _width(system.sensor))))


def innovation_rows(
    lineariser: Lineariser, system: System, steps: Step, about: Gaussian | None
) -> Array:
    """How each whitened reading's prediction moves with the numbers of f and of the sensor."""
    states, width = len(system.initial.mean), _width(system.transition)

    def advance(carry: tuple[Gaussian, Array], row: tuple[Step, Any]) -> tuple[Any, Array]:
        (state, sensitivity), (step, given) = carry, row
        filtered = filter_step(system, lineariser, state, step, given)
        direct = _through_f(system, (given or state).mean, step)
        sensitivity = matmul(filtered.move.slope, sensitivity) + direct
        moved = filtered.move.at(state.mean)
        through_sensor = _jacobian(system.sensor, lambda h: h.signal(moved, step.arriving)[0])
        reading = matmul(filtered.sensor.slope, sensitivity)
        reading = (reading + jnp.pad(through_sensor, ((0, 0), (width, 0)))) * step.observed[:, None]
        sensitivity -= matmul(filtered.update.conditional.slope, reading)
        return (filtered.state, sensitivity), matmul(cholesky(filtered.update.precision).T, reading)

    start = standard(states), jnp.zeros((states, width + _width(system.sensor)))
    return jax.lax.scan(advance, start, (steps, about))[1]


def _known_state_rows(system: System, steps: Step, _: None) -> Array:
    """Mean-field states cannot follow a change in f, so f is judged as if they were known."""
    before = METHODS["slf"].smoother(system, steps).before
    # One fixed draw of each state is enough, as the sum runs over all steps.
    noise = np.random.default_rng(0).standard_normal(before.mean.shape)

    def rows(state: Gaussian, normal: Array, step: Step) -> Array:
        point = state.mean + matvec(cholesky(state.cov), normal)
        whiten = cholesky(invert(system.noise(step))[0]).T
        return matmul(whiten, _through_f(system, point, step))

    return each(rows, before, noise, steps)


def chain_rule(model_at: Callable[[Array], Model], numbers: Array) -> Array:
    """From the columns of `innovation_rows` to the numbers that a model is made of."""

    def columns(numbers: Array) -> Array:
        system = model_at(numbers).system()
        return ravel_pytree([_mean_numbers(part)[0] for part in system[:2]])[0]

    return jax.jacfwd(columns)(numbers)


@Program
def _sensitivities(
    static: tuple[Structure, str], model: Model, values: Array, steps: Step, about: Any
) -> Any:
    layout, lineariser = Layout(static[0]), METHODS[static[1]].curvature
    of_system = partial(innovation_rows, lineariser) if lineariser else _known_state_rows
    rows = fused(of_system)(layout.unravel(values, model).system(), steps, about)

    def model_at(leading: Array) -> Model:
        return layout.unravel(jnp.concatenate([leading, values[layout.predictive :]]), model)

    return rows.reshape(-1, rows.shape[-1]), chain_rule(model_at, values[: layout.predictive])


def information(
    model: Model,
    values: np.ndarray,
    method: Method,
    steps: Step,
    about: Gaussian | None,
    brief: bool = False,
) -> np.ndarray:
    """The Fisher information about the predictive entries of `values`.

    `about` are marginals to linearise about, where better ones than the filter's are known.
    """
    # Methods of one curvature share a compiled program.
    name = next(name for name, other in METHODS.items() if other.curvature is method.curvature)
    rows, to_values = _sensitivities(
        (model.structure, name), model.bare, values, steps, about, brief=brief
    )
    with np.errstate(all="ignore"):  # the trainer checks that the result is finite
        # Squaring last keeps the result positive although the kernel matrix is ill-conditioned.
        rows = rows @ to_values
        return rows.T @ rows
