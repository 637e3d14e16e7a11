"""The linear kernel and its closed-form expectations."""

from dataclasses import dataclass

import numpy as np

from gpssm.gaussian.algebra import Array, matvec, outer, sandwich
from gpssm.kernels.base import Expectations, Kernel


@dataclass(frozen=True)
class Linear(Kernel):
    def __call__(self, left: Array, right: Array) -> Array:
        return 1.0 + (left * right).sum()

    def expectations(self, inducing: Array, mean: Array, cov: Array) -> Expectations:
        gradient = inducing[: len(cov)]
        value = 1.0 + matvec(inducing.T, mean)
        product = outer(value, value) + sandwich(gradient.T, cov)
        diagonal = self(mean, mean) + (cov * np.eye(len(cov))).sum()
        return Expectations(value, gradient, product, diagonal)
