"""Time per step and draw of each objective and its gradient, beside dynamax's unscented filter.

    python benchmarks/step_time.py [--seconds 2] [--peer]

The peer needs the `benchmarks` extra. Times are CPU seconds summed over cores, in float64.

The rows do different work. "adf" is the like of dynamax's filter, but takes exact expectations
and adds the GP's variance, where dynamax passes sigma points through the GP's mean. "slf" and
"ekf" run every pass of the smoother and then the bound.

The floor is the time of one "adf" step's operations, as XLA counts them, at the best rates that
one core reaches: a large matrix product for arithmetic, a long array for exponentials.
"""

import argparse
import os
import platform
import time
import timeit
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from speed import plant
from threadpoolctl import threadpool_limits
lazy from dynamax.nonlinear_gaussian_ssm import (
    ParamsNLGSSM,
    UKFHyperParams,
    unscented_kalman_filter,
)

import gpssm
from gpssm.backend.compiling import Program, fused
from gpssm.gaussian.algebra import Array
from gpssm.inference.filtering import filter_step
from gpssm.inference.linearisers import moment_matched
from gpssm.inference.packing import pack, steps_of
from gpssm.inference.system import Step
from gpssm.model.layout import Layout
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.prediction.posterior import series_of
from gpssm.preparation.prepared import prepare
from gpssm.search.least_squares import train
from gpssm.training.budget import Budget
from gpssm.training.data_term import value_and_gradient
from gpssm.variational.methods import METHODS, Extras

STRUCTURE = Structure(states=4, inputs=1, outputs=1, inducing=20)
LAYOUT, BLANK = Layout(STRUCTURE), Model.blank(STRUCTURE).bare
ROWS = 512


class Timing(NamedTuple):
    compile_seconds: float
    step_microseconds: float
    value: float


@Program
def expected_move(_: Structure, model: Model, state: Array, input: Array) -> Array:
    transition: Any = model.system().transition
    return transition.gp.moments(state, input)[0]


def example(rng: np.random.Generator) -> tuple[Model, np.ndarray, np.ndarray]:
    """A stable nonlinear model, with outputs simulated from it and their inputs."""
    shapes: dict[str, Any] = LAYOUT.shapes
    model = Model.blank(STRUCTURE).changed(
        weights=0.2 * rng.standard_normal(shapes["weights"]),
        linear=0.1 * rng.standard_normal(shapes["linear"]) + 0.6 * np.eye(*shapes["linear"]),
        inducing=rng.standard_normal(shapes["inducing"]),
        lengthscales=2.0,
        matrix=np.eye(STRUCTURE.outputs, STRUCTURE.states),
        amplitudes=0.2,
        process_noise=0.01 * np.eye(STRUCTURE.states),
        noise=0.01 * np.eye(STRUCTURE.outputs),
    )
    inputs = rng.standard_normal((ROWS, STRUCTURE.inputs))
    states = [rng.standard_normal(STRUCTURE.states)]
    for input in inputs[:-1]:
        states.append(rng.normal(expected_move(STRUCTURE, model.bare, states[-1], input), 0.1))
    return model, rng.normal(np.array(states)[:, : STRUCTURE.outputs], 0.1), inputs


@Program
def value_alone(method: str, values: Array, steps: Step) -> Array:
    term = fused(lambda systems, steps: METHODS[method].data_term(systems, steps, Extras())[0])
    return term(LAYOUT.systems(values[None], BLANK), steps)


def unscented_log_likelihood(values: Array, outputs: Array, inputs: Array) -> Array:
    system: Any = LAYOUT.unravel(values, BLANK).system()
    parameters = ParamsNLGSSM(
        initial_mean=system.initial.mean,
        initial_covariance=system.initial.cov,
        dynamics_function=lambda state, input: system.transition.gp.moments(state, input)[0],
        dynamics_covariance=system.transition.process_noise,
        emission_function=lambda state, input: system.sensor.signal(state, input)[0],
        emission_covariance=system.sensor.noise,
    )
    acting = jnp.roll(inputs, 1, axis=0)  # dynamax lets u[t] act on x[t], one row before we do
    filtered = unscented_kalman_filter(parameters, outputs, UKFHyperParams(), acting, [])
    return filtered.marginal_loglik


def measure(call: Callable[[], Any], seconds: float) -> Timing:
    """The first call less a usual one is the time to trace and compile."""

    def timed() -> float:
        start = time.process_time()
        jax.block_until_ready(call())
        return time.process_time() - start

    first, later = timed(), [timed()]
    while sum(later) < seconds:
        later.append(timed())
    usual = float(np.mean(later))
    return Timing(first - usual, 1e6 * usual / ROWS, float(jax.tree.leaves(call())[0]))


