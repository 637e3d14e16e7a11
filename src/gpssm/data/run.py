"""One unbroken record of a system."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpssm.errors import DataError

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Run:
    """Readings and inputs in time order. The arrays are read-only copies.

    Attributes:
        outputs: (rows, outputs), NaN where a reading is missing.
        inputs: (rows, inputs). Only the last row, which acts on nothing, may hold NaN.
        times: (rows,) in the user's numbers, or seconds for date-times and durations.
        label: the run's value in the sequence column.
        rows: (rows,) each row's position in the source table, from 0.
        censored: (rows, outputs), −1 where the truth is at or below the reading and 1 where it is
            at or above; None without limits.
    """

    outputs: Floats
    inputs: Floats
    times: Floats | None
    label: Hashable
    rows: NDArray[np.int64]
    censored: Floats | None = None

    def __post_init__(self) -> None:
        layout = {"outputs": (np.float64, 2), "inputs": (np.float64, 2), "rows": (np.int64, 1)}
        if self.times is not None:
            layout["times"] = (np.float64, 1)
        if self.censored is not None:
            layout["censored"] = (np.float64, 2)
        for name, (dtype, dimensions) in layout.items():
            array = np.array(getattr(self, name), dtype=dtype, order="C")
            if array.ndim != dimensions or len(array) != len(self.rows):
                raise DataError(
                    f"A run of {len(self.rows)} rows needs {name} with {dimensions} dimension(s) "
                    f"and as many rows, not of shape {array.shape}."
                )
            array.flags.writeable = False
            object.__setattr__(self, name, array)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cut: slice | NDArray[np.int64]) -> Run:
        times = None if self.times is None else self.times[cut]
        censored = None if self.censored is None else self.censored[cut]
        return Run(self.outputs[cut], self.inputs[cut], times, self.label, self.rows[cut], censored)

    @property
    def sides(self) -> Floats:
        """`censored`, with zeros for None."""
        return np.zeros(self.outputs.shape) if self.censored is None else self.censored

    @property
    def repeated(self) -> NDArray[np.bool_]:
        """Which rows are at the time of the row before."""
        if self.times is None:
            return np.zeros(len(self), bool)
        return np.diff(self.times, prepend=-np.inf) == 0

    @property
    def distinct(self) -> Run:
        """The first row at each time."""
        return self[np.flatnonzero(~self.repeated)] if self.repeated.any() else self
