"""Between the user's units and the scaled ones that a model works in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpssm.data import Data, Run
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.packing import steps_of
from gpssm.inference.system import Step


def acting_inputs(data: Data) -> np.ndarray:
    """All but each run's last row of inputs, which acts on nothing."""
    return np.concatenate([run.inputs[:-1] for run in data.runs])


class Scale(NamedTuple):
    """user = offset + size · scaled."""

    offset: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray) -> "Scale":
        offset, size = np.nanmean(table, axis=0), np.nanstd(table, axis=0)
        # A column that never changes has no scale of its own but its magnitude.
        flat = size <= 1e-13 * np.abs(offset)
        return cls(offset, np.where(flat, np.where(offset == 0, 1.0, np.abs(offset)), size))

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offset) / self.size

    def restored(self, values: np.ndarray) -> np.ndarray:
        return self.offset + self.size * values

    def restored_cov(self, cov: np.ndarray) -> np.ndarray:
        return cov * np.outer(self.size, self.size)

    def restored_gaussian(self, state: Gaussian) -> Gaussian:
        return Gaussian(self.restored(state.mean), self.restored_cov(state.cov))

    def joined(self, other: "Scale") -> "Scale":
        return Scale(np.append(self.offset, other.offset), np.append(self.size, other.size))


@dataclass(frozen=True)
class Units:
    outputs: Scale
    inputs: Scale
    observation_matrix: np.ndarray | None = None  # a given C, in the user's units

    @classmethod
    def of(cls, data: Data, observation_matrix: np.ndarray | None) -> "Units":
        return cls(Scale.of(data.y), Scale.of(acting_inputs(data)), observation_matrix)

    def states(self, count: int) -> Scale:
        """The first states are the outputs where there is room.

        Hidden ones take the size of the first output, so that one given variance suits them all.
        """
        matrix, hidden = self._matrix(count), self.outputs.size[0]
        if matrix is None:
            return Scale(np.zeros(count), np.full(count, hidden))
        reach = np.linalg.norm(matrix / self.outputs.size[:, None], axis=0)
        sizes = 1 / np.where(reach, reach, 1 / hidden)
        return Scale(np.linalg.pinv(matrix) @ self.outputs.offset, sizes)

    def sensor(self, count: int) -> np.ndarray | None:
        """[C d] in scaled units, or None where it must be learnt."""
        matrix = self._matrix(count)
        if matrix is None:
            return None
        states = self.states(count)
        slope = matrix * states.size / self.outputs.size[:, None]
        return np.column_stack([slope, self.outputs.scaled(matrix @ states.offset)])

    def _matrix(self, count: int) -> np.ndarray | None:
        if self.observation_matrix is not None:
            return self.observation_matrix
        outputs = len(self.outputs.size)
        return np.eye(outputs, count) if count >= outputs else None

    def steps(self, run: Run) -> Step:
        return steps_of(self.outputs.scaled(run.outputs), self.inputs.scaled(run.inputs))
