"""Joining each run of a future to its history."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpssm.data import Columns, Data, Run, float_times
from gpssm.data.calendars import BUSINESS_DAYS, frequency_of, one_step_on, steps_on
from gpssm.errors import DataError
from gpssm.model.units import gaps_between

EVEN = 0.1  # gaps within this share of their median count as even
STEADY = 0.02  # how far two clocks without jitter may differ
LONGEST_GAP = 200.0  # ticks; the state is inferred afresh after a longer one


def gaps_of(data: Data) -> np.ndarray:
    gaps = [gaps_between(np.unique(run.times)) for run in data.runs if run.times is not None]
    return np.concatenate(gaps) if gaps else np.zeros(0)


def in_steps(times: np.ndarray, columns: Columns, interval: float) -> np.ndarray:
    """Each gap, as a number of intervals; or of the calendar's steps, if that is nearer to one."""
    steps = gaps_between(times) / interval
    if columns.frequency is None:
        return steps
    by_calendar = np.diff(times) / (one_step_on(times, columns, columns.frequency) - times)[:-1]
    nearer = np.abs(by_calendar - 1) < np.abs(steps - 1)
    return np.where(nearer | (columns.frequency == BUSINESS_DAYS), by_calendar, steps)


def odd_gaps(run: Run, columns: Columns, interval: float, jitter: float) -> np.ndarray:
    """The gaps that are not one step: all of them, if the run's clock is steadily off."""
    if run.times is None or len(run) < 2:
        return np.zeros(0, int)
    errors = in_steps(run.times, columns, interval) - 1
    # Jitter averages out, and shows as scatter. Another rate of sampling does neither.
    if abs(np.median(errors)) > STEADY + np.ptp(errors) + 2 * EVEN / len(errors):
        jitter = STEADY
    return np.flatnonzero(np.abs(errors) > jitter * (1 + 1e-9))


def check_spacing(data: Data, interval: float | None) -> None:
    """A discrete-time model knows only the step that it was trained on."""
    for run in (one.distinct for one in data.runs):
        if interval is None or run.times is None:
            return
        # Twice the training tolerance, so that the same clock's jitter is never refused.
        for odd in odd_gaps(run, data.columns, interval, 2 * EVEN)[:1]:
            raise DataError(
                f"Column {data.columns.time!r} moves by {np.diff(run.times)[odd]:g} into row "
                f"{run.rows[odd + 1]}, but the model steps by {interval:g}. Give rows at that "
                "spacing, with blank readings where there are none."
            )


def on_calendar(data: Data, model: Columns, interval: float | None) -> Data:
    """With the model's calendar, which a few rows cannot show; or their own, of a like step."""
    if data.columns.time_kind != "datetime" or interval is None:
        return data
    frequency, gaps = frequency_of(data.runs, data.columns, model.frequency), gaps_of(data)
    alike = len(gaps) and abs(np.median(gaps) / interval - 1) < 2 * EVEN
    if not (frequency and alike) or BUSINESS_DAYS in (frequency, model.frequency):
        frequency = model.frequency
    return Data.from_runs(data.runs, replace(data.columns, frequency=frequency))


def resumptions(run: Run, tick: float | None, longest: float = LONGEST_GAP) -> list[int]:
    """The rows that follow a pause, from which the state is inferred afresh, as in training."""
    if tick is None or run.times is None:
        return []
    return (1 + np.flatnonzero(np.diff(run.times) > longest * tick)).tolist()


def between_pauses(
    runs: Sequence[Run], known: Sequence[int], tick: float | None
) -> tuple[list[Run], list[int]]:
    """Runs cut where no simulation could cross, and how many rows of each part are history."""
    parts = [
        (run[first:last], max(0, count - first))
        for run, count in zip(runs, known, strict=True)
        for first, last in pairwise([0, *resumptions(run, tick, 50 * LONGEST_GAP), len(run)])
        if last > count
    ]
    return [run for run, _ in parts], [count for _, count in parts]


def paired(history: Data, future: Data) -> list[Run]:
    """The history of each run of the future: by label, or the only one."""
    by_label = {run.label: run for run in history.runs}
    if all(run.label in by_label for run in future.runs):
        return [by_label[run.label] for run in future.runs]
    if len(history.runs) == 1:
        return [history.runs[0]] * len(future.runs)
    absent = next(run.label for run in future.runs if run.label not in by_label)
    raise DataError(
        f"The future's run {absent!r} has no history. Name each run as the history does: "
        f"{', '.join(map(repr, list(by_label)[:8]))}."
    )


