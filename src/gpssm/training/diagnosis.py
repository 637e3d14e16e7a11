"""The bound by named term and equation 4, for a trained model."""

from typing import Any, NamedTuple

import jax
import numpy as np

from gpssm.backend.compiling import FEW_ROWS, Program, fused, in_parallel
from gpssm.gaussian.algebra import Array
from gpssm.inference.packing import blocks, joined
from gpssm.inference.system import Step
from gpssm.model.member import Member
from gpssm.model.model import Model
from gpssm.model.structure import Structure
from gpssm.training.prior import divergence
from gpssm.training.problem import Problem
from gpssm.variational.bound import NoiseSplit, bound_terms, noise_split
from gpssm.variational.methods import METHODS, Extras

DRAWS = 8


class Diagnosis(NamedTuple):
    bound: dict[str, float]  # in scaled units; the terms sum to the bound
    split: NoiseSplit

    @property
    def shares(self) -> dict[str, float]:
        """Each part's share of equation 4, averaged over the states."""
        total = np.diag(sum(self.split))
        return {
            name: float((np.diag(part) / total).mean())
            for name, part in self.split._asdict().items()
        }


@Program
def _diagnose(
    static: tuple[Structure, str], model: Model, draws: Array, steps: Step, extras: Extras
) -> Any:
    def both(*arguments: Any) -> Any:
        return bound_terms(*arguments), noise_split(*arguments)

    run = fused(lambda *arguments: METHODS[static[1]].over_chains(both, *arguments))
    return run(jax.vmap(lambda draw: model.at(draw).system())(draws), steps, extras)


def diagnose(problem: Problem, member: Member) -> Diagnosis:
    """Of a long record, a sample stands for all."""
    model, method, steps = member.model, METHODS[member.method], problem.steps
    times = sum(run.observed.sum() for run in problem.runs) / steps.observed.sum()
    groups = np.split(model.draws(DRAWS, np.random.default_rng(0)), 1 if method.shared else DRAWS)
    parts = blocks((steps, member.extras or Extras()), problem.block)
    # The methods that do not train on the bound share a smoother, and so a compiled program.
    static = model.structure, member.method if method.is_bound else "adf"
    jobs = [(model.bare, group, *part) for part in parts for group in groups]
    brief = len(steps.start) <= FEW_ROWS
    terms, split = joined(in_parallel(lambda job: _diagnose(static, *job, brief=brief), jobs))
    bound = {name: float(times * sums.sum() / DRAWS) for name, sums in terms._asdict().items()}
    ticks = np.repeat([part[0].gap.sum() for part in parts], DRAWS)
    split = jax.tree.map(lambda stack: np.average(stack, axis=0, weights=ticks), split)
    return Diagnosis({**bound, "kl": -float(divergence(model))}, split)
