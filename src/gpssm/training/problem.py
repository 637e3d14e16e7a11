"""A task and its runs, laid out in blocks for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jax.sharding import Mesh

from gpssm.inference.packing import length, pack_blocks, pieces, refined, rounded
from gpssm.inference.system import Step
from gpssm.model.layout import Layout
from gpssm.model.member import Member
from gpssm.model.model import Model
from gpssm.prediction.estimation import estimate_states
from gpssm.preparation.task import Task
from gpssm.training.data_term import DataTerm
from gpssm.training.inducing import unexplained_share
from gpssm.training.objective import DRAWS, Objective
from gpssm.training.windows import LONG, Batch, Windows
from gpssm.variational.methods import METHODS

GP = ("weights", "log_amplitude", "inducing", "log_lengthscale")
LONGEST_BLOCK = 4096
FIRST_STEP = 1.3  # ticks, so that a clock's jitter adds no steps
FINEST_STEP = FIRST_STEP / 16


@dataclass(frozen=True)
class Problem:
    task: Task
    runs: Sequence[Step]
    block: int  # rows per compiled block; a longer run is trained on in pieces
    longest_step: float = np.inf  # of the grid, in ticks
    devices: Mesh | None = None
    of_long_record: bool = False  # whether the runs are part of one that is trained on windows

    @classmethod
    def of(
        cls,
        task: Task,
        runs: Sequence[Step],
        devices: Mesh | None = None,
        block: int = 0,
        longest_step: float = np.inf,
    ) -> Problem:
        """An earlier fit's `block` is kept if it at most halves the longest run."""
        longest_step = min(longest_step, FIRST_STEP) if task.units.continuous else np.inf
        if first := task.units.first_step:
            longest_step = min(longest_step, max(first, FINEST_STEP))
        fine = [refined(run, longest_step)[0] for run in runs]
        longest = max(len(run.start) for run in fine)
        uncut = task.starts_matter
        if length(fine) > LONG and not uncut:
            block = LONGEST_BLOCK
        elif block * (1 if uncut else 2) < longest:
            block = rounded(max(min(length(fine), LONGEST_BLOCK), longest * uncut))
        return cls(task, runs, block, longest_step, devices)

    def part(self, runs: Sequence[Step]) -> Problem:
        return replace(self, runs=runs, devices=None, of_long_record=self.windows is not None)

    @cached_property
    def windows(self) -> Windows | None:
        """Of a record that is too long to train on all at once."""
        if length(self._on_grid) <= LONG or self.task.needs_whole_runs:
            return None
        return Windows(self._on_grid, self.block)

    @cached_property
    def steps(self) -> Step:
        """All the steps or, of a long record, a fixed sample."""
        return self.windows.reference.steps if self.windows else self.all_steps

    @cached_property
    def all_steps(self) -> Step:
        parts = [piece for run in self._on_grid for piece in pieces(run, self.block)]
        return pack_blocks(parts, self.block)

    def objective(self, member: Member, method: str, draws: int = DRAWS) -> Objective:
        model = replace(self.task.pinned(member.model), longest_step=self.longest_step)
        batch = self.windows.reference if self.windows else Batch(self.steps)
        # Numbers of a method's own for each step keep it on the host's threads.
        own = METHODS[method].particles or METHODS[method].local
        mesh = self.devices if len(self.steps.start) > self.block and not own else None
        term = DataTerm(method, model, batch, self.block, self.windows, mesh)
        return Objective(term, ~self.held(member), draws, self.task.options.seed)

    def held(self, member: Member) -> np.ndarray:
        structure = member.model.structure
        layout = Layout(structure)
        held = self.task.held(structure) | layout.mask(*(GP if member.linear else ()))
        layout.unpack(held)["parameters"] |= np.isin(structure.parameters, member.anchored)
        return held

    def filtered(self, model: Model) -> np.ndarray:
        """The state after each of `steps`, under the posterior's mean, as in training."""
        everywhere = np.outer([-np.inf, np.inf], np.ones(model.visited.shape[1]))
        member = Member(replace(model, visited=everywhere, longest_step=np.inf), "adf")
        return estimate_states(member, model.mean[None], self.steps).mean[0]

    def visited(self, model: Model) -> np.ndarray:
        """Each filtered state that moved on, beside the input that acted on it."""
        return np.hstack([self.filtered(model)[:-1], self.steps.input[1:]])[~self.steps.start[1:]]

    def ready(self, member: Member) -> Member | None:
        """For new records, which may start anywhere that the training runs went."""
        model, structure = member.model, member.model.structure
        if not np.isfinite(points := self.visited(model)).all():
            return None
        given = (self.held(member) & Layout(structure).mask("log_initial")).any()
        if not (given or structure.dosed):  # a run with doses starts before them
            reach = ((points[:, : structure.states] - model.initial.mean) ** 2).mean(0)
            reach[structure.states - structure.effects :] = 0.0
            model = model.changed(
                initial=model.initial._replace(cov=np.maximum(model.initial.cov, np.diag(reach)))
            )
        visited = np.array([points.min(0), points.max(0)])
        if self.windows:  # the sample may have missed the extremes
            inputs = np.concatenate([run.input[1:] for run in self.runs])
            visited[:, structure.states :] = inputs.min(0), inputs.max(0)
        if structure.continuous and model.dynamics.gp.weights.any():
            model = replace(model, unexplained=unexplained_share(model, points))
        model = replace(model, visited=visited, longest_step=self.longest_step)
        return replace(member, model=model)

    @cached_property
    def _on_grid(self) -> list[Step]:
        return [refined(run, self.longest_step)[0] for run in self.runs]
