"""Filtered and smoothed states for each of some draws of the dynamics, in scaled units."""

from typing import Any, Literal

import jax
import numpy as np

from gpssm.compiling import Program, fused, in_parallel
from gpssm.dynamics.leash import leashed_system, leashes
from gpssm.dynamics.member import Member
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.distributions import Gaussian
from gpssm.inference.filtering import run_filter
from gpssm.inference.linearisers import moment_matched
from gpssm.inference.packing import repacked
from gpssm.inference.particles import (
    Randomness,
    draw_randomness,
    run_particle_filter,
    run_particle_smoother,
)
from gpssm.inference.system import Step, System
from gpssm.variational.families import smoothed_chain

FEWEST_PARTICLES = 256


Kind = Literal["filtered", "smoothed", "origin"]  # an origin is where a forecast starts


@Program
def _states(
    static: tuple[Structure, str, Kind], draw: Any, steps: Step, randomness: Randomness | None
) -> Any:
    structure, method, kind = static

    def estimate(system: System, steps: Step, randomness: Randomness | None) -> Gaussian:
        if randomness is None:
            if kind == "smoothed":
                return smoothed_chain(method, system, steps).after
            return run_filter(system, moment_matched, steps).state
        generations = run_particle_filter(system, steps, randomness, kind == "smoothed")
        if kind == "smoothed":
            return run_particle_smoother(system, steps, randomness, generations).state
        if kind == "filtered":
            return generations.state
        # One particle per path keeps a posterior with several modes as it is.
        chosen = (randomness.uniform[:, 1] * randomness.normal.shape[1]).astype(int)
        particle = generations.children[np.arange(len(chosen)), chosen]
        return Gaussian(particle, 0.0 * generations.state.cov)

    return fused(estimate)(leashed_system(structure, *draw), steps, randomness)


def particles_of(member: Member) -> int:
    """No fewer than training found it needed."""
    return max(FEWEST_PARTICLES, member.particles)


def estimate_states(
    member: Member, draws: np.ndarray, steps: Step, kind: Kind = "filtered", rows: Any = slice(None)
) -> Gaussian:
    """Stacked as (draws, rows).

    Every Gaussian method filters by moment matching: the SLF's own covariances leave out what
    its line cannot explain, which is sound inside the bound and overconfident outside it.
    """
    structure, method = member.model.structure, member.method
    if method != "particle" and kind != "smoothed":
        method, kind = "adf", "filtered"  # one program serves them all

    held = draws, leashes(member.model, draws)
    steps, places = repacked(steps, member.model.longest_step)
    rows = places[rows]

    def one(index: int) -> Gaussian:
        randomness = None
        if method == "particle":
            shape = len(steps.start), particles_of(member), structure.states
            randomness = draw_randomness(np.random.default_rng(index), *shape)
        states = _states(
            (structure, method, kind),
            jax.tree.map(lambda stack: stack[index], held),
            steps,
            randomness,
        )
        return Gaussian(states.mean[rows], states.cov[rows])

    return jax.tree.map(lambda *parts: np.stack(parts), *in_parallel(one, range(len(draws))))
