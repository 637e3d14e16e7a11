"""From the user's `Data` to a `Record`, afresh or from an earlier one."""

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from gpssm.data import Data
from gpssm.dynamics.units import acting_inputs
from gpssm.dynamics.wild import without_wild_readings
from gpssm.errors import DataError, GPSSMWarning
from gpssm.learning.clock import even_interval, without_pauses
from gpssm.learning.grid import FIRST_STEP
from gpssm.learning.options import Options
from gpssm.learning.phases import Phases, block_for
from gpssm.learning.progress import Progress
from gpssm.learning.record import Account, Record
from gpssm.learning.screening import (
    check_trainable,
    constant_columns,
    in_fixed_order,
)
from gpssm.learning.selection import Outcome, Search
from gpssm.learning.setting import settled
from gpssm.learning.task import RESOLUTION, Task, on_grid

FURTHEST_REFIT = 30.0  # standard deviations of the first fit's data

_one_fit_at_a_time = threading.RLock()  # the limit on BLAS threads is global


def as_data(data: Any, name: str = "data") -> Data:
    if not isinstance(data, Data):
        raise DataError(
            f"{name} must be a gpssm.Data, not {type(data).__name__}. Make one with "
            "gpssm.read(path, outputs=...), Data(table, outputs=...) or Data.from_arrays(y, u)."
        )
    return data


def train(data: Data, options: Options, progress: bool | None) -> Record:
    return _record(data, options, None, progress, Search.learn)


def retrain(old: Record, data: Data, hold: tuple[str, ...], progress: bool | None) -> Record:
    def resume(search: Search) -> Outcome:
        members, baseline = search.resume(old.members, old.baseline)
        return Outcome(members, baseline, old.account.candidates, old.account.reasons)

    if not hold and _outgrown(old, data):
        fresh = train(data, replace(old.options, continuous=old.units.continuous), progress)
        return replace(fresh, options=old.options, interval=fresh.interval or old.interval)
    options = replace(old.options, hold=(*old.options.hold, *hold))
    record = _record(data, options, old, progress, resume)
    return replace(record, options=old.options, columns=old.columns, interval=old.interval)


def _outgrown(old: Record, data: Data) -> bool:
    """Whether the old fit's scales say nothing about these data, so that it is no start."""
    model, inputs = old.members[0].model, np.abs(old.units.inputs.scaled(acting_inputs(data)))
    was_constant = np.ptp(model.visited[:, model.structure.states :], axis=0) == 0
    varies = inputs.max(0, initial=0.0) > RESOLUTION
    outputs = np.abs(old.units.outputs.scaled(data.y))
    far = (outputs > FURTHEST_REFIT).mean() > 0.2 or (inputs > FURTHEST_REFIT).any()
    return bool(far or (was_constant & varies).any())


def _record(
    data: Data,
    options: Options,
    old: Record | None,
    progress: bool | None,
    learn: Callable[[Search], Outcome],
) -> Record:
    began = time.perf_counter()
    check_trainable(data)
    data, notes = without_wild_readings(data)
    _warn(constant_columns(data), notes)
    data = in_fixed_order(data)
    options, units = (options, old.units) if old else settled(data, options)
    task = Task(options, units, data.columns)

    # Each core already has a model of its own, and BLAS threads would only fight over them.
    with _one_fit_at_a_time, threadpool_limits(1, "blas"):
        search = Search(_phases(task, data, old), Progress(progress))
        outcome = learn(search)
        lead = outcome.members[0]
        diagnosis = search.whole.diagnose(lead)
        parameters, doubts = search.whole.identified(lead)
    _warn([*search.warnings, *doubts], notes)

    scale = units.states(lead.model.structure.states)
    change_of_units = float(np.log(units.outputs.slope(data.y))[~np.isnan(data.y)].sum())
    account = Account(
        rows=len(data),
        runs=len(data.runs),
        seconds=time.perf_counter() - began,
        candidates=outcome.candidates,
        reasons=outcome.reasons,
        warnings=notes,
        bound={**diagnosis.bound, "readings": diagnosis.bound["readings"] - change_of_units},
        noise_split={
            name: (units.pace * scale.restored_cov(part)).tolist()
            for name, part in diagnosis.split._asdict().items()
        },
        noise_shares=diagnosis.shares,
    )
    members = [replace(member, extras=None) for member in outcome.members]
    interval, block = units.tick or even_interval(data), search.whole.block
    return Record(
        members,
        outcome.baseline,
        units,
        data.columns,
        options,
        interval,
        block,
        account,
        parameters,
    )


def _warn(new: list[str], notes: list[str]) -> None:
    notes += new
    for note in new:
        warnings.warn(note, GPSSMWarning, stacklevel=5)


def _phases(task: Task, data: Data, old: Record | None) -> Phases:
    runs = [task.units.steps(run) for run in data.runs]
    runs = [
        run._replace(reading=on_grid(run.reading), input=on_grid(run.input), gap=on_grid(run.gap))
        for run in runs
    ]
    whole = task.options.initial_state is not None
    runs = runs if whole else without_pauses(runs)
    step = FIRST_STEP if task.units.continuous else np.inf
    step, block = (old.members[0].model.longest_step, old.block) if old else (step, 0)
    return Phases(task, runs, block_for(runs, block, whole, step), step)
