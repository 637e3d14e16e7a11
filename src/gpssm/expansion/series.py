"""Runs laid end to end, in scaled units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpssm.expansion.loops import START


class Series(NamedTuple):
    readings: np.ndarray  # NaN where missing
    inputs: np.ndarray  # those that arrive in each row, after any dead time
    events: np.ndarray  # one of those in `loops` for each row, or 0

    @classmethod
    def of(cls, runs: Sequence[tuple[np.ndarray, np.ndarray]]) -> Series:
        readings, inputs = (
            np.ascontiguousarray(np.concatenate(part), float) for part in zip(*runs, strict=True)
        )
        start = np.concatenate([np.arange(len(y)) == 0 for y, _ in runs])
        return cls(readings, inputs, start * START)

    @property
    def start(self) -> np.ndarray:
        return self.events == START

    @property
    def rows(self) -> int:
        return len(self.events)

    @property
    def age(self) -> np.ndarray:
        """Rows since each row's run began."""
        rows = np.arange(self.rows)
        return rows - np.maximum.accumulate(np.where(self.start, rows, 0))

    @property
    def runs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        edges = np.flatnonzero(self.start)[1:]
        return list(zip(np.split(self.readings, edges), np.split(self.inputs, edges), strict=True))

    def part(self, first: int, last: int) -> Series:
        events = self.events[first:last].copy()
        events[:1] = START
        return Series(self.readings[first:last], self.inputs[first:last], events)

    def without(self, rows: Any) -> Series:
        """With the readings of these rows blank."""
        readings = self.readings.copy()
        readings[rows] = np.nan
        return self._replace(readings=readings)
