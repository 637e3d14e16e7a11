"""A soft preference for a linear part whose modes die out within the length of the record.

A record cannot tell a very slow mode from a slowly growing one, and a long forecast can.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from gpssm.dynamics.structure import Structure

STRENGTH = 3.0  # the penalty is logarithmic, so data that do grow overrule it


class Modes(NamedTuple):
    margins: np.ndarray  # 1 − |eigenvalue|, of the move over one tick
    gradients: np.ndarray  # of each |eigenvalue|, with respect to the model's vector

    @classmethod
    def of(cls, structure: Structure, values: np.ndarray) -> "Modes":
        states = structure.states
        poles, left, right = scipy.linalg.eig(
            structure.slope(values), left=True, check_finite=False
        )
        gradients = np.zeros((states, structure.size))
        if structure.physics:  # it has no linear part
            return cls(np.ones(states), gradients)
        sizes = np.exp(np.minimum(poles.real, 5.0)) if structure.continuous else np.abs(poles)
        for pole, size, row, column, gradient in zip(
            poles, sizes, left.T.conj(), right.T, gradients, strict=True
        ):
            # At a repeated eigenvalue the derivative is unbounded, and is left out.
            if abs(overlap := row @ column) > 1e-6 and size > 0.5:
                change = np.outer(row, column) / overlap
                change = change * size if structure.continuous else change * np.conj(pole) / size
                structure.unpack(gradient)["linear"][:, :states] = change.real
        return cls(1 - sizes, gradients)

    def penalty(self, rows: float) -> tuple[float, np.ndarray]:
        excess = np.maximum(1 - rows * self.margins, 0.0)
        slope = 2 * STRENGTH * rows * excess / (1 + excess**2)
        return STRENGTH * np.log1p(excess**2).sum(), slope @ self.gradients

    def precision(self, rows: float, size: int) -> np.ndarray:
        """Curvature that keeps the draws of a slow mode on its side of the unit circle."""
        scaled = 2 * self.gradients[:, :size] / np.maximum(np.abs(self.margins), 1 / rows)[:, None]
        return (scaled.T * (np.abs(self.margins) < 0.1)) @ scaled
