"""Kernels for `fit(kernel=...)`. Any JAX function of two points is accepted too."""

from gpssm.kernels.base import Kernel, Sum
from gpssm.kernels.linear import Linear
from gpssm.kernels.matern import Matern
from gpssm.kernels.squared_exponential import SquaredExponential

DEFAULT_KERNEL = SquaredExponential()

__all__ = ["Kernel", "Linear", "Matern", "SquaredExponential", "Sum"]
