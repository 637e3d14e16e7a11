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
    """

    outputs: Floats
    inputs: Floats
    times: Floats | None
    label: Hashable
    rows: NDArray[np.int64]

    def __post_init__(self) -> None:
        layout = {"outputs": (np.float64, 2), "inputs": (np.float64, 2), "rows": (np.int64, 1)}
        if self.times is not None:
            layout["times"] = (np.float64, 1)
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

    def __getitem__(self, cut: slice) -> "Run":
        times = None if self.times is None else self.times[cut]
        return Run(self.outputs[cut], self.inputs[cut], times, self.label, self.rows[cut])
