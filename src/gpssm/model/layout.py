"""A model as the optimiser sees it: one vector of unconstrained numbers.

Feedthrough and projected GPs are not in it, so training leaves them as they are.
"""

from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from gpssm.gaussian.algebra import Array, square_factor
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.system import System
from gpssm.model.model import Model
from gpssm.model.structure import Structure


@dataclass(frozen=True)
class Layout:
    structure: Structure

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The blocks of the vector, in order. None of them depends on the length of the data."""
        shape = self.structure
        states, variables = shape.states, shape.states + shape.inputs
        parameters = len(shape.parameters)
        return {
            # Under the posterior, as the first rows of a model's factor:
            "weights": (states, shape.inducing),
            "linear": (states, variables + 1),  # less `Structure.at_rest`
            "parameters": (parameters,),
            # Point estimates that move the predicted readings:
            "inducing": (shape.inducing, variables),
            "log_lengthscale": (variables,),
            "sensor": (shape.outputs, states + 1),  # [C d]
            # Point estimates that set spreads, as logarithms of standard deviations:
            "log_amplitude": (states,),
            "log_linear_scale": (states,),
            "log_process": (states,),
            "process_mixing": (states, states),  # its strict lower triangle correlates the noise
            "log_sensor": (shape.outputs,),
            "initial_mean": (states,),
            "log_initial": (states,),
            "log_parameter_scale": (parameters,),  # always zero
        }

    @cached_property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()]).tolist()
        return dict(zip(self.shapes, map(slice, [0, *ends], ends, strict=False), strict=False))

    @property
    def size(self) -> int:
        return self.slices["log_parameter_scale"].stop

    @property
    def uncertain(self) -> int:
        """How many leading entries are under the posterior."""
        return self.slices["parameters"].stop

    @property
    def predictive(self) -> int:
        """How many leading entries move the predicted readings."""
        return self.slices["sensor"].stop

    def unpack(self, values: Array) -> dict[str, Array]:
        """Named blocks. For a NumPy vector they are views, which can be written to."""
        return {name: values[at].reshape(self.shapes[name]) for name, at in self.slices.items()}

    def mask(self, *names: str) -> np.ndarray:
        chosen = np.zeros(self.size, bool)
        for name in names:
            chosen[self.slices[name]] = True
        return chosen

    def ravel(self, model: Model) -> np.ndarray:
        f, h, parameters = model.dynamics, model.sensor, model.uncertain.parameters
        root = np.linalg.cholesky(f.process_noise)
        blocks = {
            "weights": f.gp.weights,
            "linear": f.linear - self.structure.at_rest,
            "parameters": parameters,
            "inducing": f.gp.inducing,
            "log_lengthscale": np.log(f.gp.lengthscales),
            "sensor": np.column_stack([h.matrix, h.offset]),
            "log_amplitude": np.log(f.gp.amplitudes),
            "log_linear_scale": np.log(f.linear_scales),
            "log_process": np.log(np.diag(root)),
            "process_mixing": np.tril(root / np.diag(root)[:, None], -1),
            "log_sensor": 0.5 * np.log(np.diag(h.noise)),
            "initial_mean": model.initial.mean,
            "log_initial": 0.5 * np.log(np.diag(model.initial.cov)),
            "log_parameter_scale": 0 * parameters,
        }
        return np.concatenate([blocks[name] for name in self.shapes], axis=None)

    def unravel(self, values: Array, model: Model) -> Model:
        """`model` with these numbers, in NumPy or in JAX."""
        blocks, xp, size = self.unpack(values), values.__array_namespace__(), self.structure.states
        mixing = np.eye(size) + blocks["process_mixing"] * np.tri(size, k=-1)
        root = xp.exp(blocks["log_process"])[:, None] * mixing
        return model.changed(
            weights=blocks["weights"],
            linear=blocks["linear"] + self.structure.at_rest,
            inducing=blocks["inducing"],
            lengthscales=xp.exp(blocks["log_lengthscale"]),
            matrix=blocks["sensor"][:, :-1],
            offset=blocks["sensor"][:, -1],
            amplitudes=xp.exp(blocks["log_amplitude"]),
            linear_scales=xp.exp(blocks["log_linear_scale"]),
            process_noise=root @ root.T,
            noise=xp.diag(xp.exp(2 * blocks["log_sensor"])),
            initial=Gaussian(blocks["initial_mean"], xp.diag(xp.exp(2 * blocks["log_initial"]))),
            **({"parameters": blocks["parameters"]} if self.structure.parameters else {}),
        )

    def systems(self, stack: Array, model: Model) -> System:
        """One for each row of vectors."""
        return jax.vmap(lambda values: self.unravel(values, model).system())(stack)

    def spread(self, model: Model) -> np.ndarray:
        """The upper triangular factor of the covariance of the uncertain entries."""
        rows, spread = model.factor[: self.uncertain], np.zeros((self.uncertain,) * 2)
        if len(random := np.flatnonzero(rows.any(1))):
            spread[np.ix_(random, random)] = square_factor(rows[random])
        return spread

    def with_spread(self, model: Model, spread: np.ndarray) -> Model:
        """What is not in the vector stays as uncertain as it was, and as correlated with it."""
        rest = model.factor[self.uncertain :]
        old, rest = model.factor[:, rest.any(0)], rest[:, rest.any(0)]
        carried = old @ np.linalg.pinv(rest) @ rest if rest.size else old
        return model.changed(factor=np.hstack([np.pad(spread, ((0, len(rest)), (0, 0))), carried]))
