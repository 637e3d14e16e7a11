"""`Forecast`: predicted readings in the user's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpssm.data import Data
from gpssm.errors import DataError
from gpssm.prediction.count_mixture import CountMixture
from gpssm.prediction.mixture import Mixture
from gpssm.prediction.warped_mixture import WarpedMixture
lazy from gpssm.plots.forecast import plot_forecast


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """Sensor noise is included. With several runs, rows are stacked in the order of `future`."""

    mixture: Mixture | WarpedMixture | CountMixture
    history: Data
    future: Data

    @cached_property
    def mean(self) -> np.ndarray:
        """(rows, outputs)."""
        return self.mixture.mean

    @cached_property
    def std(self) -> np.ndarray:
        """(rows, outputs)."""
        return self.mixture.std

    @property
    def samples(self) -> np.ndarray:
        """(paths, rows, outputs), each path with its own draw of the dynamics."""
        return self.mixture.samples

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The central band that holds each reading with this probability, as (lower, upper)."""
        if not 0 < level < 1:
            raise DataError(f"The level must lie between 0 and 1, such as 0.95, not {level}.")
        return self.mixture.quantile(0.5 - level / 2), self.mixture.quantile(0.5 + level / 2)

    def log_density(self, y: Any) -> np.ndarray:
        """(rows, outputs), of an array of readings or of a `Data`. NaN where one is missing."""
        y = y.aligned(self.future.columns).y if isinstance(y, Data) else np.asarray(y, float)
        y = y[:, None] if y.ndim == 1 else y
        if y.shape != self.mean.shape:
            raise DataError(f"The readings must have shape {self.mean.shape}, not {y.shape}.")
        return self.mixture.log_density(y)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """For each output: its mean, and columns that end in _std, _lower and _upper."""
        parts = zip(
            ("", "_std", "_lower", "_upper"),
            (self.mean, self.std, *self.interval(level)),
            strict=True,
        )
        tables = dict(parts)
        columns = [
            pd.Series(table[:, index], name=name + suffix)
            for index, name in enumerate(self.future.columns.outputs)
            for suffix, table in tables.items()
        ]
        return pd.concat([self.future.index_frame(), *columns], axis=1)

    def plot(self, level: float = 0.95) -> Any:
        """A matplotlib figure: the history, the band, and any readings that the future holds."""
        return plot_forecast(self, level)

    def __repr__(self) -> str:
        paths, rows, _ = self.samples.shape
        return f"<Forecast: {rows} rows of {', '.join(self.future.columns.outputs)}; {paths} paths>"
