"""The part of the data that a picture shows."""

from collections.abc import Sequence

import numpy as np

from gpssm.data import Data, Run
from gpssm.prediction.continuation import with_rows_at

MOST_CHANNELS = 8  # outputs or states
MOST_INPUTS = 3
SMOOTH_CURVE = 120  # points
SHORTEST_EXCERPT = 200  # rows of one run


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """From first to last, as runs are often in order of dose or date."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]


def shown_runs(data: Data, panels: int) -> Data:
    """As many runs as there is room for, when each takes this many panels."""
    return Data.from_runs(spread(data.runs, 6 if panels <= 2 else 3), data.columns)


def opening_rows(data: Data, most: int) -> Data:
    """At most this many rows, from the start of as many runs as can each keep a useful length."""
    if len(data) <= most:
        return data
    shortest = min(SHORTEST_EXCERPT, max(map(len, data.runs)))
    runs = spread(data.runs, max(1, most // shortest))
    # What a short run leaves of its share goes to the longer ones.
    lengths = np.array([len(run) for run in runs])
    totals = np.minimum(lengths, np.arange(most + 1)[:, None]).sum(1)
    share = int(np.flatnonzero(totals <= most)[-1])
    return Data.from_runs([run[:share] for run in runs], data.columns)


def finer(data: Data, dosing: np.ndarray | bool = False) -> Data:
    """With blank rows among sparse ones, so that a continuous-time path is drawn as a curve."""
    return Data.from_runs((_finer(run, dosing) for run in data.runs), data.columns)


def _finer(run: Run, dosing: np.ndarray | bool) -> Run:
    if run.times is None or len(run) < 2:
        return run
    gaps = np.diff(run.times)
    counts = np.maximum(np.round(SMOOTH_CURVE * gaps / gaps.sum()), 1).astype(int)
    parts = zip(run.times, gaps, counts, strict=False)
    times = [start + gap * np.arange(count) / count for start, gap, count in parts]
    return with_rows_at(run, np.concatenate(times), dosing)


def by_run(data: Data, stacked: np.ndarray, axis: int = 0) -> list[np.ndarray]:
    return np.split(stacked, np.cumsum([len(run) for run in data.runs])[:-1], axis)


def run_title(data: Data, run: Run) -> str:
    return f"{data.columns.sequence} {run.label}" if data.columns.sequence else ""


def part_of(shown: int, total: int, what: str) -> str:
    """Empty where nothing is left out."""
    return f"{shown:,} of {total:,} {what}" if shown < total else ""
