"""From data to the members of a fit: race, judge on held-out rows, choose, and refit on all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gpssm.dynamics.member import Member
from gpssm.dynamics.structure import Structure
from gpssm.errors import FitError
from gpssm.learning.choice import (
    EVIDENCE_MARGIN,
    METHOD_MARGIN,
    RIVAL_MARGIN,
    SIMPLICITY_MARGIN,
    Judged,
    companions,
    evidence,
    evidence_row,
    most_evident,
    ranked,
    simplest,
)
from gpssm.learning.grid import FIRST_STEP, MOST_HALVINGS
from gpssm.learning.holdout import Holdout
from gpssm.learning.options import MOST_STATES
from gpssm.learning.phases import Phases
from gpssm.learning.progress import Progress
from gpssm.learning.race import Entry, entries, race
from gpssm.learning.replay import replayed, weighted

INDUCING = 16  # and then twice as many
# The filter sees almost none of the GP's own variance there, so the points must cover the data.
CONTINUOUS_INDUCING = 32
FEWEST_HELD_OUT = 8  # independent rows; fewer cannot rank anything
REFIT_ROUNDS, JUDGING_ROUNDS, MIXED_ROUNDS, MOST_ROUNDS = 2, 6, 12, 60
LINEARISATION_LIMIT = 0.1  # the share of equation 4 above which particles are tried
COVER_LIMIT = 0.01  # and the GP variance's share, above which more inducing points are

Lineup = list[tuple[Structure, Entry]]


@dataclass(frozen=True)
class Outcome:
    members: list[Member]  # the one that leads comes first
    baseline: Member
    candidates: list[dict[str, Any]]
    reasons: list[str]


class Search:
    def __init__(self, whole: Phases, progress: Progress) -> None:
        self.task, self.options, self.progress = whole.task, whole.task.options, progress
        self.rng = np.random.default_rng(self.options.seed)
        self.holdout = Holdout.of(whole.runs)
        self.whole, self.part = whole, replace(whole, runs=self.holdout.training)
        # Only `adf` can keep dynamics that were trained for simulation, or mix several models.
        self.named_method = self.options.method not in ("auto", "adf")
        self.judged: list[Judged] = []
        self.weighed: list[Member] = []  # by their objective on all rows, where none were held out
        self.reasons: list[str] = []
        self.warnings: list[str] = []

    def learn(self) -> Outcome:
        lineup = self._lineup()
        if self.options.known is not None:
            chosen = self._from_physics(lineup)
        elif len(lineup) == 1:
            chosen = self._race(self.whole, lineup)
        elif self.holdout.telling_rows < FEWEST_HELD_OUT:
            chosen = self._by_evidence(lineup)
        else:
            chosen = self._by_forecasts(lineup)
        if self.options.method == "auto" and not self.judged:
            self.reasons.append("The method is adf, as no rows were held out to compare others.")
        candidates = [entry.row(chosen) for entry in ranked(self.judged)] + [
            evidence_row(member, chosen) for member in self.weighed
        ]
        if self.named_method:
            start = chosen[0] if candidates else self._refit(chosen, JUDGING_ROUNDS)[0]
            chosen = [self.whole.handed_over(start, self.options.method)]
        # Models in a mix make up for each other, so more rounds would not repay their time.
        thorough = len(chosen) == 1 or chosen[0].method != "adf"
        rounds = MOST_ROUNDS if thorough else MIXED_ROUNDS
        members = self._on_checked_grid(self._refit(chosen, rounds), rounds)
        if self.task.units.continuous or self.weighed:
            members = [self.whole.sharpened(member, self.rng) for member in members]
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
        members = self._on_checked_grid(self._refit(moved, REFIT_ROUNDS), REFIT_ROUNDS)
        return members, self._refit_baseline(baseline, REFIT_ROUNDS)

    def _on_checked_grid(self, members: list[Member], rounds: int) -> list[Member]:
        """Halve the grid's step, and train again, until halving it would change nothing."""
        if not self.task.units.continuous:
            return members
        while not (error := self.whole.grid_error(members[0])) <= 1:
            if self.whole.longest_step <= FIRST_STEP / 2**MOST_HALVINGS:
                self.warnings.append(
                    f"The dynamics are too fast for the finest grid, whose error is {error:.1f} "
                    "times the tolerance. Distrust their fastest rates, or read more often."
                )
                break
            self.whole = self.whole.finer()
            members = self._refit(members, rounds)
        return members

    def _from_physics(self, lineup: Lineup) -> list[Member]:
        """The GP stays on in the lead, so that parameters' intervals allow for what it may do."""
        finalists = _some(race(self.whole, lineup, self.rng, self.progress))
        woken = [self.whole.woken(one, self.rng) for one in finalists if one.linear]
        self._weigh([*woken, *finalists])
        lead = min(self.weighed, key=lambda member: member.linear)
        self.reasons.append(
            "With known physics, the objective on all rows chose among the starts. Forecasts mix "
            f"those within {RIVAL_MARGIN:g} nats of the lead, with or without the GP."
        )
        rivals = [one for one in self.weighed if evidence(one) >= evidence(lead) - RIVAL_MARGIN]
        return [lead, *(one for one in rivals if one is not lead)]

    def _weigh(self, finalists: Sequence[Member]) -> None:
        settled = self._settle(self.whole, finalists, MIXED_ROUNDS, "learning posteriors")
        self.weighed = sorted(_some([one for one in settled if one.curve]), key=evidence)[::-1]

    def _lineup(self) -> Lineup:
        units, options = self.task.units, self.options
        outputs, inputs = len(units.outputs.size), len(units.inputs.size)
        given = options.implied_states(inputs)
        usual = CONTINUOUS_INDUCING if units.continuous else INDUCING
        inducing = usual if options.inducing is None else options.inducing
        # A linear candidate has no place where the user has asked for a particular GP or method.
        shaped = options.hold or options.mean != "linear" or options.kernel_variance is not None
        linear = not (shaped or self.named_method)
        structures = [
            self.task.structure(states, inducing)
            for states in ([given] if given else _orders(outputs, inputs, bool(options.positive)))
            # Positive outputs are states of their own.
            if given or states >= outputs or not options.positive
        ]
        return [
            (one, entry) for one in structures for entry in entries(one, options.starts, linear)
        ]

    def _race(self, phases: Phases, lineup: Lineup) -> list[Member]:
        finalists = _some(race(phases, lineup, self.rng, self.progress))
        if self.named_method:
            return [replace(member, purpose="prediction") for member in finalists]
        return finalists

    def _by_evidence(self, lineup: Lineup) -> list[Member]:
        comparable = [job for job in lineup if job[1].purpose == "prediction"] or lineup[:1]
        self._weigh(self._race(self.whole, comparable))
        self.reasons.append(
            "The record is too short, beside its slowest changes, to hold rows out. The leading "
            f"model is the smallest within {EVIDENCE_MARGIN:g} nats of the best objective."
        )
        return most_evident(self.weighed)

    def _by_forecasts(self, lineup: Lineup) -> list[Member]:
        self._judge(self._race(self.part, lineup), JUDGING_ROUNDS, "learning posteriors")
        lead = simplest(_some(ranked(self.judged)))
        if self.options.inducing is None and self._lacks_points(lead.member):
            grown = self.part.covering(lead.member, 2 * lead.member.model.structure.inducing)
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

    def _lacks_points(self, member: Member) -> bool:
        return not member.linear and self.part.diagnose(member).shares["gp_variance"] > COVER_LIMIT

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
        rngs = self.rng.spawn(len(members))

        def settle(index: int) -> Member:
            # The exact filter is one more program to compile, which only the lead repays.
            return phases.posterior(members[index], rngs[index], rounds, final and not index)

        return self.progress.map(stage, settle, range(len(members)))

    def _linear_model(self, structure: Structure) -> Member:
        """The best linear candidate or, if none was raced, one of this size."""
        for member in [entry.member for entry in ranked(self.judged)] + self.weighed:
            if member.linear and not member.model.structure.physics:
                return member
        entry = Entry("subspace", "simulation" if structure.inputs else "prediction", linear=True)
        phases = replace(self.part, task=self.task.unconstrained())
        structure = replace(structure, physics=None, inducing=0) if structure.physics else structure
        return _some(race(phases, [(structure, entry)], self.rng, self.progress))[0]

    def _refit_baseline(self, member: Member, rounds: int) -> Member:
        phases = replace(self.whole, task=self.task.unconstrained())
        return self._replayed(self._settle(phases, [member], rounds, "linear baseline"))[0]


def _orders(outputs: int, inputs: int, positive: bool) -> list[int]:
    """The numbers of states that are raced."""
    if outputs > 4:
        return [2, 4, min(outputs, MOST_STATES if positive else 8)]
    if outputs == 1:
        return [1, 2, 4, 6] if inputs else [1, 2, 4]
    return sorted({2, outputs, 2 * outputs})


def _some(models: list[Any]) -> list[Any]:
    if not models:
        raise FitError(
            "No starting point gave a finite model. Look for wild values in the data, and for a "
            "fixed noise level, kernel or first guess that does not suit their units. Known "
            "physics must be finite wherever the states may be; see the option positive."
        )
    return models
