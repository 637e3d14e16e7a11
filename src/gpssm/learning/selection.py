"""From data to the members of a fit: race, judge on held-out rows, choose, and refit on all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpssm.dynamics.member import Member
from gpssm.dynamics.structure import Structure
from gpssm.errors import FitError
from gpssm.inference.system import Step
from gpssm.learning.choice import (
    METHOD_MARGIN,
    SIMPLICITY_MARGIN,
    Judged,
    companions,
    ranked,
    simplest,
)
from gpssm.learning.holdout import Holdout
from gpssm.learning.options import Options
from gpssm.learning.phases import Phases
from gpssm.learning.progress import Progress
from gpssm.learning.race import Entry, entries, race
from gpssm.learning.replay import replayed, weighted
from gpssm.learning.task import Task

INDUCING = (16, 32)
FEWEST_HELD_OUT = 8  # readings; fewer cannot rank anything
REFIT_ROUNDS, JUDGING_ROUNDS, MIXED_ROUNDS, MOST_ROUNDS = 2, 6, 12, 60
LINEARISATION_LIMIT = 0.1  # the share of equation 4 above which particles are tried

Lineup = list[tuple[Structure, Entry]]


@dataclass(frozen=True)
class Outcome:
    members: list[Member]  # the one that leads comes first
    baseline: Member
    candidates: list[dict[str, Any]]
    reasons: list[str]


class Search:
    def __init__(self, task: Task, runs: Sequence[Step], progress: Progress, block: int) -> None:
        self.task, self.options, self.progress = task, task.options, progress
        self.rng = np.random.default_rng(self.options.seed)
        self.holdout = Holdout.of(runs)
        self.whole = Phases(task, runs, block)
        self.part = Phases(task, self.holdout.training, block)
        # Only `adf` can keep dynamics that were trained for simulation, or mix several models.
        self.named_method = self.options.method not in ("auto", "adf")
        self.judged: list[Judged] = []
        self.reasons: list[str] = []

    def learn(self) -> Outcome:
        lineup = self._lineup()
        if len(lineup) > 1 and self.holdout.readings >= FEWEST_HELD_OUT:
            chosen = self._by_forecasts(lineup)
        else:
            chosen = [self._by_objective(lineup)]
            if self.options.method == "auto":
                self.reasons.append(
                    "The method is adf, as no rows were held out to compare others."
                )
        candidates = [entry.row(chosen) for entry in ranked(self.judged)]
        if self.named_method:
            chosen = [
                self.whole.handed_over(self._refit(chosen, JUDGING_ROUNDS)[0], self.options.method)
            ]
        # Models in a mix make up for each other, so more rounds would not repay their time.
        thorough = len(chosen) == 1 or chosen[0].method != "adf"
        members = self._refit(chosen, MOST_ROUNDS if thorough else MIXED_ROUNDS)
        if dropped := len(chosen) - len(members):
            self.reasons.append(
                f"{dropped} of the kept models did badly on the whole record, and left the mix."
            )
        linear = self._linear_model(members[0].model.structure)
        baseline = self._refit_baseline(linear, JUDGING_ROUNDS)
        return Outcome(members, baseline, candidates, self.reasons)

    def resume(self, members: Sequence[Member], baseline: Member) -> tuple[list[Member], Member]:
        """A few more rounds on new data, with the inducing points moved to cover them."""
        moved = [self.whole.covering(one, one.model.structure.inducing) for one in members]
        return self._refit(moved, REFIT_ROUNDS), self._refit_baseline(baseline, REFIT_ROUNDS)

    def _lineup(self) -> Lineup:
        units, options = self.task.units, self.options
        outputs, inputs = len(units.outputs.size), len(units.inputs.size)
        given = options.implied_states(inputs)
        inducing = INDUCING[0] if options.inducing is None else options.inducing
        # A linear candidate has no place where the user has asked for a particular GP or method.
        shaped = options.hold or options.mean != "linear" or options.kernel_variance is not None
        linear = not (shaped or self.named_method)
        structures = [
            self.task.structure(states, inducing)
            for states in ([given] if given else _orders(outputs, inputs))
        ]
        return [
            (one, entry) for one in structures for entry in entries(one, options.starts, linear)
        ]

    def _race(self, phases: Phases, lineup: Lineup) -> list[Member]:
        finalists = _some(race(phases, lineup, self.rng, self.progress))
        if self.named_method:
            return [replace(member, purpose="prediction") for member in finalists]
        return finalists

    def _by_objective(self, lineup: Lineup) -> Member:
        if len(lineup) > 1:
            self.reasons.append(
                "There were too few readings to hold any out, so the objective chose."
            )
            comparable = [
                job for job in lineup if job[1].purpose == "prediction" and not job[1].linear
            ]
            lineup = comparable or lineup[:1]
        return max(self._race(self.whole, lineup), key=lambda member: max(member.curve))

    def _by_forecasts(self, lineup: Lineup) -> list[Member]:
        self._judge(self._race(self.part, lineup), JUDGING_ROUNDS, "learning posteriors")
        lead = simplest(_some(ranked(self.judged)))
        if self.options.inducing is None and not lead.member.linear:
            grown = self.part.covering(lead.member, INDUCING[1])
            if grown is not lead.member:
                self._judge([grown], JUDGING_ROUNDS, "more inducing points")
        ranking = ranked(self.judged)
        lead = simplest(ranking)
        self.reasons.append(
            "The leading model is the smallest that scored within "
            f"{SIMPLICITY_MARGIN - 1:.0%} of the best on held-out rows."
        )
        if self.named_method:
            return [lead.member]
        member = self._best_method(lead) if self.options.method == "auto" else lead.member
        if member.method == "particle":
            return [member]
        independent = self.holdout.independent_errors(ranking[0].member)
        return [member, *companions(lead, ranking, independent)]

    def _best_method(self, lead: Judged) -> Member:
        """Moment matching biases f where it bends, by more than a short holdout can show.

        So the smoother, and after it particles, take over unless they forecast clearly worse.
        """
        member = lead.member
        if member.linear or member.purpose == "simulation":
            why = "is linear" if member.linear else "was trained for simulation"
            self.reasons.append(f"The method is adf, as the leading model {why}.")
            return member
        share = self.part.diagnose(member).shares["linearisation"]
        limited = share > LINEARISATION_LIMIT
        self.reasons.append(
            f"Linearisation error was {share:.0%} of the process noise under a Gaussian smoother, "
            f"{'over' if limited else 'within'} the limit of {LINEARISATION_LIMIT:.0%}, "
            f"so particles were {'' if limited else 'not '}tried."
        )
        # The optimal chain is the less biased, and with one state it costs little more.
        smoother = "optimal" if member.model.structure.states == 1 else "slf"
        for method in [smoother, "particle"] if limited else [smoother]:
            start = self.part.handed_over(lead.member, method)
            for entry in ranked(self._judge([start], MIXED_ROUNDS, method)):
                ratio = entry.score / lead.score
                member = entry.member if ratio <= METHOD_MARGIN else member
                self.reasons.append(f"{method} scored {ratio:.2f} times what adf did.")
        self.reasons.append(
            f"The method is {member.method}: the most exact that came within "
            f"{METHOD_MARGIN - 1:.0%} of adf."
        )
        return member

    def _judge(self, members: Sequence[Member], rounds: int, stage: str) -> list[Judged]:
        settled = [one for one in self._settle(self.part, members, rounds, stage) if one.curve]
        judged = list(
            map(Judged, settled, self.progress.map("judging", self.holdout.scores, settled))
        )
        self.judged += judged
        return judged

    def _refit(self, members: Sequence[Member], rounds: int) -> list[Member]:
        settled = self._settle(self.whole, members, rounds, "fitting all rows", final=True)
        return self._replayed(_some([member for member in settled if member.curve]))

    def _replayed(self, members: list[Member]) -> list[Member]:
        if not members[0].model.structure.inputs:  # such a record cannot be simulated for long
            return members
        replay = partial(replayed, runs=self.whole.runs)
        return weighted(self.progress.map("weighing", replay, members))

    def _settle(
        self,
        phases: Phases,
        members: Sequence[Member],
        rounds: int,
        stage: str,
        final: bool = False,
    ) -> list[Member]:
        jobs = list(zip(members, self.rng.spawn(len(members)), strict=True))
        return self.progress.map(
            stage, lambda job: phases.posterior(job[0], job[1], rounds, final), jobs
        )

    def _linear_model(self, structure: Structure) -> Member:
        """The best linear candidate or, if none was raced, one of this size."""
        for judged in ranked(self.judged):
            if judged.member.linear:
                return judged.member
        entry = Entry("subspace", "simulation" if structure.inputs else "prediction", linear=True)
        phases = replace(self.part, task=self._unconstrained)
        return _some(race(phases, [(structure, entry)], self.rng, self.progress))[0]

    def _refit_baseline(self, member: Member, rounds: int) -> Member:
        phases = replace(self.whole, task=self._unconstrained)
        return self._replayed(self._settle(phases, [member], rounds, "linear baseline"))[0]

    @property
    def _unconstrained(self) -> Task:
        return Task(Options(kernel=self.options.kernel), self.task.units)


def _orders(outputs: int, inputs: int) -> list[int]:
    """The numbers of states that are raced."""
    if outputs > 4:
        return [2, 4, min(outputs, 8)]
    if outputs == 1:
        return [1, 2, 4, 6] if inputs else [1, 2, 4]
    return sorted({2, outputs, 2 * outputs})


def _some(models: list[Any]) -> list[Any]:
    if not models:
        raise FitError(
            "No starting point gave a finite model. Look for wild values in the data, and for a "
            "fixed noise level or kernel that does not suit their units."
        )
    return models
