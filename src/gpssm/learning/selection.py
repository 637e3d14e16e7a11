"""From data to the members of a fit: race, judge on held-out rows, choose, and refit on all."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gpssm.dynamics.member import Member
from gpssm.errors import FitError
from gpssm.inference.packing import length
from gpssm.inference.system import Step
from gpssm.learning.diagnosis import diagnose
from gpssm.learning.holdout import Holdout
from gpssm.learning.inducing import covering, visited_points
from gpssm.learning.options import Options
from gpssm.learning.phases import Phases
from gpssm.learning.progress import Progress
from gpssm.learning.race import Entry, entries, race
from gpssm.learning.task import Task

INDUCING = (16, 32)
FEWEST_HELD_OUT = 8  # readings; fewer cannot rank anything
JUDGING_ROUNDS, MIXED_ROUNDS, FINAL_ROUNDS, REFIT_ROUNDS = 6, 15, 60, 3
MOST_MEMBERS = 6
MIXING_MARGIN = 1.5  # a member scores within this factor of the best
SIMPLICITY_MARGIN = 1.1  # fewer states lead unless they score worse by this factor
METHOD_MARGIN = 1.05  # likewise a more exact method
LINEARISATION_LIMIT = 0.2  # the share of equation 4 above which particles are tried


class Judged(NamedTuple):
    member: Member
    scores: dict[str, float]

    @property
    def score(self) -> float:
        return float(np.mean(list(self.scores.values()))) if self.member.curve else np.inf


@dataclass
class Outcome:
    members: list[Member]  # the one that leads comes first
    baseline: Member
    candidates: list[dict[str, Any]] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


class Search:
    def __init__(self, task: Task, runs: Sequence[Step], progress: Progress) -> None:
        self.task, self.runs, self.progress = task, runs, progress
        self.options = task.options
        self.rng = np.random.default_rng(self.options.seed)
        self.reasons: list[str] = []

    def learn(self) -> Outcome:
        holdout = Holdout.of(self.runs)
        lineup = self._lineup()
        if len(lineup) > 1 and holdout.readings >= FEWEST_HELD_OUT:
            judged = self._judge(holdout, lineup)
            chosen = self._chosen(judged)
        else:
            judged, chosen = [], [self._unjudged(lineup)]
        linear = [entry.member for entry in judged if entry.member.linear]
        if self.options.method not in ("auto", "adf"):
            chosen = chosen[:1]
            settled = self._settle(Phases(self.task, self.runs), chosen, JUDGING_ROUNDS)
            members = self.refit([replace(settled[0], method=self.options.method)], FINAL_ROUNDS)
        else:
            members = self.refit(chosen, FINAL_ROUNDS if len(chosen) == 1 else MIXED_ROUNDS)
        baseline = self.refit_baseline(linear[0] if linear else self._baseline_start(members[0]))
        return Outcome(members, baseline, [_row(entry, chosen) for entry in judged], self.reasons)

    def refit(self, members: Sequence[Member], rounds: int) -> list[Member]:
        """Train on every row, from where the members stand."""
        phases = Phases(self.task, self.runs)
        members = self._settle(phases, members, rounds, "fitting all rows", final=True)
        if not (members := [member for member in members if member.curve]):
            raise _no_finite_model()
        return members

    def resume(self, members: Sequence[Member], baseline: Member) -> tuple[list[Member], Member]:
        """A few more rounds on new data, with the inducing points moved to cover them."""
        phases = Phases(self.task, self.runs)
        moved = [self.followed(one, one.model.structure.inducing, phases) for one in members]
        return self.refit(moved, REFIT_ROUNDS), self.refit_baseline(baseline)

    def refit_baseline(self, member: Member) -> Member:
        phases = Phases(self._plain_task, self.runs)
        return self._settle(phases, [member], REFIT_ROUNDS, "linear baseline")[0]

    def followed(self, member: Member, count: int, phases: Phases) -> Member:
        """The member with `count` inducing points that cover the data, if they may move."""
        model = member.model
        fixed = (
            self.task.held(model.structure) & model.structure.mask("inducing", "weights")
        ).any()
        if member.linear or fixed or not count:
            return member
        points = visited_points(model, phases.steps, length(phases.runs))
        return replace(member, model=covering(model, points, count))

    @property
    def _plain_task(self) -> Task:
        return Task(Options(kernel=self.options.kernel), self.task.units)

    def _lineup(self) -> list[tuple[Any, Entry]]:
        units, options = self.task.units, self.options
        outputs, inputs = len(units.outputs.size), len(units.inputs.size)
        given = options.implied_states(inputs)
        # A linear candidate has no place where the user has asked for a particular GP or method.
        shaped = options.hold or options.mean != "linear" or options.kernel_variance is not None
        plain = options.method in ("auto", "adf") and not shaped
        field = []
        for states in [given] if given else _orders(outputs, inputs):
            structure = self.task.structure(
                states, INDUCING[0] if options.inducing is None else options.inducing
            )
            field += [(structure, entry) for entry in entries(structure, options.starts, plain)]
        return field

    def _unjudged(self, lineup: list[tuple[Any, Entry]]) -> Member:
        if len(lineup) > 1:
            self.reasons.append("Too few readings to hold any out, so the objective chose.")
            lineup = [
                (s, e) for s, e in lineup if e.purpose == "prediction" and not e.linear
            ] or lineup[:1]
        finalists = race(Phases(self.task, self.runs), lineup, self.rng, self.progress)
        if not finalists:
            raise _no_finite_model()
        return self._released(max(finalists, key=lambda member: max(member.curve)))

    def _released(self, member: Member) -> Member:
        """Only `adf` can keep dynamics that were trained for simulation."""
        keep = self.options.method in ("auto", "adf")
        return member if keep else replace(member, purpose="prediction")

    def _judge(self, holdout: Holdout, lineup: list[tuple[Any, Entry]]) -> list[Judged]:
        # Padding costs less than compiling again, unless the record is far longer.
        rows = length(self.runs) if length(self.runs) < 2 * length(holdout.training) else 0
        phases = Phases(self.task, holdout.training, rows)

        def judge(
            members: Sequence[Member], stage: str, rounds: int = JUDGING_ROUNDS
        ) -> list[Judged]:
            settled = self._settle(phases, members, rounds, stage)
            scores = self.progress.map("judging", holdout.scores, settled)
            return list(map(Judged, settled, scores))

        finalists = [self._released(m) for m in race(phases, lineup, self.rng, self.progress)]
        judged = _ranked(judge(finalists, "learning posteriors"))
        if not judged:
            raise _no_finite_model()
        lead = _lead(judged)
        if self.options.inducing is None and not lead.member.linear:
            grown = self.followed(lead.member, INDUCING[1], phases)
            judged = _ranked(judged + judge([grown], "more inducing points"))
            lead = _lead(judged)
        if (
            self.options.method == "auto"
            and lead.member.purpose == "prediction"
            and not lead.member.linear
        ):
            methods = self._methods_to_try(lead.member, phases)
            for method in methods:
                judged += judge([replace(lead.member, method=method)], method, FINAL_ROUNDS)
        return _ranked(judged)

    def _methods_to_try(self, member: Member, phases: Phases) -> list[str]:
        share = diagnose(member, phases.steps).shares["linearisation"]
        limited = share > LINEARISATION_LIMIT
        self.reasons.append(
            f"Linearisation error was {share:.0%} of the process noise under the Gaussian "
            f"smoother, {'over' if limited else 'within'} the limit of {LINEARISATION_LIMIT:.0%}, "
            f"so particles were {'' if limited else 'not '}tried."
        )
        return ["slf", "particle"] if limited else ["slf"]

    def _chosen(self, judged: list[Judged]) -> list[Member]:
        lead = _lead(judged)
        # Moment matching biases f where it bends, by more than a short holdout can show.
        for method in ("slf", "particle"):
            for entry in judged:
                if entry.member.method == method and entry.score <= METHOD_MARGIN * lead.score:
                    lead = entry
        self.reasons.append(
            f"The leading model has the fewest states that scored within "
            f"{SIMPLICITY_MARGIN - 1:.0%} of the best on held-out rows."
        )
        if lead.member.method != "adf":
            self.reasons.append(
                f"{lead.member.method} forecast held-out rows as well as any other method, and is the more exact."
            )
            return [lead.member]
        good = [
            entry.member
            for entry in judged
            if entry is not lead
            and entry.member.method == "adf"
            and entry.score <= MIXING_MARGIN * judged[0].score
        ]
        return [lead.member, *good[: MOST_MEMBERS - 1]]

    def _baseline_start(self, lead: Member) -> Member:
        entry = Entry(
            "subspace", "simulation" if lead.model.structure.inputs else "prediction", True
        )
        phases = Phases(
            self._plain_task, Holdout.of(self.runs).training, min(length(self.runs), 4096)
        )
        return race(phases, [(lead.model.structure, entry)], self.rng, self.progress)[0]

    def _settle(
        self,
        phases: Phases,
        members: Sequence[Member],
        rounds: int,
        stage: str = "fitting",
        final: bool = False,
    ) -> list[Member]:
        jobs = list(zip(members, self.rng.spawn(len(members)), strict=True))
        return self.progress.map(stage, lambda job: phases.posterior(*job, rounds, final), jobs)


def _orders(outputs: int, inputs: int) -> list[int]:
    """The numbers of states that are raced."""
    if outputs > 4:
        return [2, 4, min(outputs, 8)]
    if outputs == 1:
        return [1, 2, 4, 6] if inputs else [1, 2, 4]
    return sorted({outputs, outputs + 2, 2 * outputs})


def _ranked(judged: list[Judged]) -> list[Judged]:
    return sorted((entry for entry in judged if np.isfinite(entry.score)), key=lambda e: e.score)


def _lead(ranked: list[Judged]) -> Judged:
    close = [entry for entry in ranked if entry.score <= SIMPLICITY_MARGIN * ranked[0].score]
    structures = [entry.member.model.structure for entry in close]
    return close[
        min(range(len(close)), key=lambda i: (structures[i].states, structures[i].inducing))
    ]


def _row(entry: Judged, chosen: Sequence[Member]) -> dict[str, Any]:
    kept = any(member is entry.member for member in chosen)
    return {**entry.member.description, **entry.scores, "score": entry.score, "kept": kept}


def _no_finite_model() -> FitError:
    return FitError(
        "No starting point gave a finite model. Look for wild values in the data, and for a "
        "fixed noise level or kernel that does not suit their units."
    )
