"""The phases that one candidate goes through: for simulation, for prediction, and by a method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpssm.dynamics.member import Member
from gpssm.dynamics.model import Model
from gpssm.inference.packing import cut, length, pack, simulated
from gpssm.inference.system import Step
from gpssm.learning.diagnosis import diagnose
from gpssm.learning.inducing import covering, visited_points
from gpssm.learning.objective import Objective
from gpssm.learning.task import Task
from gpssm.learning.trainer import Schedule, Trainer
from gpssm.prediction.estimation import estimate_states
from gpssm.prediction.scores import correlation_span
from gpssm.variational.families import SCOUT, Extras

NOISE = ("log_process", "process_mixing", "log_sensor")
GP = ("weights", "log_amplitude", "inducing", "log_lengthscale")
DRAWS = 4
LONGEST_SIMULATION = 1024
FEWEST_EFFECTIVE = 80  # readings that a record counts as, however correlated its errors
SCOUTING_WEIGHT = 0.5  # simulation errors are correlated, so each counts as a fraction of one
SWITCHED_OFF = -12.0  # the log amplitude of a linear candidate's GP


@dataclass(frozen=True)
class Phases:
    task: Task
    runs: Sequence[Step]
    rows: int = 0  # pad to at least this many, to share programs with a longer record

    def trainer(
        self, member: Member, method: str, draws: int, rng: np.random.Generator, weight: float = 1.0
    ) -> Trainer:
        """Train the dynamics for the member's purpose."""
        model, held = self.task.pinned(member.model), self._held(member)
        steps = self.steps
        if member.purpose == "simulation":
            # The sensor's noise stands in for every error of the simulation.
            held = held | model.structure.mask(*NOISE, "log_initial")
            held &= ~model.structure.mask("log_sensor")
            model = model.changed(log_process=np.log(3e-3), process_mixing=0.0)
            model = model.changed(log_sensor=member.model["log_sensor"])
            method, steps = SCOUT, self._open_loop
        objective = Objective(method, model, steps, rng, weight)
        return Trainer(objective, model, held, Schedule(draws))

    def posterior(
        self, member: Member, rng: np.random.Generator, rounds: int, final: bool
    ) -> Member:
        """Train q(v) and the noise, from a model that is already near its optimum."""
        weight, method = 1.0, member.method
        if member.purpose == "simulation":
            member, weight = self._tempered(member)
        if method == "particle" and not member.particles:
            member = replace(member, model=self._loosened(member))
        if method == "adf" and not final:
            method = explorer(member)
        draws = 2 if method == "particle" else DRAWS  # particles get fresh draws at every step
        member = trained(member, self.trainer(member, method, draws, rng, weight).run(rounds))
        if not member.curve:
            return member
        if member.purpose == "simulation":
            member = replace(member, model=self._with_noise(member, rng, rounds))
        points = visited_points(member.model, self.steps, length(self.runs))
        if not np.isfinite(points).all():
            return replace(member, curve=[])
        model = replace(member.model, visited=np.array([points.min(0), points.max(0)]))
        return replace(member, model=model)

    def covering(self, member: Member, count: int) -> Member:
        """The member with `count` inducing points that cover the data, if they may move."""
        model = member.model
        fixed = self._held(member) & model.structure.mask("inducing", "weights")
        if fixed.any() or not count:
            return member
        points = visited_points(model, self.steps, length(self.runs))
        return replace(member, model=covering(model, points, count))

    @property
    def steps(self) -> Step:
        return pack(self.runs, self.rows)

    @property
    def _open_loop(self) -> Step:
        windows = [
            cut(run, rows[0], rows[-1] + 1)
            for run in self.runs
            for rows in np.array_split(
                range(len(run.start)), -(-len(run.start) // LONGEST_SIMULATION)
            )
        ]
        return pack([simulated(run) for run in windows], self.rows)

    def _held(self, member: Member) -> np.ndarray:
        structure = member.model.structure
        return self.task.held(structure) | structure.mask(*(GP if member.linear else ()))

    def _loosened(self, member: Member) -> Model:
        """With equation 4's Q. At the small Q that moment matching leaves, particles get lost."""
        noise = sum(diagnose(replace(member, method="adf"), self.steps).split)
        return member.model.changed(log_process=0.5 * np.log(np.diag(noise)), process_mixing=0.0)

    def _tempered(self, member: Member) -> tuple[Member, float]:
        """Match the noise to the simulation errors, and count how many of them are independent."""
        model, steps = member.model.changed(log_process=np.log(3e-3)), self._open_loop
        states = estimate_states(model.structure, "adf", model.values[None], steps).mean[0]
        errors = steps.reading - states @ model["sensor"][:, :-1].T - model["sensor"][:, -1]
        scored = steps.observed * steps.open_loop[:, None] > 0
        if not np.isfinite(errors).all() or not scored.any(0).all():
            return member, SCOUTING_WEIGHT
        errors = np.where(scored, errors, np.nan)
        span = correlation_span(errors).mean()
        log_sensor = 0.5 * np.log(np.nanmean(errors**2, axis=0) + 1e-8)
        weight = float(min(1.0, max(1 / span, FEWEST_EFFECTIVE / scored.sum())))
        return replace(member, model=member.model.changed(log_sensor=log_sensor)), weight

    def _with_noise(self, member: Member, rng: np.random.Generator, rounds: int) -> Model:
        """Split the simulation's error between process and sensor, with the dynamics held."""
        error = member.model["log_sensor"].mean()
        model = self.task.pinned(member.model.changed(log_process=error - 2.0))
        held = self._held(member) | ~model.structure.mask(*NOISE, "log_amplitude")
        objective = Objective(SCOUT, model, self.steps, rng)
        return Trainer(objective, model, held, Schedule(0, hold_spread=True)).run(rounds).best


def explorer(member: Member) -> str:
    """A first-order filter misreads a sharp map; with few states the exact one is cheap enough."""
    structure = member.model.structure
    return "adf" if structure.states <= (1 if structure.inputs else 2) else SCOUT


def trained(member: Member, trainer: Trainer) -> Member:
    objective = trainer.objective
    return replace(
        member,
        model=trainer.best,
        curve=list(trainer.curve),
        stopped=trainer.stopped or "reached its limit of rounds",
        particles=objective.particles if objective.noisy else 0,
        extras=Extras(objective.anchors, trainer.best_local) if objective.local.size else None,
        numbers=trainer.numbers,
    )
