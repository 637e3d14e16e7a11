"""Glitches: readings that leap away and straight back, as a logger's 9999 does, for no reason.

Left in, one would set the scale of its output and ruin every start. In use, the filter's heavy
tails deal with all but the wildest.
"""

import warnings
from dataclasses import replace

import numpy as np

from gpssm.data import Data
from gpssm.errors import DataError, GPSSMWarning
from gpssm.model.scale import Scale

LEAP = 8.0  # times a large ordinary change from one reading to the next
GAP = 15.0  # times the range of all other readings
FAR = 45.0  # standard deviations of the training data
CAUSE = 5.0  # standard errors by which an input stands out before the leaps that it causes
LONGEST_LAG = 50


def distances_from(trained: Scale, readings: np.ndarray) -> np.ndarray:
    """In standard deviations, and never in logarithms, in which no glitch looks far."""
    typical, high = trained.restored(np.outer([0.0, 3.0], np.ones(len(trained.size))))
    return 3 * np.abs(readings - typical) / (high - typical)


def _apart(values: np.ndarray) -> np.ndarray:
    """The highest or lowest few values, if a wide gap parts them from a varied majority."""
    distances = np.abs(values - np.median(values))
    ladder = np.unique(distances[distances >= np.median(distances)])
    jumps = np.flatnonzero((ladder[1:] > GAP * ladder[:-1]) & (ladder[:-1] > 0))
    beyond = distances > (ladder[jumps[0]] if len(jumps) else np.inf)
    return beyond & (len(np.unique(values[beyond])) <= 3)


def _leaps(values: np.ndarray) -> np.ndarray:
    """Readings that are apart, but for any in a varying stretch; and lone spikes among the rest."""
    found = _constant_stretches(values, _apart(values))
    rest = np.flatnonzero(~found)
    into, out = np.diff(values[rest])[:-1], -np.diff(values[rest])[1:]
    ordinary = np.quantile(np.abs(into), 0.95, method="lower") or np.ptp(values) / LEAP / 2
    size = np.minimum(np.abs(into), np.abs(out))
    beside = np.maximum(np.abs(np.roll(into, 1)), np.abs(np.roll(out, -1)))
    spikes = (size > LEAP * ordinary) & (np.maximum(np.abs(into - out), beside) < size / 4)
    # Many of them are how this system behaves.
    found[rest[1:-1]] = spikes & (spikes.mean() < 0.025)
    return found


def _constant_stretches(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    stretch = np.cumsum(~chosen)
    varies = np.append(False, chosen[1:] & chosen[:-1] & (np.diff(values) != 0))
    return chosen & ~np.isin(stretch, stretch[varies])


def _caused(column: np.ndarray, wild: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The rows that follow an input that stands out, at the lag at which the sharpest rises do."""
    if not inputs.size or not wild.any():
        return np.zeros(len(wild), bool)
    changes = np.abs(np.diff(np.where(wild, np.nan, column), prepend=np.nan))
    sharp = np.flatnonzero(wild | (changes > LEAP * np.median(np.nan_to_num(changes))))[:10_000]
    scaled = np.nan_to_num((inputs - np.nanmean(inputs, 0)) / (np.nanstd(inputs, 0) + 1e-300))
    before = scaled[np.maximum(sharp[:, None] - np.arange(LONGEST_LAG), 0)]
    evidence = before.sum(0) / np.sqrt(len(sharp))
    lag, input = np.unravel_index(np.abs(evidence).argmax(), evidence.shape)
    usual = evidence[lag, input] / np.sqrt(len(sharp))
    stands_out = np.roll(scaled[:, input], lag) * np.sign(usual) > max(0.5, abs(usual) / 4)
    # A real response is as noisy as the other readings, and a controller answers a code at once.
    exact = not np.ptp(column[wild]) and 2 * len(np.unique(column)) > np.isfinite(column).sum()
    is_code = exact and (wild.sum() > 1 or lag == 0)
    return stands_out & (abs(evidence[lag, input]) > CAUSE and not is_code)


def _found(data: Data, role: str, name: str, column: np.ndarray, wild: np.ndarray) -> str:
    rows = np.concatenate([run.rows for run in data.runs])
    places = list(map(str, rows[wild][:5]))
    if len(np.unique(rows)) < len(rows):  # each run counts its own
        labels = np.repeat([str(run.label) for run in data.runs], list(map(len, data.runs)))
        places = [f"{row} of run {label}" for row, label in zip(places, labels[wild], strict=False)]
    listed = ", ".join(places) + f" and {wild.sum() - 5} more" * int(wild.sum() > 5)
    value = f"{column[wild][0]:g}" + " or the like" * bool(np.ptp(column[wild]))
    return f"{role} {name!r} reads {value} in row {listed} (counted from 0)"


def check_inputs(data: Data) -> None:
    """An input is taken as exact, so a glitch in one cannot be discounted."""
    changes = np.nan_to_num(np.abs(np.diff(data.y, axis=0)))
    responds = np.flatnonzero((changes > LEAP * np.quantile(changes, 0.75, axis=0)).any(1))
    for name, column in zip(data.columns.inputs, data.u.T, strict=True):
        wild = _apart(np.nan_to_num(column, nan=np.nanmedian(column)))
        lags = responds[:, None] + 1 - np.flatnonzero(wild)[:100]
        if wild.any() and wild.mean() < 0.05 and not ((lags >= 0) & (lags <= LONGEST_LAG)).any():
            raise DataError(
                f"{_found(data, 'Input', name, column, wild)}, far from all its other values, and "
                "no output responds. Correct it or, if it is a code for no reading, give "
                f"missing=[{column[wild][0]:g}] and hold_inputs=True."
            )


def check_units(data: Data, trained: Scale) -> None:
    far = distances_from(trained, data.y) > FAR
    for name, column, own in zip(data.columns.outputs, data.y.T, far.T, strict=True):
        if 2 * own.sum() > (~np.isnan(column)).sum():
            found = _found(data, "Output", name, column, own)
            raise DataError(f"{found}, far from all the training data. Check its units.")


def without_glitches(data: Data, trained: Scale | None = None) -> tuple[Data, list[str]]:
    """Blank them, with a warning. `trained` is the scale that a fit has seen."""
    wild = np.zeros(data.y.shape, bool)
    far = None if trained is None else distances_from(trained, data.y) > FAR
    for index, (column, own) in enumerate(zip(data.y.T, wild.T, strict=True)):
        read = np.flatnonzero(~np.isnan(column))
        if far is not None and len(read):
            own[read] = _constant_stretches(column[read], far[read, index])
        elif far is None and len(read) >= 10:
            own[read] = _leaps(column[read])
            own &= ~_caused(column, own, data.u)
    return blanked(data, wild)


def blanked(data: Data, wild: np.ndarray) -> tuple[Data, list[str]]:
    """The data without these readings, and the warnings that were given."""
    notes = [
        f"{_found(data, 'Output', name, column, own)}, far from the readings beside it. "
        "The model does not learn from it. If it is a code for no reading, give missing=."
        for name, column, own in zip(data.columns.outputs, data.y.T, wild.T, strict=True)
        if own.any()
    ]
    if not notes:
        return data, notes
    for note in notes:
        warnings.warn(note, GPSSMWarning, stacklevel=5)
    edges = np.cumsum([len(run) for run in data.runs])[:-1]
    parts = np.split(np.where(wild, np.nan, data.y), edges)
    runs = [replace(run, outputs=part) for run, part in zip(data.runs, parts, strict=True)]
    return Data.from_runs(runs, data.columns), notes
