"""Many starting points trained side by side, with the losers dropped early."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpssm.dynamics.member import Member
from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.learning.phases import SCOUTING_WEIGHT, SWITCHED_OFF, Phases, explorer, trained
from gpssm.learning.progress import Progress
from gpssm.learning.starts import filter_bank_start, identity_start, readings_start, subspace_start
from gpssm.learning.subspace import filled
from gpssm.learning.trainer import Trainer

STARTS: dict[str, Callable[..., Model]] = {
    "subspace": subspace_start,
    "long subspace": partial(subspace_start, horizon=25),
    "subspace with drift": partial(subspace_start, drift=True),
    "readings": readings_start,
    "near-identity": identity_start,
    "filter bank": filter_bank_start,
}
HEATS = ((8, 0.6), (14, 0.0))  # rounds, and the share of each group that goes on
RANDOM_PAIRS = {1: 3, 2: 5, 3: 6}  # by hidden states; more need more starts, but cost more too
FINALISTS = {("simulation", False): 3}  # of each group; one where not listed


class Entry(NamedTuple):
    start: str
    purpose: str
    linear: bool = False


def entries(structure: Structure, starts: int | None, linear: bool) -> list[Entry]:
    """The most promising first. Without inputs there is nothing to drive a simulation."""
    hidden = structure.states > structure.outputs
    subspaces = ["subspace", *["subspace with drift", "long subspace"] * hidden]
    if structure.inputs:
        random = ["filter bank", "near-identity"] if hidden else ["near-identity"]
        random *= RANDOM_PAIRS.get(structure.states - structure.outputs, 2)
        chosen = [Entry("subspace", "simulation"), Entry("readings", "prediction")]
        chosen += [Entry(start, "simulation") for start in random + subspaces[1:2]]
        chosen += [Entry("subspace", "prediction")]
        chosen += [Entry(start, "simulation", True) for start in subspaces * linear]
    else:
        random = ["readings", "near-identity"]
        chosen = [Entry(start, "prediction") for start in ("readings", "subspace", "near-identity")]
    chosen += [Entry(start, "prediction", True) for start in subspaces[:2] * linear]
    if starts is None:
        return chosen
    return (chosen + [Entry(start, chosen[0].purpose) for start in random] * starts)[:starts]


def race(
    phases: Phases,
    field: Sequence[tuple[Structure, Entry]],
    rng: np.random.Generator,
    progress: Progress,
) -> list[Member]:
    """The best of each group. Only members of one size and purpose have comparable objectives."""
    records = filled(phases.runs)

    def enter(job: tuple[tuple[Structure, Entry], np.random.Generator]) -> tuple[Member, Trainer]:
        (structure, entry), own = job
        model = STARTS[entry.start](structure, records, phases.task.sensor(structure), own)
        weight = 1.0
        if entry.purpose == "simulation":
            model, weight = model.changed(log_sensor=np.log(0.5)), SCOUTING_WEIGHT
        if entry.linear:
            model = model.changed(log_amplitude=SWITCHED_OFF, weights=0.0)
        member = Member(model, "adf", *entry)
        return member, phases.trainer(member, explorer(member), 0, own, weight)

    runners = [enter(job) for job in zip(field, rng.spawn(len(field)), strict=True)]
    for rounds, share in HEATS:
        progress.map("exploring", lambda runner, rounds=rounds: runner[1].run(rounds), runners)
        groups: dict[tuple[int, str, bool], list[tuple[Member, Trainer]]] = {}
        for member, trainer in sorted(runners, key=lambda runner: -runner[1].best_value):
            if np.isfinite(trainer.best_value):
                key = member.model.structure.states, member.purpose, member.linear
                groups.setdefault(key, []).append((member, trainer))
        runners = [
            runner
            for key, group in groups.items()
            for runner in group[: max(FINALISTS.get(key[1:], 1), round(share * len(group) + 0.1))]
        ]
    return [trained(*runner) for runner in runners]
