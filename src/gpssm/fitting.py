"""From the user's `Data` to a `Record`, afresh or from an earlier one."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpssm.checkpoints import Checkpoint
from gpssm.data import Data
from gpssm.errors import DataError
from gpssm.model.member import Member
from gpssm.model.units import acting_inputs
from gpssm.preparation.options import Options
from gpssm.preparation.prepared import Prepared, prepare, warned
from gpssm.preparation.screening import check_trainable
from gpssm.preparation.task import RESOLUTION
from gpssm.record import Account, Record
from gpssm.searching import Searched, by_search, fit_to, search_again, with_heavy_tails
from gpssm.selection.by_bound import again, by_bound
from gpssm.selection.outcome import Outcome
from gpssm.training.budget import Budget
from gpssm.training.diagnosis import diagnose
from gpssm.training.identification import gp_shares, identified
from gpssm.training.problem import Problem
from gpssm.training.sharding import mesh_of, shared_with_others
from gpssm.variational.methods import SEARCHED

FURTHEST_REFIT = 30.0  # standard deviations of the first fit's data
INTERRUPTED = "Training was interrupted. This is the best model so far, and it has not converged."
TIME_WAS_UP = "The time limit was reached, so the best model so far was finished."


def train(
    data: Data,
    options: Options,
    budget: Budget,
    devices: Any = None,
    checkpoint: Checkpoint | None = None,
) -> Record:
    prepared = prepare(data, options)
    earlier = checkpoint.unfinished() if checkpoint else None

    def keep(outcome: Outcome) -> None:
        if checkpoint:
            checkpoint.keep(_record(prepared, outcome, budget))

    def afresh(data: Data) -> Searched:
        rest = prepare(data, options)
        return rest, by_search(rest, budget, None, lambda _: None)

    resume, mesh = _outcome(earlier) if earlier else None, mesh_of(devices)
    budget.shared = shared_with_others(mesh, (data.y, data.u, options.seed))
    with budget.running():
        if options.searchable(prepared.task.units):
            first = prepared, by_search(prepared, budget, resume, keep)
            prepared, outcome = with_heavy_tails(first, afresh, budget)
        else:
            task, runs = prepared.task, prepared.runs
            outcome = by_bound(task, runs, budget, devices=mesh, resume=resume, keep=keep)
        return examined(prepared, outcome, budget)


def retrain(old: Record, data: Data, hold: tuple[str, ...], progress: bool | None) -> Record:
    check_trainable(data)
    budget = Budget(progress=progress)
    if hold and old.members[0].stack and data.irregular:
        raise DataError("This model cannot learn from limits or replicates. Leave hold out.")
    if not hold and (_outgrown(old, data) or _superseded(old, data)):
        fresh = train(data, replace(old.options, continuous=old.units.continuous), budget)
        return replace(fresh, options=old.options, interval=fresh.interval or old.interval)
    prepared = prepare(data, replace(old.options, hold=(*old.options.hold, *hold)), old.units)
    # A fit without a score cannot tell that it is not surprised.
    score = np.inf if old.account.score is None else old.account.score

    def searched(data: Data) -> Searched:
        rest = replace(prepared, data=data)
        return rest, search_again(rest, _outcome(old), score, budget)

    with budget.running():
        if old.members[0].stack:
            prepared, outcome = with_heavy_tails(searched(prepared.data), searched, budget)
        else:
            task, runs = prepared.task, prepared.runs
            outcome = again(task, runs, budget, _outcome(old), None if hold else score)
        record = examined(prepared, outcome, budget)
    return replace(record, options=old.options, columns=old.columns, interval=old.interval)


def examined(prepared: Prepared, outcome: Outcome, budget: Budget) -> Record:
    """The record of a finished search, with the lead's bound and its parameters' intervals."""
    lead = next(member for member in outcome.members if member.weight)
    whole = Problem.of(prepared.task, prepared.runs, None, outcome.block, lead.model.longest_step)
    parameters, correlation, doubts = identified(whole, lead)
    record = _record(prepared, outcome, budget)
    notes = warned([*outcome.warnings, *doubts, *[INTERRUPTED] * budget.interrupted])
    score = float(max(lead.curve) / whole.steps.observed.sum()) if lead.curve else None
    account = replace(
        record.account,
        reasons=[*outcome.reasons, *[TIME_WAS_UP] * budget.ran_out],
        warnings=[*prepared.warnings, *notes],
        correlation=correlation,
        gp_shares=[] if budget.interrupted else gp_shares(whole, lead),
        sampled=whole.windows is not None,
        interrupted=budget.interrupted,
        score=fit_to(outcome, prepared) if lead.stack else score,
    )
    record = replace(record, account=account, parameters=parameters)
    diagnosed = partial(_with_diagnosis, account, whole, lead, prepared)
    # The search never needed the bound, and compiling it would take longer than the search did.
    if lead.stack or budget.interrupted:
        return replace(record, diagnosed=diagnosed)
    return replace(record, account=diagnosed())


def _record(prepared: Prepared, outcome: Outcome, budget: Budget) -> Record:
    assert outcome.baseline is not None
    data, task = prepared.data, prepared.task
    facts = outcome.candidates, outcome.reasons, prepared.warnings
    return Record(
        [replace(member, extras=None) for member in outcome.members if member.weight],
        outcome.baseline,
        task.units,
        data.columns,
        task.options,
        prepared.interval,
        outcome.block,
        Account(len(data), len(data.runs), budget.elapsed, *facts),
        {},
        equation=_equation(outcome.members),
    )


def _equation(members: list[Member]) -> Member | None:
    if members[0].linear or not members[0].model.structure.physics:
        return None
    return next((replace(one, extras=None) for one in members if one.linear), None)


def _outcome(record: Record) -> Outcome:
    reasons = [reason for reason in record.account.reasons if reason != TIME_WAS_UP]
    unmixed = [record.equation] if record.equation and not record.equation.weight else []
    members = [*record.members, *unmixed]
    return Outcome(members, record.baseline, record.account.candidates, reasons, block=record.block)


def _superseded(old: Record, data: Data) -> bool:
    """Whether the old fit had the wrong objective: blind to feedback, or the first release's."""
    if old.members[0].stack:
        return data.irregular or (
            bool(data.columns.feedback) and not old.units.feedback and old.options.feedback is None
        )
    return old.members[0].method in SEARCHED and old.options.searchable(old.units)