def continued(
    history: Run, future: Run, columns: Columns, interval: float | None, continuous: bool
) -> Run:
    """One run, in which the history's last input acts on the future's first row."""
    if np.isnan(history.inputs[-1]).any():
        name = columns.inputs[int(np.isnan(history.inputs[-1]).argmax())]
        raise DataError(
            f"Input {name!r} is blank in the last row of the history (row {history.rows[-1]}), "
            "and it acts on the first row of the forecast. Fill it in."
        )
    times = None
    if interval and history.times is not None and future.times is not None:
        gap, times = future.times[0] - history.times[-1], np.append(history.times, future.times)
        overlaps = gap < 0 or (gap == 0 and not (history.repeated.any() or future.repeated.any()))
        # In discrete time, a future whose clock starts again is taken to follow on.
        if gap < 0 if continuous else history.times[0] < future.times[0] and overlaps:
            raise DataError(
                f"The future starts {-gap:g} before the history ends. Cut the history off "
                "before the future's first row."
            )
        join = np.array([history.times[-1], future.times[0]])
        if not continuous and in_steps(join, columns, interval) > 1.5:
            raise DataError(
                f"The future starts {gap:g} after the history ends, but the model steps by "
                f"{interval:g}. Add the rows in between."
            )
    if not continuous:  # only the order matters, and which rows are replicates
        repeated = np.append(history.repeated, future.repeated)
        repeated[len(history)] = times is not None and repeated.any() and gap == 0
        times = np.cumsum(~repeated, dtype=float) if repeated.any() else None
    limited = history.censored is not None or future.censored is not None
    return Run(
        np.vstack([history.outputs, future.outputs]),
        np.vstack([history.inputs, future.inputs]),
        times,
        future.label,
        np.append(history.rows, future.rows),
        np.vstack([history.sides, future.sides]) if limited else None,
    )


def _following(time: float, count: int, columns: Columns, interval: float) -> np.ndarray:
    if columns.frequency is None:
        return time + interval * np.arange(1, count + 1)
    return steps_on(time, count, columns, columns.frequency)


def blank_future(history: Data, steps: int, interval: float | None, times: Any = None) -> Data:
    """The next `steps` rows of each run: at `times`, or on by its calendar or by `interval`."""

    def times_after(run: Run) -> np.ndarray | None:
        if times is not None or not interval or run.times is None:
            return times
        return _following(run.times[-1], steps, history.columns, interval)

    blank = np.full((steps, len(history.columns.outputs)), np.nan), np.zeros((steps, 0))
    runs = [Run(*blank, times_after(run), run.label, np.arange(steps)) for run in history.runs]
    time = history.columns.time if runs[0].times is not None else None
    return Data.from_runs(runs, replace(history.columns, time=time))


def rising_times(times: Any, data: Data) -> np.ndarray:
    if data.t is None:
        raise DataError("times= needs data with a time column.")
    values = float_times(times, data.columns)
    if not len(values) or not np.isfinite(values).all() or (np.diff(values) <= 0).any():
        raise DataError("times must rise. Sort them, and drop any that are blank or repeated.")
    return values


def with_rows_at(run: Run, times: np.ndarray, dosing: Any = False) -> Run:
    """The run with a row at each of `times`: blank readings, no doses, and other inputs held."""
    assert run.times is not None
    if times.min() < run.times[0]:
        raise DataError(
            f"Time {times.min():g} is before the first row, at {run.times[0]:g}. "
            "Add a row there, with its inputs and blank readings."
        )
    if times.max() > run.times[-1] and np.isnan(run.inputs[-1]).any():
        raise DataError(f"Time {times.max():g} is after the last row, whose inputs are blank.")
    merged = np.append(run.times, np.setdiff1d(times, run.times))
    order = np.argsort(merged, kind="stable")
    added = (order >= len(run))[:, None]
    held = run[np.cumsum(~added) - 1]
    outputs, inputs = (
        np.where(added, np.nan, held.outputs),
        np.where(added & dosing, 0, held.inputs),
    )
    return replace(held, outputs=outputs, inputs=inputs, times=merged[order])


def steps_to(history: Data, times: Any, interval: float | None) -> np.ndarray:
    """How many steps after the end of each run each of `times` lies, as (runs, times)."""
    if interval is None or history.t is None:
        raise DataError("times= needs evenly spaced times in the training data and in the history.")
    wanted, columns = rising_times(times, history), history.columns
    ends = np.array([run.times[-1] for run in history.runs if run.times is not None])
    ahead = (wanted - ends[:, None]) / interval
    counts = np.round(ahead).astype(int)
    misses = ahead - counts
    if columns.frequency is not None and ahead.max() > 0:
        for row, end in enumerate(ends):
            # A quarter more than the intervals, as a calendar's steps differ in length.
            grid = np.append(end, _following(end, int(1.25 * ahead.max()) + 2, columns, interval))
            counts[row] = np.round(np.interp(wanted, grid, np.arange(len(grid))))
            misses[row] = (wanted - grid[counts[row]]) / interval
    if counts.min() < 1 or np.abs(misses).max() > 2 * EVEN or 0 in np.diff(counts):
        step = f"its calendar, {columns.frequency}" if columns.frequency else f"{interval:g}"
        raise DataError(f"Each of times must follow the history by whole steps of {step}.")
    return counts
