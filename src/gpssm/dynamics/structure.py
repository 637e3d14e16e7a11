"""The shape of a model, and how one flat vector of numbers becomes a system of that shape."""

from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from gpssm.dynamics.sparse_gp import GPTransition, SparseGP
from gpssm.gaussian.algebra import Array, whitener
from gpssm.gaussian.distributions import Gaussian, LinearGaussian
from gpssm.inference.system import System
from gpssm.kernels import DEFAULT_KERNEL
from gpssm.kernels.base import KernelFunction


@dataclass(frozen=True)
class Structure:
    """All that a compiled program depends on, besides the number of rows."""

    states: int
    inputs: int
    outputs: int
    inducing: int
    kernel: KernelFunction = DEFAULT_KERNEL

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The blocks of the vector, in order. None of them depends on the length of the data."""
        states, variables = self.states, self.states + self.inputs
        return {
            # Under the posterior:
            "weights": (states, self.inducing),  # v = L weights, where L Lᵀ is the kernel matrix
            "linear": (states, variables + 1),  # added to the identity
            # Point estimates that move the predicted readings:
            "inducing": (self.inducing, variables),
            "log_lengthscale": (variables,),
            "sensor": (self.outputs, states + 1),
            # Point estimates that set spreads, as logarithms of standard deviations:
            "log_amplitude": (states,),
            "log_linear_scale": (states,),
            "log_process": (states,),
            "process_mixing": (states, states),  # its strict lower triangle correlates the noise
            "log_sensor": (self.outputs,),
            "initial_mean": (states,),
            "log_initial": (states,),
        }

    @cached_property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([np.prod(shape) for shape in self.shapes.values()]).tolist()
        return dict(zip(self.shapes, map(slice, [0, *ends], ends), strict=False))

    @property
    def size(self) -> int:
        return self.slices["log_initial"].stop

    @property
    def uncertain(self) -> int:
        """How many leading entries are under the posterior."""
        return self.slices["linear"].stop

    @property
    def steering(self) -> int:
        """How many leading entries move the predicted readings."""
        return self.slices["sensor"].stop

    @property
    def identity(self) -> np.ndarray:
        """[I 0 0], about which the linear part is learnt."""
        return np.eye(self.states, self.states + self.inputs + 1)

    def unpack(self, values: Array) -> dict[str, Array]:
        """Named blocks. For a NumPy vector they are views, which can be written to."""
        return {name: values[self.slices[name]].reshape(self.shapes[name]) for name in self.shapes}

    def slope(self, values: np.ndarray) -> np.ndarray:
        """A of the linear part."""
        return (self.unpack(values)["linear"] + self.identity)[:, : self.states]

    def mask(self, *names: str) -> np.ndarray:
        chosen = np.zeros(self.size, bool)
        for name in names:
            chosen[self.slices[name]] = True
        return chosen

    def system(self, values: Array) -> System:
        blocks = self.unpack(values)
        inverse_lengthscales = jnp.exp(-blocks["log_lengthscale"])
        inducing = blocks["inducing"] * inverse_lengthscales
        whiten = whitener(self.gram(inducing, inducing))
        gp = SparseGP(
            self.kernel,
            inducing.T,
            inverse_lengthscales,
            blocks["weights"] @ whiten,
            blocks["linear"] + self.identity,
            jnp.exp(2 * blocks["log_amplitude"]),
            whiten.T @ whiten,
        )
        sensor = blocks["sensor"]
        return System(
            GPTransition(gp, process_noise(blocks, jnp.exp(blocks["log_process"]))),
            LinearGaussian(sensor[:, :-1], sensor[:, -1], _variances(blocks["log_sensor"])),
            Gaussian(blocks["initial_mean"], _variances(blocks["log_initial"])),
        )

    def gram(self, left: Array, right: Array) -> Array:
        return jax.vmap(jax.vmap(self.kernel, (None, 0)), (0, None))(left, right)


def process_noise(blocks: dict[str, Array], scales: Array) -> Array:
    size = len(scales)
    factor = scales[:, None] * (np.eye(size) + blocks["process_mixing"] * np.tri(size, k=-1))
    return factor @ factor.T


def _variances(log_scales: Array) -> Array:
    return jnp.diag(jnp.exp(2 * log_scales))
