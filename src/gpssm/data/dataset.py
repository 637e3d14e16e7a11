"""`Data`: runs of readings and inputs, with the user's names for them."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpssm.data.arrays import runs_from_arrays
from gpssm.data.assembly import Reading, assemble
from gpssm.data.calendars import frequency_of
from gpssm.data.columns import DEFAULT_SEQUENCE, Columns
from gpssm.data.names import Key, Keys, listed, order_like
from gpssm.data.run import Floats, Run
from gpssm.data.table import as_table, missing_codes
from gpssm.errors import DataError


class Data:
    """One or more runs of a system. The input in row t acts on the state in row t+1.

    Columns are given by name, or by position from 0.

    Args:
        table: a pandas, polars or Arrow table, or a dict of columns.
        outputs: the measured columns. A blank cell is a missing reading. A future has none.
        inputs: the columns that drive the system.
        time: a column of numbers, date-times or durations that rises within each run.
        sequence: the column, or columns, that tell runs apart.
        hold_inputs: fill a blank input with the run's last value, instead of refusing it.
        decimal: "." or ",", where numbers held as text leave the decimal mark in doubt.
        dayfirst: whether 01/02/2024 is in February, where dates held as text leave it in doubt.
        missing: codes that a logger writes for no reading, such as [9999]. They count as blank.
        limits: (low, high) by output, with None for no limit. A reading at or past one says only
            that, as does a cell like <100 or >3.
        replicates: take rows of one run at the same time as repeated readings.
        variable: of a long table, the column whose entries `outputs` and `inputs` name.
        value: of a long table, the column of numbers.
    """

    runs: tuple[Run, ...]
    columns: Columns

    def __init__(
        self,
        table: Any,
        outputs: Keys = None,
        inputs: Keys = None,
        time: Key | None = None,
        sequence: Keys = None,
        hold_inputs: bool = False,
        *,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        missing: Any = None,
        limits: Any = None,
        replicates: bool = False,
        variable: Key | None = None,
        value: Key | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
        codes = missing_codes(missing)
        cells = replace(as_table(table), decimal=decimal, dayfirst=dayfirst, missing=codes)
        how = Reading(limits, bool(replicates), variable, value)
        runs, columns = assemble(cells, outputs, inputs, time, sequence, hold_inputs, how)
        self.runs, self.columns = tuple(runs), _with_frequency(columns, runs)

    @classmethod
    def from_runs(cls, runs: Iterable[Run], columns: Columns) -> Data:
        """Wrap runs that are already checked. Empty ones are dropped."""
        data = cls.__new__(cls)
        data.runs, data.columns = tuple(run for run in runs if len(run)), columns
        if not data.runs:
            raise DataError("No rows are left. Keep at least one row of one run.")
        expected = len(columns.outputs), len(columns.inputs), columns.time is not None
        for run in data.runs:
            if (run.outputs.shape[1], run.inputs.shape[1], run.times is not None) != expected:
                raise DataError(f"The arrays of run {run.label!r} do not match {columns}.")
        return data

    @classmethod
    def from_arrays(cls, y: Any, u: Any = None, t: Any = None, *, missing: Any = None) -> Data:
        """One run from arrays of shape (rows,) or (rows, columns); several from lists of them.

        `u` may be one row shorter than `y`, and `y` may be None for a future.
        """
        parts = runs_from_arrays(y, u, t, missing)
        columns = parts[0][1]
        for run, own in parts:
            _check_same_columns(columns, own, f"Run {run.label}")
        runs = [run for run, _ in parts]
        return cls.from_runs(runs, _with_frequency(columns, runs))

    @property
    def y(self) -> Floats:
        """The readings, (rows, outputs), stacked run by run."""
        return np.concatenate([run.outputs for run in self.runs])

    @property
    def u(self) -> Floats:
        """The inputs, (rows, inputs), stacked run by run."""
        return np.concatenate([run.inputs for run in self.runs])

    @property
    def t(self) -> Floats | None:
        """The times, (rows,), stacked run by run; None without a time column."""
        times = [run.times for run in self.runs if run.times is not None]
        return np.concatenate(times) if times else None

    @property
    def censored(self) -> Floats:
        """(rows, outputs): −1 where the truth is at or below `y`, 1 at or above, and else 0."""
        return np.concatenate([run.sides for run in self.runs])

    @property
    def replicated(self) -> bool:
        return any(run.repeated.any() for run in self.runs)

    @property
    def irregular(self) -> bool:
        """Whether any reading is censored, or is a replicate."""
        limited = (run.censored.any() for run in self.runs if run.censored is not None)
        return any(limited) or self.replicated

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def __getitem__(self, cut: slice) -> Data:
        """Cut each run. Runs left empty are dropped, and the others keep their labels."""
        if not isinstance(cut, slice):
            raise TypeError("Cut Data with a range of rows, as in data[10:50]; or see to_frame().")
        if cut.step not in (None, 1):
            raise DataError("A cut cannot skip or reverse rows, as each input acts on the next.")
        return Data.from_runs((run[cut] for run in self.runs), self.columns)

    def split(self, fraction: float) -> tuple[Data, Data]:
        """The first `fraction` of each run's rows (rounded, and at least one), and the rest."""
        if not 0 < fraction < 1:
            raise DataError(f"The fraction must lie between 0 and 1, such as 0.7, not {fraction}.")
        cuts = [(run, max(1, round(fraction * len(run)))) for run in self.runs]
        if all(cut == len(run) for run, cut in cuts):
            raise DataError(f"A split at {fraction} leaves no later rows. Use a smaller fraction.")
        return (
            Data.from_runs((run[:cut] for run, cut in cuts), self.columns),
            Data.from_runs((run[cut:] for run, cut in cuts), self.columns),
        )

    def __add__(self, more: Data) -> Data:
        """The runs of both. A run with no label, or one already taken, gets an unused integer."""
        if not isinstance(more, Data):
            return NotImplemented
        ours, theirs = self.columns, more.columns
        # Aligning drops the columns that this side lacks, which here would lose data silently.
        surplus = len(theirs.outputs) > len(ours.outputs) or len(theirs.inputs) > len(ours.inputs)
        added = more if surplus else more.aligned(ours)
        _check_same_columns(ours, added.columns, "The added data")
        sequence = ours.sequence or theirs.sequence or self._unused_name()
        runs = _distinctly_labelled(self.runs + added.runs)
        # One run under feedback is enough to bias a fit; that none is must be known of them all.
        feedback = max(ours.feedback, theirs.feedback, key=[False, None, True].index)
        columns = replace(ours, sequence=sequence, feedback=feedback)
        return Data.from_runs(runs, _with_frequency(columns, runs))

    def _unused_name(self) -> str:
        name = DEFAULT_SEQUENCE
        while name in (*self.columns.outputs, *self.columns.inputs, self.columns.time):
            name += "_"
        return name

    def aligned(self, columns: Columns) -> Data:
        """These data with the outputs and inputs of a fitted model, in its order and names.

        Data without outputs get missing readings. Times and labels stay as they are.
        """
        inputs = order_like(columns.inputs, self.columns.inputs, "input", "u")
        if self.columns.outputs:
            outputs = order_like(columns.outputs, self.columns.outputs, "output", "y")
            readings = [run.outputs[:, outputs] for run in self.runs]
            sides = [None if r.censored is None else r.censored[:, outputs] for r in self.runs]
        else:
            readings = [np.full((len(run), len(columns.outputs)), np.nan) for run in self.runs]
            sides = [None] * len(self.runs)
        runs = (
            replace(run, outputs=y, inputs=run.inputs[:, inputs], censored=side)
            for run, y, side in zip(self.runs, readings, sides, strict=True)
        )
        names = replace(self.columns, outputs=columns.outputs, inputs=columns.inputs)
        return Data.from_runs(runs, names)

    def index_frame(self) -> pd.DataFrame:
        """The sequence and time columns that these data have, in the user's names and types."""
        frame = pd.DataFrame(index=pd.RangeIndex(len(self)))
        names, labels = self.columns.sequences, [run.label for run in self.runs]
        parts: dict[Any, Any] = (
            {} if self.columns.sequence is None else {self.columns.sequence: labels}
        )
        if names and all(isinstance(label, tuple) for label in labels):
            parts = dict(zip(names, zip(*labels, strict=True), strict=True))
        for name, part in parts.items():
            frame[name] = pd.Series(part).repeat([len(run) for run in self.runs]).array
        if (times := self.t) is not None:
            frame[self.columns.time] = self.columns.restore_times(times)
        return frame

    def to_frame(self) -> pd.DataFrame:
        """Sequence, time, inputs and outputs as one pandas frame, stacked run by run."""
        names = [*self.columns.inputs, *self.columns.outputs]
        values = pd.DataFrame(np.hstack([self.u, self.y]), columns=names)
        return pd.concat([self.index_frame(), values], axis=1)

    def __repr__(self) -> str:
        columns = self.columns
        size = f"{len(self)} row{'s' * (len(self) > 1)}"
        if len(self.runs) > 1:
            size += f" in {len(self.runs)} runs by {columns.sequence!r}"
        parts = [size, f"outputs {listed(columns.outputs)}"]
        if columns.inputs:
            parts.append(f"inputs {listed(columns.inputs)}")
        if (times := self.t) is not None:
            first, last = columns.restore_times([times.min(), times.max()])
            parts.append(f"time {columns.time!r} from {first} to {last}")
        if missing := int(np.isnan(self.y).sum()):
            parts.append(f"{missing} of {self.y.size} readings missing")
        if censored := np.count_nonzero(self.censored):
            parts.append(f"{censored} past a limit")
        return f"<Data: {'; '.join(parts)}>"


def _with_frequency(columns: Columns, runs: Sequence[Run]) -> Columns:
    return replace(columns, frequency=frequency_of(runs, columns, columns.frequency))


def _check_same_columns(first: Columns, other: Columns, subject: str) -> None:
    def described(columns: Columns) -> tuple[str, str, str]:
        kind = {"datetime": "date-times", "duration": "durations"}.get(columns.time_kind, "numbers")
        return (
            f"outputs {listed(columns.outputs)}",
            f"inputs {listed(columns.inputs)}",
            "no times" if columns.time is None else f"times as {kind}",
        )

    for expected, found in zip(described(first), described(other), strict=True):
        if expected != found:
            raise DataError(
                f"{subject}: {found}, where the earlier runs have {expected}. "
                "Give every run the same columns."
            )


def _distinctly_labelled(runs: Sequence[Run]) -> list[Run]:
    taken = {run.label for run in runs}
    unused = (number for number in itertools.count() if number not in taken)
    labelled: dict[Any, Run] = {}
    for run in runs:
        label = next(unused) if run.label is None or run.label in labelled else run.label
        labelled[label] = replace(run, label=label)
    return list(labelled.values())
