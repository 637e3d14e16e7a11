"""A soft preference for a linear part whose modes die out within the length of the record.

A record cannot tell a very slow mode from a slowly growing one, and a long forecast can.
"""

from typing import NamedTuple

import numpy as np

from gpssm.model.layout import Layout

STRENGTH = 3.0  # the penalty is logarithmic, so data that do grow overrule it
SLOW = 0.5  # a mode that keeps less than this over a tick is never penalised


class Modes(NamedTuple):
    margins: np.ndarray  # 1 − |eigenvalue|, of the move over one tick
    gradients: np.ndarray  # of each |eigenvalue|, with respect to the model's vector

    @classmethod
    def of(cls, layout: Layout, values: np.ndarray) -> Modes:
        structure, states = layout.structure, layout.structure.states
        gradients = np.zeros((states, layout.size))
        if structure.physics:  # it has no linear part
            return cls(np.ones(states), gradients)
        linear = layout.unpack(values)["linear"] + structure.at_rest
        poles, right = np.linalg.eig(linear[:, :states])
        sizes = np.exp(np.minimum(poles.real, 5.0)) if structure.continuous else np.abs(poles)
        if sizes.max() > SLOW:
            try:
                left = np.linalg.inv(right)
            except np.linalg.LinAlgError:
                return cls(1 - sizes, gradients)
            turn = sizes if structure.continuous else poles.conj() / np.maximum(sizes, SLOW)
            # At a repeated eigenvalue the derivative is unbounded, and is left out.
            turn = turn * ((np.abs(left).max(1) < 1e6) & (sizes > SLOW))
            changes = np.zeros((states, *layout.shapes["linear"]))
            changes[..., :states] = (turn[:, None, None] * left[..., None] * right.T[:, None]).real
            gradients[:, layout.slices["linear"]] = changes.reshape(states, -1)
        return cls(1 - sizes, gradients)

    def penalty(self, rows: float) -> tuple[float, np.ndarray]:
        excess = np.maximum(1 - rows * self.margins, 0.0)
        slope = 2 * STRENGTH * rows * excess / (1 + excess**2)
        return STRENGTH * np.log1p(excess**2).sum(), slope @ self.gradients

    def precision(self, rows: float, size: int) -> np.ndarray:
        """Curvature that keeps the draws of a slow mode on its side of the unit circle."""
        scaled = 2 * self.gradients[:, :size] / np.maximum(np.abs(self.margins), 1 / rows)[:, None]
        return (scaled.T * (np.abs(self.margins) < 0.1)) @ scaled
