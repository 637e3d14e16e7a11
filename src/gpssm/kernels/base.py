"""What a kernel is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpssm.gaussian.algebra import Array

KernelFunction = Callable[[Array, Array], Array]


class Expectations(NamedTuple):
    """Of k_i = k(z_i, x), where the leading coordinates of x are Gaussian and the rest known."""

    value: Array  # E k_i
    gradient: Array  # E ∂k_i/∂x, as (random coordinates, inducing points)
    product: Array  # E k_i k_j
    diagonal: Array  # E k(x, x)


class Kernel:
    """A covariance between two points that are already divided by their lengthscales.

    A kernel with closed forms also defines `expectations(inducing, mean, cov)`, where `inducing`
    has one column per point. Without it, sigma points are used. A stationary kernel may define
    `frequencies(rng, shape)`, draws from its spectrum, with which whole functions are sampled.
    """

    def __call__(self, left: Array, right: Array) -> Array:
        raise NotImplementedError

    def __add__(self, other: KernelFunction) -> Sum:
        return Sum(self, other)

    def __radd__(self, other: KernelFunction) -> Sum:
        return Sum(other, self)


@dataclass(frozen=True)
class Sum(Kernel):
    """Two kernels that share their lengthscales and variance."""

    first: KernelFunction
    second: KernelFunction

    def __call__(self, left: Array, right: Array) -> Array:
        return self.first(left, right) + self.second(left, right)
