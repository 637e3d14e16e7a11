"""Matérn kernels, for dynamics with corners."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from gpssm.errors import DataError
from gpssm.gaussian.algebra import Array
from gpssm.kernels.base import Kernel


@dataclass(frozen=True)
class Matern(Kernel):
    smoothness: float = 2.5

    def __post_init__(self) -> None:
        if self.smoothness not in (0.5, 1.5, 2.5):
            raise DataError(f"Matern's smoothness is 0.5, 1.5 or 2.5, not {self.smoothness!r}.")

    def __call__(self, left: Array, right: Array) -> Array:
        # The floor keeps the gradient finite where the points coincide.
        squared = jnp.maximum(((left - right) ** 2).sum(), 1e-30)
        distance = jnp.sqrt(2 * self.smoothness * squared)
        terms = (1.0, distance, distance**2 / 3)
        return sum(terms[: int(self.smoothness + 0.5)]) * jnp.exp(-distance)

    def frequencies(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        """Student's t, with one scale for all the coordinates on the last axis."""
        scales = rng.gamma(self.smoothness, 1 / self.smoothness, (*shape[:-1], 1))
        return rng.standard_normal(shape) / np.sqrt(scales)
