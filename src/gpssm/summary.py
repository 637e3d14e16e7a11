"""A readable summary of a fit."""

import textwrap
from itertools import compress

import numpy as np
import pandas as pd

from gpssm.model.sparse_gp import has_closed_forms
from gpssm.record import Record
from gpssm.variational.methods import METHODS

SHOWN_CANDIDATES = 8


class Summary(str):
    """Text that a notebook or prompt shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def _deviations(names: tuple[str, ...], cov: np.ndarray) -> str:
    return ", ".join(f"{n} {sd:.3g}" for n, sd in zip(names, np.sqrt(np.diag(cov)), strict=True))


def _forecasts(record: Record) -> str:
    lead = record.posterior.heaviest
    weights = [one.weight for one in lead.stack or record.members]
    if len(weights) == 1:
        return "use one model"
    return f"mix {len(weights)} models; this one has {weights[0] / sum(weights):.0%} of the weight"


def _dynamics(record: Record) -> dict[str, str]:
    lead = record.posterior.heaviest
    structure = lead.model.structure
    count = max(1, len(structure.projected))
    kind = f"{count} GP{'s' * (count > 1)} on {structure.all_inducing} inducing points"
    kind = "linear, with no GP" if lead.linear else kind
    facts = {
        "dynamics": f"{'known physics, plus ' * bool(structure.physics)}{kind}, "
        f"from a {lead.start} start"
    }
    if structure.physics and lead.linear:
        facts["dynamics"] = "known physics alone, with no GP"
    if shares := record.account.gp_shares:
        each = (
            f"{share:.0%} for {name}"
            for name, share in zip(record.state_names, shares, strict=False)
        )
        facts["the GP's share"] = (
            f"of the dynamics is {', '.join(each)}; the rest is the equation's"
        )
    if record.units.noise:
        kinds = zip(record.columns.outputs, record.units.noise, strict=True)
        facts["noise"] = ", ".join(f"{name} {kind}" for name, kind in kinds)
    if lead.stack and lead.stack[0].model.bends_in_sensor:
        facts["sensor"] = "has GPs too, so the first states are only the outputs' best line"
    return facts


def _inputs(record: Record) -> dict[str, str]:
    units, names = record.units, record.columns.inputs
    delays = [
        f"{name} {rows} row{'s' * (rows > 1)}"
        for name, rows in zip(names, units.delay, strict=False)
        if rows
    ]
    facts = {
        "delay": ", ".join(delays),
        "impulses": ", ".join(f"{u} into {x}" for u, x in record.options.impulses.items()),
        "feedthrough": ", ".join(compress(names, units.direct)),
        "feedback": "the inputs follow the readings. Their effect is known only as far as they "
        "also moved by themselves, as a set-point does." * units.feedback,
    }
    return {label: fact for label, fact in facts.items() if fact}


def _time_and_physics(record: Record) -> dict[str, str]:
    facts, units = {}, record.units
    if units.continuous:
        step = record.members[0].model.longest_step / units.tick_rate
        facts["grid"] = f"steps of at most {step:.3g} between rows, checked against half of that"
    scale = units.states(len(record.state_names))
    own = record.state_names[: len(scale.size) - len(record.options.varying)]
    levels = zip(own, scale.restored(0 * scale.size), scale.logged, strict=False)
    if typical := [f"{name} {level:.3g}" for name, level, positive in levels if positive]:
        facts["positive states"] = (
            f"noise grows with the level, and is given at {', '.join(typical)}"
        )
    return facts | {f"p[{name!r}] ": repr(belief) for name, belief in record.parameters.items()}


def _evidence(record: Record) -> list[str]:
    if not record.account.candidates:
        return []
    table = pd.DataFrame(record.account.candidates)
    if "fold" in table:
        shown, measure = table[~table.duplicated(["fold"]) | ~table["kept"]], "RMSE on each fold"
    else:
        best_of_kind = ~table.duplicated(["states", "method"]) | ~table.duplicated("inducing")
        shown = table[table["kept"] | best_of_kind | (table.index < SHOWN_CANDIDATES)]
        measure = "CRPS on held-out rows"
    measure += ", in standard deviations of the outputs"
    measure = "their objective on all rows" if "objective" in table else measure
    shown = shown.assign(kept=np.where(shown["kept"], "yes", ""))
    return [
        "",
        f"Candidates ({len(shown)} of {len(table)}), by {measure}:",
        shown.to_string(index=False, float_format="{:.3g}".format),
    ]


def _bound(record: Record) -> dict[str, str]:
    account, lead = record.account, record.members[0]
    structure = lead.model.structure
    if lead.stack or not account.bound:
        return {}
    bound = f"{sum(account.bound.values()):.1f}"
    unusual = structure.continuous or structure.physics or structure.linked
    unusual = unusual or not record.units.plain_readings
    if unusual or not has_closed_forms(structure.kernel):
        bound += " (approximate: its expectations use sigma points)"
    if account.sampled:
        bound += " (scaled up from the windows that training sampled)"
    if not METHODS[lead.method].is_bound:
        bound += f" (of a Gaussian smoother; {lead.method} trains on another objective)"
    return {"lower bound": bound}


def summarise(record: Record, process_noise: np.ndarray, observation_noise: np.ndarray) -> Summary:
    account, lead = record.account, record.members[0]
    structure = lead.model.structure
    own = structure.states - structure.effects
    if record.options.states is None and lead.stack:  # hidden states have no units of their own
        own = min(own, len(record.columns.outputs))
    facts = {
        "data": f"{account.rows} rows in {account.runs} run{'s' * (account.runs > 1)}",
        **_dynamics(record),
        **_inputs(record),
        **_time_and_physics(record),
        "forecasts": _forecasts(record),
        "training": f"{account.seconds:.1f} s"
        + f"; after {len(lead.curve)} rounds, {lead.stopped}" * (not lead.stack),
        "sensor noise sd": _deviations(record.columns.outputs, observation_noise)
        + ", beyond that of counting" * bool(record.units.counted.any()),
        "process noise sd": _deviations(record.state_names[:own], process_noise[:own, :own])
        + " over one unit of time" * structure.continuous,
        **_bound(record),
    }
    lines = [f"GP state space model of {record.headline}", ""]
    for label, fact in facts.items():
        lines.append(
            textwrap.fill(fact, 100, initial_indent=f"{label:18}", subsequent_indent=" " * 18)
        )
    lines += _evidence(record)
    notes = [*account.reasons, *(f"Warning: {note}" for note in account.warnings)]
    if notes:
        lines += ["", *(textwrap.fill(note, 100) for note in notes)]
    return Summary("\n".join(lines))
