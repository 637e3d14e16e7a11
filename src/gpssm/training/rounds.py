"""Members trained side by side, round by round, within a budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpssm.backend.compiling import in_parallel
from gpssm.model.member import Member, Stop
from gpssm.training.budget import Budget
from gpssm.training.objective import DRAWS, Loss, Objective
from gpssm.training.problem import Problem
from gpssm.training.trainer import TrainState, init, step
from gpssm.variational.methods import FIRST_ORDER, METHODS


class _OutOfTime(Exception):
    pass


class Trainee(NamedTuple):
    member: Member
    objective: Objective
    state: TrainState

    @classmethod
    def of(cls, member: Member, objective: Objective) -> Trainee:
        return cls(member, objective, init(objective))

    @property
    def failed(self) -> bool:
        return bool(self.state.rounds and not self.state.curve)

    def result(self, otherwise: Stop = Stop.ROUNDS) -> Member:
        """The best model so far. `otherwise` is why it stopped, if not of its own accord."""
        term, free, state = self.objective.term, self.objective.free, self.state
        if not state.curve:
            return replace(self.member, stopped=otherwise)
        values, local = np.split(state.best.numbers, [len(free)])
        model = term.layout.with_spread(term.layout.unravel(values, term.model), state.best.spread)
        random = int(free[: term.layout.uncertain].sum())
        return replace(
            self.member,
            model=model,
            curve=list(state.curve),
            stopped=state.stop or otherwise,
            particles=state.particles * term.method.particles,
            extras=term.extras(local),
            numbers=int(free.sum()) + random * (random + 1) // 2 + len(local),
        )


def train(
    trainees: Sequence[Trainee],
    rounds: int,
    budget: Budget,
    stage: str,
    after_round: Callable[[list[Trainee]], None] | None = None,
) -> list[Trainee]:
    """Less any that failed. Past the deadline it stops as soon as one has had a round."""
    latest = list(trainees)

    def check() -> None:
        if budget.interrupted or (any(one.state.curve for one in latest) and budget.spent()):
            raise _OutOfTime

    def advance(index: int) -> None:
        member, objective, state = latest[index]
        state, _ = step(state, replace(objective, check=check))
        latest[index] = Trainee(member, objective, state)

    # Jobs that wait for other processes go in turn, so that all take them in one order.
    in_turn = any(one.objective.term.mesh is not None for one in latest)
    with budget.bar(stage, rounds) as bar, suppress(_OutOfTime):
        for _ in range(rounds):
            if not (going := [at for at, one in enumerate(latest) if one.state.stop is None]):
                break
            list(map(advance, going)) if in_turn else in_parallel(advance, going)
            bar.update()
            if after_round:
                after_round(list(latest))
    return [one for one in list(latest) if not one.failed]


def cheapest_filter(member: Member) -> str:
    """A first-order filter misreads a sharp map; with few states the exact one is cheap enough."""
    structure = member.model.structure
    most = 3 if structure.physics else 1 if structure.inputs else 2
    # Run effects start wide, and a second filter would double the time spent compiling.
    return "adf" if structure.states <= most or structure.effects else FIRST_ORDER


def method_for(member: Member, leads: bool) -> str:
    """The exact filter is one more program to compile, which only a final lead repays.

    Over the short steps of continuous time the two filters hardly differ.
    """
    structure, method = member.model.structure, METHODS[member.method]
    exact = leads and not member.linear and (structure.physics or not structure.continuous)
    if exact or method.is_bound or method.particles:
        return member.method
    return cheapest_filter(member)


def with_posteriors(
    problem: Problem,
    members: Sequence[Member],
    rounds: int,
    budget: Budget,
    stage: str,
    final: bool = False,
    after_round: Callable[[list[Trainee]], None] | None = None,
    draws: int = DRAWS,
) -> list[Member]:
    """Train q(v) and all else, from near the optimum. Those that do not stay finite are dropped."""
    trainees = [
        Trainee.of(
            member, problem.objective(member, method_for(member, final and not index), draws)
        )
        for index, member in enumerate(members)
    ]
    trained = train(trainees, rounds, budget, stage, after_round)
    why = Stop.TIME if budget.interrupted or budget.ran_out else Stop.ROUNDS
    ready = in_parallel(lambda one: problem.ready(one.result(why)), trained)
    return [member for member in ready if member]


def evidence(problem: Problem, member: Member, method: str) -> float:
    """The member's objective under this method, with the draws that it was trained on."""
    objective = problem.objective(member, method)
    rng = np.random.default_rng(objective.seed) if METHODS[method].particles else None
    loss = Loss(objective, objective.start, rng)
    with np.errstate(all="ignore"):
        return loss.value(loss.point(loss.at.numbers))
