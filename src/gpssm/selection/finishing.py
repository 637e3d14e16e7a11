"""Training the chosen models on all the rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpssm.model.member import Member
from gpssm.selection.halving import halve
from gpssm.selection.outcome import Outcome, some
from gpssm.selection.proposals import linear_plan, propose
from gpssm.training.between_runs import with_mean_spreads
from gpssm.training.budget import Budget
from gpssm.training.grid import grid_error
from gpssm.training.objective import DRAWS
from gpssm.training.pooling import pooled
from gpssm.training.problem import FINEST_STEP, Problem
from gpssm.training.rounds import Trainee, with_posteriors
from gpssm.training.sharpening import sharpened

FEW_ROUNDS, SOME_ROUNDS = 2, 6
# A short record leaves a wide posterior, whose mean would bend to suit a few fixed draws.
FEW_STEPS, MANY_DRAWS = 128, 16

Keep = Callable[[Outcome], None]


def finish(
    whole: Problem,
    chosen: Outcome,
    rounds: int,
    budget: Budget,
    sharpen: bool = False,
    keep: Keep | None = None,
) -> Outcome:
    """In continuous time, halve the grid's step until halving it again would change nothing."""

    def after_round(trainees: list[Trainee]) -> None:
        if keep:
            keep(replace(chosen, members=[one.result() for one in trainees], block=whole.block))

    def trained(members: list[Member], rounds: int) -> list[Member]:
        stage = "fitting all rows"
        draws = MANY_DRAWS if sharpen and len(whole.steps.start) <= FEW_STEPS else DRAWS
        return some(
            with_posteriors(whole, members, rounds, budget, stage, True, after_round, draws), budget
        )

    members, warnings = trained(chosen.members, rounds), []
    while whole.task.units.continuous and not budget.spent():
        if (error := grid_error(whole, members[0].model)) <= 1:
            break
        if whole.longest_step <= FINEST_STEP:
            warnings.append(
                f"The dynamics are too fast for the finest grid, whose error is {error:.1f} "
                "times the tolerance. Distrust their fastest rates, or read more often."
            )
            break
        whole = Problem.of(whole.task, whole.runs, whole.devices, 0, whole.longest_step / 2)
        members = trained(members, min(rounds, SOME_ROUNDS))
    if sharpen:
        members = [one if budget.spent() else sharpened(whole, one) for one in members]
    for last_touch in (pooled, with_mean_spreads):
        members = [one if budget.spent() else last_touch(whole, one) for one in members]
    reasons = chosen.reasons
    if lost := len(chosen.members) - len(members):
        reasons = [*reasons, f"{lost} of the kept models failed on the whole record, and left."]
    return replace(chosen, members=members, reasons=reasons, warnings=warnings, block=whole.block)


def linear_baseline(whole: Problem, chosen: Outcome, rounds: int, budget: Budget) -> Member:
    """The best linear candidate or else one of the lead's size, trained on all the rows."""
    problem = replace(whole, task=whole.task.unconstrained())
    if (found := chosen.baseline) is None:
        plan = linear_plan(chosen.members[0].model.structure)
        starts = propose(problem, [plan], np.random.default_rng(whole.task.options.seed))
        found = (halve(problem, starts, budget) or starts)[0]
    return (with_posteriors(problem, [found], rounds, budget, "linear baseline") or [found])[0]