def seconds_each(call: Callable[[], Any], count: int = 1) -> float:
    with threadpool_limits(1):
        return min(timeit.repeat(call, timer=time.process_time, number=3, repeat=10)) / 3 / count


@cache
def best_rates() -> np.ndarray:
    """Seconds for an operation, and for an exponential."""
    matrix, exponential = np.ones((512, 512)), jax.jit(jnp.exp)
    with jax.enable_x64(True):
        row = jnp.linspace(-1, 0, 2**15)
        per_exponential = seconds_each(lambda: exponential(row).block_until_ready(), len(row))
    return np.array([seconds_each(lambda: matrix @ matrix, 2 * 512**3), per_exponential])


def print_search_step() -> None:
    """Levenberg-Marquardt: three simulations, the Jacobian, its square and one factorisation."""
    data = plant(2000)
    fit = gpssm.fit(data, states=4, inducing=20, starts=1, method="simulation")
    model = next(one.model for one in fit.record.members[0].stack if one.model.gps)
    series = series_of(prepare(data, fit.record.options, fit.record.units).runs)
    before, after = (seconds_each(partial(train, model, series, n, Budget())) for n in (0, 1))
    numbers, height = len(model.numbers), len(model.weights)
    row = 6 * model.weights.size + 2 * height * model.states * numbers + numbers**2
    floor = best_rates() @ [series.rows * row + numbers**3 / 3, 3 * 20 * series.rows]
    print(
        f"\nA step of the search, on {series.rows} rows and {numbers} numbers: "
        f"{1e3 * (after - before):.2f} ms. Floor: {1e3 * floor:.2f} ms."
    )


def print_floor(model: Model, steps: Step) -> None:
    def advance(system: Any, state: Any, step: Step) -> Any:
        return filter_step(system, moment_matched, state, step, None)[:2]

    def with_gradient(system: Any, state: Any, step: Step) -> Any:
        result, pull_back = jax.vjp(partial(advance, step=step), system, state)
        return result, pull_back(result)

    with jax.enable_x64(True):
        system = jax.device_put(model.bare).system()
        arguments = system, system.initial, jax.tree.map(lambda column: column[1], steps)
        for name, function in (("value", advance), ("with gradient", with_gradient)):
            cost = jax.jit(function).lower(*arguments).cost_analysis()
            operations, exponentials = cost["flops"], cost["transcendentals"]
            floor = 1e6 * best_rates() @ [operations, exponentials]
            print(
                f"\nFloor, {name}: {floor:.2f} µs, for {operations:,.0f} operations "
                f"and {exponentials:.0f} exponentials or the like."
            )


def print_row(name: str, alone: Timing, with_gradient: Timing) -> None:
    print(
        f"| {name} | {alone.step_microseconds:.1f} | {with_gradient.step_microseconds:.1f} "
        f"| {alone.compile_seconds:.1f} | {with_gradient.compile_seconds:.1f} "
        f"| {with_gradient.value:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=2.0, help="CPU time for each figure")
    parser.add_argument("--peer", action="store_true", help="time dynamax too")
    given = parser.parse_args()
    seconds = given.seconds
    model, outputs, inputs = example(np.random.default_rng(0))
    steps, no_offset = pack([steps_of(outputs, inputs)]), np.zeros((1, LAYOUT.size))

    print(
        f"D = {STRUCTURE.states}, M = {STRUCTURE.inducing}, T = {ROWS}, one draw; "
        f"JAX {version('jax')} on {jax.default_backend()}; "
        f"{platform.machine()} with {os.cpu_count()} cores\n\n"
        "| method | value, µs a step | with gradient, µs a step "
        "| compiling value, s | compiling gradient, s | objective |\n"
        "|---|--:|--:|--:|--:|--:|"
    )
    for method in ("adf", "slf", "ekf"):
        static = STRUCTURE, method
        calls = (
            partial(value_alone, method, LAYOUT.ravel(model), steps),
            partial(
                value_and_gradient, static, BLANK, LAYOUT.ravel(model), no_offset, steps, Extras()
            ),
        )
        print_row(f"gpssm `{method}`", *(measure(call, seconds) for call in calls))
    functions = unscented_log_likelihood, jax.value_and_grad(unscented_log_likelihood)
    peers = (partial(jax.jit(own), LAYOUT.ravel(model), outputs, inputs) for own in functions)
    with jax.enable_x64(True):
        if given.peer:
            print_row(f"dynamax {version('dynamax')}", *(measure(call, seconds) for call in peers))
    print_floor(model, steps)
    print_search_step()


if __name__ == "__main__":
    main()
