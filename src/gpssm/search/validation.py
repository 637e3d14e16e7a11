"""Blocked cross-validation: the errors on held-out rows, and the calibration they give."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpssm.expansion.branches import Branches
from gpssm.expansion.forecasts import moments
from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import run
from gpssm.expansion.series import Series
from gpssm.expansion.stack import HORIZONS, Calibration, ranges_of
from gpssm.search.least_squares import correcting

LEAD_IN = 10  # rows of each run that are never held out, as they set its state
SHORT, ORIGINS = 10, 40
LONG, LONG_ORIGINS = 1000, 3


@dataclass(frozen=True)
class Fold:
    whole: Series
    held: np.ndarray
    feedback: bool
    in_sample: bool = False

    @classmethod
    def split(cls, series: Series, count: int, feedback: bool) -> list[Fold]:
        """Blocks with equally many readings."""
        read = ~np.isnan(series.readings).all(1)
        run_of_row = np.cumsum(series.start) - 1
        lead_in = np.clip(np.bincount(run_of_row) // 4, 1, LEAD_IN)[run_of_row]
        free = series.age >= lead_in
        block = np.maximum(np.cumsum(read & free) - 1, 0) * count // max((read & free).sum(), 1)
        return [cls(series, free & (block == index), feedback) for index in range(count)]

    @classmethod
    def of_all(cls, series: Series, feedback: bool) -> Fold:
        """Nothing is held out, so the training rows stand in."""
        return replace(cls.split(series, 1, feedback)[0], in_sample=True)

    @cached_property
    def training(self) -> Series:
        return self.whole if self.in_sample else self.whole.without(self.held)

    def windows(self, count: int, longest: int) -> list[tuple[int, int]]:
        """From evenly spread held-out rows, each to the end of its stretch at most."""
        rows = np.flatnonzero(self.held)
        ends = np.flatnonzero(self.held & ~np.append(self.held[1:], False)) + 1
        firsts = np.unique(rows[np.linspace(0, len(rows), count, endpoint=False).astype(int)])
        lengths = np.minimum(ends[np.searchsorted(ends, firsts, side="right")] - firsts, longest)
        return list(zip(firsts.tolist(), lengths.tolist(), strict=True))

    @cached_property
    def short(self) -> Branches:
        return Branches.of(self.whole, self.windows(ORIGINS * (1 + 2 * self.in_sample), SHORT))

    @cached_property
    def _all_horizons(self) -> Branches:
        if not self.whole.inputs.size:
            return self.short
        windows = self.windows(ORIGINS, SHORT) + self.windows(LONG_ORIGINS, LONG)
        return Branches.of(self.whole, sorted(windows))

    def errors(self, model: Expansion) -> np.ndarray:
        """Of the simulation; without inputs, a few rows ahead; and under feedback, one row ahead.

        There the later inputs give away the noise, which a wrong model can exploit.
        """
        if self.feedback:
            return (self.whole.readings - run(model, self.whole).predicted)[self.held]
        if not self.whole.inputs.size:
            mean = moments(model, self.short, doubt=False).mean
            return self.whole.readings[self.short.sources] - mean
        return (self.whole.readings - run(model, correcting(model, self.training)).predicted)[
            self.held
        ]

    def calibration(self, model: Expansion) -> Calibration:
        branches = self._all_horizons
        mean, noise, doubt, *_ = moments(model, branches)
        squares = (self.whole.readings[branches.sources] - mean) ** 2
        chosen = ranges_of(branches.horizons) == np.arange(len(HORIZONS))[:, None]
        read = ~np.isnan(squares)
        sums = np.array([chosen @ np.where(read, one, 0) for one in (squares, noise, doubt, read)])
        for at in range(1, len(HORIZONS)):  # a range with few readings leans on the one before
            sums[:, at] += sums[:, at - 1] * (sums[3, at] < ORIGINS / 2)
        counts = np.maximum(sums[3], 1)
        inflation = np.where(sums[3] > 0, (sums[0] + 1e-12) / (sums[1] + 1e-12), 1.0)
        return Calibration(sums[0] / counts + 1e-12, inflation, np.minimum(*sums[:3:2]) / counts)


def log_error(errors: np.ndarray) -> float:
    """The log of the RMSE, averaged over the outputs that were read."""
    counts = (~np.isnan(errors)).sum(0)
    squares = np.nansum(errors**2, axis=0)[counts > 0] / counts[counts > 0]
    return float(0.5 * np.log(squares + 1e-16).mean()) if counts.any() else np.inf
