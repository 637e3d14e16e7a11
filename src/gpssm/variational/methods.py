"""The table of methods: each one's q(x|v), and the objective that it is trained on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gpssm.backend.compiling import each
from gpssm.gaussian.algebra import Array
from gpssm.gaussian.chain import Chain
from gpssm.inference.filtering import log_likelihood
from gpssm.inference.linearisers import (
    Lineariser,
    extended,
    extended_with_uncertainty,
    moment_matched,
    statistical,
)
from gpssm.inference.particles import particle_bound
from gpssm.inference.smoothing import run_smoother
from gpssm.inference.system import Step, System
from gpssm.variational.bound import bound_terms, link_terms
from gpssm.variational.free_form import free_form_chain
from gpssm.variational.optimal import optimal_chain

PASSES = 3
FIRST_ORDER = "first-order"  # a cheap stand-in for `adf`


class Extras(NamedTuple):
    """What two of the methods need besides the model and the data."""

    given: Any = None  # the particles' randomness, or the free-form anchors
    local: Any = None  # the free-form parameters


@dataclass(frozen=True)
class Method:
    # For each of a stack of systems, the objective without its KL term; and any report.
    objective: Callable[[Method, System, Step, Extras], tuple[Array, Any]]
    # The filter whose innovations give the curvature; None judges f as if states were known.
    curvature: Lineariser | None
    smoother: Callable[[System, Step], Chain]  # for one draw: its own, or the nearest Gaussian one
    shared: Callable[[System, Step], Chain] | None = None  # one chain for a whole stack of draws
    particles: bool = False
    local: bool = False  # whether it has parameters at every step
    rough: bool = False  # a re-linearised smoother can jump, which leaves cliffs in the objective
    offered: bool = True  # whether `fit` takes its name

    @property
    def is_bound(self) -> bool:
        return self.objective is _bound

    def over_chains(self, function: Any, systems: System, steps: Step, extras: Extras) -> Any:
        """`function(system, chain, steps)` for each draw in `systems` with its q(x|v)."""
        shared = self.shared(systems, steps) if self.shared else None

        def one(system: System) -> Any:
            if extras.local is not None:
                return function(system, free_form_chain(system, steps, *extras), steps)
            return function(system, shared or self.smoother(system, steps), steps)

        return _over_draws(one, systems)

    def data_term(self, systems: System, steps: Step, extras: Extras) -> tuple[Array, Any]:
        """The objective without its KL term, averaged over draws, and the particles' report."""
        values, report = self.objective(self, systems, steps, extras)
        return values.mean(), report


def _over_draws(function: Any, systems: System, *others: Any) -> Any:
    if len(systems.initial.mean) > 1:
        return each(function, systems, *others)
    # A loop of one would only make the gradient run the whole filter twice.
    first = jax.tree.map(lambda leaf: leaf[0], (systems, *others))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[None], function(*first))


def _bound(method: Method, systems: System, steps: Step, extras: Extras) -> tuple[Array, Any]:
    return sum(method.over_chains(bound_terms, systems, steps, extras)), None


def _likelihood(method: Method, systems: System, steps: Step, _: Extras) -> tuple[Array, Any]:
    assert method.curvature is not None
    of_system = partial(log_likelihood, lineariser=method.curvature, steps=steps)
    return _over_draws(of_system, systems), None


def _by_particles(_: Method, systems: System, steps: Step, extras: Extras) -> tuple[Array, Any]:
    return _over_draws(lambda one, noise: particle_bound(one, steps, noise), systems, extras.given)


def _once(lineariser: Lineariser, system: System, steps: Step) -> Chain:
    return run_smoother(system, lineariser, steps, passes=1)


def _iterated(lineariser: Lineariser, system: System, steps: Step) -> Chain:
    # Alone, these filters are overconfident and can lose the state for good at a small Q.
    return run_smoother(system, lineariser, steps, PASSES, first=moment_matched)


def _of_average(systems: System, steps: Step) -> Chain:
    """f is linear in its draws, so the averaged system's mean function is the average of theirs."""
    return _iterated(statistical, jax.tree.map(lambda leaf: leaf.mean(0), systems), steps)


def _best_for_all(systems: System, steps: Step) -> Chain:
    """The one chain that maximises the bound averaged over a stack of systems.

    There the bound is flat in the chain, so no gradient needs to pass through the search.
    """
    systems = jax.lax.stop_gradient(systems)

    def log_joint(link: Chain, step: Step) -> Array:
        return jnp.mean(jax.vmap(lambda system: sum(link_terms(system, link, step)))(systems))

    return optimal_chain(log_joint, _of_average(systems, steps), steps)


def _best(system: System, steps: Step) -> Chain:
    return _best_for_all(jax.tree.map(lambda leaf: leaf[None], system), steps)


def _filtering(lineariser: Lineariser, offered: bool = True) -> Method:
    return Method(_likelihood, lineariser, partial(_once, lineariser), offered=offered)


_SMOOTHING = Method(_bound, moment_matched, partial(_iterated, statistical))

SEARCHED = ("simulation", "prediction")
METHODS = {
    "slf": replace(_SMOOTHING, rough=True),
    "ekf": Method(_bound, moment_matched, partial(_iterated, extended), rough=True),
    "optimal": Method(_bound, moment_matched, _best),
    "adf": _filtering(moment_matched),
    "particle": replace(_filtering(moment_matched), objective=_by_particles, particles=True),
    "free-form": replace(_SMOOTHING, local=True),
    "mean-field": replace(_SMOOTHING, curvature=None, shared=_of_average, rough=True),
    "mean-field-optimal": replace(_SMOOTHING, curvature=None, shared=_best_for_all),
    FIRST_ORDER: _filtering(extended_with_uncertainty, offered=False),
    # The search's own objectives. Their models are used as those of `adf` are.
    **dict.fromkeys(SEARCHED, _filtering(moment_matched)),
}
OFFERED = tuple(name for name, method in METHODS.items() if method.offered)
