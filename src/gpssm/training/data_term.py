"""A method's data term, as the trainer sees it: numbers in, value and gradient out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from gpssm.backend.compiling import FEW_ROWS, Program, fused, in_parallel, on_cpu, resident
from gpssm.gaussian.algebra import Array
from gpssm.inference.packing import blocks, elapsed, joined, stack_of
from gpssm.inference.particles import draw_randomness
from gpssm.inference.system import Step, System
from gpssm.model.layout import Layout
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.training.information import information
from gpssm.training.sharding import sharded_value_and_gradient
from gpssm.training.windows import Batch, Windows
from gpssm.variational.free_form import anchor_at, local_shape
from gpssm.variational.methods import METHODS, Extras, Method

FEWEST_PARTICLES, MOST_PARTICLES = 128, 512
FEWEST_EFFECTIVE = 16  # wanted at all but the hardest 2% of the steps


@Program
def value_and_gradient(
    static: tuple[Structure, str], model: Model, values: Array, offsets: Array, *data: Any
) -> Any:
    (structure, name), (steps, extras) = static, data

    def term(
        values: Array, local: Any, model: Model, offsets: Array, given: Any, steps: Step
    ) -> Any:
        systems = Layout(structure).systems(values + offsets, model)
        return METHODS[name].data_term(systems, steps, Extras(given, local))

    differentiate = fused(jax.value_and_grad(term, argnums=(0, 1), has_aux=True))
    (value, report), gradients = differentiate(
        values, extras.local, model, offsets, extras.given, steps
    )
    return value, *gradients, report


@Program
def _anchors(static: tuple[Structure, str], model: Model, steps: Step) -> Any:
    def anchors(system: System, steps: Step) -> Any:
        return anchor_at(system, METHODS[static[1]].smoother(system, steps), steps)

    return fused(anchors)(model.system(), steps)


@dataclass(frozen=True)
class DataTerm:
    """Its argument is a model's vector, then any local numbers."""

    name: str  # of the method
    model: Model  # supplies all that is not in the vector
    batch: Batch
    block: int  # rows per compiled program
    windows: Windows | None = None  # of a long record; `batch` is then their reference batch
    mesh: Mesh | None = None
    particles: int = FEWEST_PARTICLES

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.model.structure)

    @cached_property
    def longest_run(self) -> float:
        runs = self.windows.runs if self.windows else [self.batch.steps]
        return float(max(elapsed(run).max() for run in runs) + 1)

    @property
    def local_shape(self) -> tuple[int, ...]:
        rows = len(self.batch.steps.start)
        return local_shape(rows, self.model.structure.states) if self.method.local else (0,)

    def __call__(
        self, numbers: np.ndarray, offsets: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[float, np.ndarray]:
        """Averaged over `offsets` from the model's vector. Only particles need `rng`."""
        warm_ups = blocks(self.batch.warm_ups, self.block) if self.batch.warm_ups else []
        parts, signs = self._blocks + warm_ups, [1.0] * len(self._blocks) + [-1.0] * len(warm_ups)
        if self.mesh is not None:
            static = self.model.structure, self.name, self.mesh
            model = self.model.bare
            return sharded_value_and_gradient(static, model, numbers, offsets, signs, parts)
        results = self._evaluate(numbers, offsets, parts, rng)
        values, gradients, by_local, _ = zip(*results, strict=True)
        groups = len(values) // len(parts)
        value, gradient = np.dot(signs * groups, values), np.dot(signs * groups, gradients)
        if self.method.local:
            gradient = np.append(gradient, np.reshape(by_local, (groups, -1)).sum(0))
        return float(value) / groups, gradient / groups

    def information(
        self, values: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, int]:
        """The Fisher information, and how many particles the data call for."""
        about: list[Any] = [None] * len(self._blocks)
        particles, steps = self.particles, self.batch.steps
        if self.method.particles:
            results = self._evaluate(values, 0 * values[None], self._blocks, rng)
            reports = [jax.tree.map(lambda stack: stack[0], result[3]) for result in results]
            about = [jax.tree.map(lambda s: np.roll(s, 1, axis=0), r.smoothed) for r in reports]
            sizes = joined(reports).effective_size[~steps.start & steps.observed.any(1)]
            if len(sizes) and np.quantile(sizes, 0.02) < FEWEST_EFFECTIVE:
                particles = min(2 * particles, MOST_PARTICLES)
        jobs = zip(self._blocks, about, strict=True)
        parts = in_parallel(
            lambda job: information(self.model, values, self.method, *job, self._brief), jobs
        )
        return np.sum(parts, axis=0), particles

    def on(self, batch: Batch, particles: int) -> DataTerm:
        if batch is self.batch and particles == self.particles:
            return self
        return replace(self, batch=batch, particles=particles)

    def extras(self, local: np.ndarray) -> Extras | None:
        """The free-form chain that these local numbers stand for."""
        if not self.method.local:
            return None
        return Extras(joined(self._anchors), local.reshape(self.local_shape))

    @property
    def _brief(self) -> bool:
        """A linear model converges in a hundred passes or so."""
        structure = self.model.structure
        linear = not (structure.all_inducing or structure.physics or structure.readout)
        return linear and not self.method.particles and len(self.batch.steps.start) <= FEW_ROWS

    @cached_property
    def _bare(self) -> Model:
        return resident(self.model.bare)

    @cached_property
    def _blocks(self) -> list[Step]:
        return blocks(self.batch.steps, self.block)

    @cached_property
    def _anchors(self) -> list[Any]:
        static = self.model.structure, self.name
        return [_anchors(static, self.model.bare, one) for one in self._blocks]

    def _evaluate(
        self, numbers: np.ndarray, offsets: np.ndarray, parts: list[Step], rng: Any
    ) -> list[Any]:
        """For each group of draws, each block."""
        values, local = np.split(numbers, [self.layout.size])

        def extras(index: int, draws: int) -> Extras:
            if self.method.local:
                own = local.reshape(len(parts), self.block, *self.local_shape[1:])[index]
                return Extras(self._anchors[index], own)
            if self.method.particles:
                shape = self.block, self.particles, self.model.structure.states
                return Extras(stack_of([draw_randomness(rng, *shape) for _ in range(draws)]))
            return Extras()

        # On a CPU each core takes a draw, unless one chain needs all of them together.
        apart = on_cpu() and not self.method.shared
        jobs = [
            (group, steps, extras(index, len(group)))
            for group in (offsets[:, None] if apart else offsets[None])
            for index, steps in enumerate(parts)
        ]
        given = (self.model.structure, self.name), self._bare, values
        return in_parallel(lambda job: value_and_gradient(*given, *job, brief=self._brief), jobs)