def _outgrown(old: Record, data: Data) -> bool:
    """Whether the old fit's scales say nothing about these data, so that it is no start."""
    model, inputs = old.members[0].model, np.abs(old.units.inputs.scaled(acting_inputs(data)))
    was_constant = np.ptp(model.visited[:, model.structure.states :], axis=0) == 0
    varies = (inputs.max(0, initial=0.0) > RESOLUTION) & ~old.units.dosing
    outputs = np.abs(old.units.outputs.scaled(data.y))
    far = (outputs[~np.isnan(outputs)] > FURTHEST_REFIT).mean() > 0.2
    return bool(far or (inputs > FURTHEST_REFIT).any() or (was_constant & varies).any())


def _with_diagnosis(account: Account, whole: Problem, lead: Member, prepared: Prepared) -> Account:
    diagnosis = diagnose(whole, lead)
    units, readings = prepared.task.units, prepared.data.y
    scale = units.states(len(diagnosis.split.posterior))
    # Counts and censored readings have probabilities, which no change of units alters.
    dense = ~np.isnan(readings) & ~units.counted & (prepared.data.censored == 0)
    change_of_units = float(np.log(units.outputs.slope(readings))[dense].sum())
    return replace(
        account,
        bound={**diagnosis.bound, "readings": diagnosis.bound["readings"] - change_of_units},
        noise_split={
            name: (units.tick_rate * scale.restored_cov(part)).tolist()
            for name, part in diagnosis.split._asdict().items()
        },
        noise_shares=diagnosis.shares,
    )
