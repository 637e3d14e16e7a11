"""A method's objective on some data, as the trainer sees it: numbers in, value and gradient out."""

from typing import Any

import jax
import numpy as np

from gpssm.compiling import Program, fused, in_parallel, on_cpu
from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.algebra import Array
from gpssm.inference.particles import draw_randomness
from gpssm.inference.system import Step
from gpssm.learning.information import information
from gpssm.variational.families import Extras, data_term, smoothed_chain
from gpssm.variational.free_form import anchor_at, local_shape

PARTICLE_COUNTS = (128, 256, 512)
FEWEST_EFFECTIVE = 16  # wanted at all but the hardest 2% of the steps


@Program
def value_and_gradient(
    static: tuple[Structure, str], values: Array, offsets: Array, steps: Step, extras: Extras
) -> Any:
    structure, method = static
    systems, pull_back = jax.vjp(lambda own: jax.vmap(structure.system)(own + offsets), values)

    def term(systems: Any, local: Any, given: Any, steps: Step) -> Any:
        return data_term(method, systems, steps, Extras(given, local))

    differentiate = fused(jax.value_and_grad(term, argnums=(0, 1), has_aux=True))
    (value, report), (by_systems, by_local) = differentiate(
        systems, extras.local, extras.given, steps
    )
    return value, pull_back(by_systems)[0], by_local, report


@Program
def _anchors(structure: Structure, values: Array, steps: Step) -> Any:
    def anchors(system: Any, steps: Step) -> Any:
        return anchor_at(system, smoothed_chain("slf", system, steps), steps)

    return fused(anchors)(structure.system(values), steps)


class Objective:
    """The data term, times `weight`. Its argument is a model's vector, then any local numbers."""

    def __init__(
        self, method: str, model: Model, steps: Step, rng: np.random.Generator, weight: float = 1.0
    ) -> None:
        self.method, self.structure, self.steps, self.rng = method, model.structure, steps, rng
        self.weight = weight
        self.readings = weight * steps.observed.sum()
        self.longest_run = int(np.diff(np.flatnonzero(np.append(steps.start, True))).max())
        self.noisy = method == "particle"
        self.particles = PARTICLE_COUNTS[0]
        self.effective_size = float("nan")
        self.local = np.zeros(0)
        if method == "free-form":
            self.anchors = _anchors(self.structure, model.values, steps)
            self.local = np.zeros(local_shape(len(steps.start), self.structure.states))

    def information(self, model: Model) -> np.ndarray:
        about = None
        if self.noisy:
            report = self._evaluate(model.values, np.zeros((1, self.structure.size)))[3]
            self._follow_effective_size(report.effective_size)
            about = jax.tree.map(lambda stack: np.roll(stack[0], 1, axis=0), report.smoothed)
        return self.weight * information(model, self.method, self.steps, about)

    def __call__(self, numbers: np.ndarray, offsets: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, by_local, _ = self._evaluate(numbers, offsets)
        if by_local is not None:
            gradient = np.concatenate([gradient, by_local.ravel()])
        return self.weight * float(value), self.weight * gradient

    def _evaluate(self, numbers: np.ndarray, offsets: np.ndarray) -> Any:
        values, local = np.split(numbers, [self.structure.size])
        # On a CPU each core takes a draw. Mean-field's one chain needs all of them together.
        apart = on_cpu() and self.method != "mean-field"
        groups = np.split(offsets, len(offsets) if apart else 1)
        jobs = [(group, self.steps, self._extras(len(group), local)) for group in groups]
        static = self.structure, self.method
        results = in_parallel(lambda job: value_and_gradient(static, values, *job), jobs)
        with np.errstate(all="ignore"):  # the trainer refuses a step that is not finite
            return jax.tree.map(lambda *parts: sum(parts) / len(parts), *results)

    def _extras(self, draws: int, local: np.ndarray) -> Extras:
        if self.method == "free-form":
            return Extras(self.anchors, local.reshape(self.local.shape))
        if self.method == "particle":
            shape = len(self.steps.start), self.particles, self.structure.states
            parts = [draw_randomness(self.rng, *shape) for _ in range(draws)]
            return Extras(jax.tree.map(lambda *arrays: np.stack(arrays), *parts))
        return Extras()

    def _follow_effective_size(self, sizes: np.ndarray) -> None:
        weighed = ~self.steps.start & self.steps.observed.any(1)
        if weighed.any():
            self.effective_size = float(np.quantile(sizes[:, weighed], 0.02))
        if self.effective_size < FEWEST_EFFECTIVE:
            self.particles = min(2 * self.particles, PARTICLE_COUNTS[-1])
