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
from gpssm.dynamics.units import Units, acting_inputs
from gpssm.dynamics.wild import without_wild_readings
from gpssm.errors import DataError, GPSSMWarning
from gpssm.learning.options import Options
from gpssm.learning.phases import block_for
from gpssm.learning.progress import Progress
from gpssm.learning.record import Account, Record
from gpssm.learning.screening import (
    check_trainable,
    constant_columns,
    in_fixed_order,
)
from gpssm.learning.selection import Outcome, Search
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


def train(data: Data, options: Options, interval: float | None, progress: bool | None) -> Record:
    return _record(data, options, None, 0, interval, progress, Search.learn)


def retrain(old: Record, data: Data, hold: tuple[str, ...], progress: bool | None) -> Record:
    def resume(search: Search) -> Outcome:
        members, baseline = search.resume(old.members, old.baseline)
        return Outcome(members, baseline, old.account.candidates, old.account.reasons)

    if not hold and _outgrown(old, data):
        return train(data, old.options, old.interval, progress)
    options = replace(old.options, hold=(*old.options.hold, *hold))
    record = _record(data, options, old.units, old.block, old.interval, progress, resume)
    return replace(record, options=old.options, columns=old.columns)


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
    units: Units | None,
    earlier_block: int,
    interval: float | None,
    progress: bool | None,
    learn: Callable[[Search], Outcome],
) -> Record:
    began = time.perf_counter()
    check_trainable(data)
    data, notes = without_wild_readings(data)
    for note in constant_columns(data):
        notes.append(note)
        warnings.warn(note, GPSSMWarning, stacklevel=4)
    data = in_fixed_order(data)
    units = units or Units.of(data, options.observation_matrix)
    runs = [units.steps(run) for run in data.runs]
    runs = [run._replace(reading=on_grid(run.reading), input=on_grid(run.input)) for run in runs]
    block = block_for(runs, earlier_block, whole=options.initial_state is not None)

    # Each core already has a model of its own, and BLAS threads would only fight over them.
    with _one_fit_at_a_time, threadpool_limits(1, "blas"):
        search = Search(Task(options, units), runs, Progress(progress), block)
        outcome = learn(search)
        lead = outcome.members[0]
        diagnosis = search.whole.diagnose(lead)

    scale = units.states(lead.model.structure.states)
    change_of_units = float((~np.isnan(data.y)).sum(0) @ np.log(units.outputs.size))
    account = Account(
        rows=len(data),
        runs=len(data.runs),
        seconds=time.perf_counter() - began,
        candidates=outcome.candidates,
        reasons=outcome.reasons,
        warnings=notes,
        bound={**diagnosis.bound, "readings": diagnosis.bound["readings"] - change_of_units},
        noise_split={
            name: scale.restored_cov(part).tolist()
            for name, part in diagnosis.split._asdict().items()
        },
        noise_shares=diagnosis.shares,
    )
    members = [replace(member, extras=None) for member in outcome.members]
    return Record(members, outcome.baseline, units, data.columns, options, interval, block, account)
