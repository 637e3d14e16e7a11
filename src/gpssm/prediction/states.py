"""`States`: what a filter or a smoother believes about the state in each row."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gpssm.data import Data


@dataclass(frozen=True, eq=False)
class States:
    """Estimated states, stacked run by run as the rows of `data` are.

    Attributes:
        mean: (rows, states).
        cov: (rows, states, states).
        data: the rows that the estimates refer to.
        names: one for each state.
        log_likelihood: of the readings in `data`, where the method gives one.
    """

    mean: np.ndarray = field(repr=False)
    cov: np.ndarray = field(repr=False)
    data: Data
    names: tuple[str, ...]
    log_likelihood: float | None = None

    @property
    def std(self) -> np.ndarray:
        """Standard deviations, (rows, states)."""
        # Rounding can leave the variance of a state that is known exactly just below zero.
        return np.sqrt(np.maximum(np.diagonal(self.cov, axis1=1, axis2=2), 0.0))

    def to_frame(self) -> pd.DataFrame:
        """Sequence and time, then `name` and `name_std` for each state."""
        labels = [label for name in self.names for label in (name, f"{name}_std")]
        values = np.stack([self.mean, self.std], axis=2).reshape(len(self.mean), -1)
        return pd.concat([self.data.index_frame(), pd.DataFrame(values, columns=labels)], axis=1)
