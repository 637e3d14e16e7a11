"""One model: its numbers by name, and a Gaussian posterior over some of them."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

from gpssm.gaussian.algebra import Array
from gpssm.gaussian.distributions import Gaussian, opposite_pairs
from gpssm.inference.system import System
from gpssm.model.dynamics import Dynamics, JointGP
from gpssm.model.link import Link
from gpssm.model.physics import Mechanism, Physics
from gpssm.model.projected import ProjectedGP
from gpssm.model.readout import Readout
from gpssm.model.sensor import Sensor
from gpssm.model.structure import Structure


class Uncertain(NamedTuple):
    """The numbers that may be under the posterior, in the order of its factor's rows."""

    weights: Array
    linear: Array
    parameters: Array  # of known physics, in their priors' standard deviations
    matrix: Array
    feedthrough: Array
    offset: Array
    # For each projected GP: its projection, and its coefficients in f and in the sensor.
    projected: tuple[tuple[Array, Array, Array], ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """In scaled units, at the posterior's mean. Its covariance is `factor factorᵀ`."""

    dynamics: Dynamics
    sensor: Sensor
    initial: Gaussian
    structure: Structure = field(metadata={"static": True})
    factor: Array = None  # (uncertain, rank)
    visited: Array = None  # the lowest and the highest training value of each state and input
    longest_step: Any = np.inf  # of the grid between rows, in ticks
    unexplained: Any = 0.0  # of the GP's prior variance, at most, over nearly all training states

    @classmethod
    def blank(cls, structure: Structure) -> Model:
        """At rest, with unit scales and nothing uncertain."""
        states, outputs, points = structure.states, structure.outputs, structure.inducing
        size, zeros, ones = states + structure.inputs, np.zeros, np.ones

        def projected(rows: int) -> tuple[ProjectedGP, ...]:
            return tuple(
                ProjectedGP.of(zeros((k, size + 1)), zeros((m, k)), zeros((rows, m)), zeros(rows))
                for m, k in structure.projected
            )

        def mechanism(physics: Physics) -> Mechanism:
            count = len(physics.parameters)
            frame = zeros(size + count), ones(size + count), ones(())
            return Mechanism(physics, structure.continuous, zeros(count), *frame)

        known = mechanism(structure.physics) if structure.physics else None
        own = structure.readout
        kind = Readout(mechanism(own), zeros((3, outputs))) if own else None, structure.noise
        gp = JointGP(zeros((states, points)), zeros((points, size)), ones(size), ones(states))
        link = Link(zeros(outputs), zeros(outputs)) if structure.linked else None
        matrix, feedthrough = zeros((outputs, states)), zeros((outputs, structure.inputs))
        model = cls(
            Dynamics(structure.at_rest, ones(states), gp, np.eye(states), known, projected(states)),
            Sensor(
                matrix,
                zeros(outputs),
                np.eye(outputs),
                feedthrough,
                link,
                projected(outputs),
                *kind,
            ),
            Gaussian(zeros(states), np.eye(states)),
            structure,
            visited=np.outer([-np.inf, np.inf], ones(size)),
        )
        return replace(model, factor=zeros((len(model.mean), 0)))

    def changed(self, **named: Any) -> Model:
        """With these fields replaced, at whatever depth. Numbers are broadcast to their shape."""
        model = _changed(self, named)
        if named:
            raise TypeError(f"A model has no field {', '.join(named)}.")
        known, own = model.dynamics.known, model.sensor.function
        if known and own:  # they share their parameters
            shared = replace(own, mechanism=replace(known, physics=own.mechanism.physics))
            return replace(model, sensor=replace(model.sensor, function=shared))
        return model

    @property
    def bare(self) -> Model:
        """Only what a compiled program needs."""
        return Model(self.dynamics, self.sensor, self.initial, self.structure, *[None] * 4)

    @property
    def unlinked(self) -> Model:
        """For a program that makes no readings, which models with a link and without then share."""
        sensor = replace(self.sensor, link=None, kinds=())
        return replace(self.bare, sensor=sensor)

    def system(self) -> System:
        return System(self.dynamics.transition(self.structure), self.sensor, self.initial)

    @property
    def uncertain(self) -> Uncertain:
        f, h = self.dynamics, self.sensor
        owner = f.known or (h.function.mechanism if h.function else None)
        parameters = np.zeros(0) if owner is None else owner.parameters
        pairs = zip(f.projected, h.projected, strict=True)
        gps = tuple((one.projection, one.coefficients, other.coefficients) for one, other in pairs)
        return Uncertain(f.gp.weights, f.linear, parameters, h.matrix, h.feedthrough, h.offset, gps)

    @property
    def mean(self) -> np.ndarray:
        """The posterior's mean, as a draw."""
        return np.concatenate(jax.tree.leaves(self.uncertain), axis=None)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """From the posterior, in opposite pairs, one a row."""
        return self.mean + opposite_pairs(rng, count, self.factor.shape[1]) @ self.factor.T

    def named(self, draws: Array) -> Uncertain:
        """The parts of a draw, or of a stack of them."""
        leaves, tree = jax.tree.flatten(self.uncertain)
        ends = np.cumsum([leaf.size for leaf in leaves])
        parts = [
            draws[..., end - leaf.size : end].reshape(*draws.shape[:-1], *leaf.shape)
            for leaf, end in zip(leaves, ends, strict=True)
        ]
        return jax.tree.unflatten(tree, parts)

    def at(self, draw: Array) -> Model:
        named = self.named(draw)._asdict()
        drawn = named.pop("projected")
        if not self.structure.parameters:
            del named["parameters"]

        def with_gps(part: Any, rows: int) -> Any:
            gps = [
                replace(gp, projection=own[0], coefficients=own[rows])
                for gp, own in zip(part.projected, drawn, strict=True)
            ]
            return replace(part, projected=tuple(gps))

        model = self.changed(**named)
        return replace(
            model, dynamics=with_gps(model.dynamics, 1), sensor=with_gps(model.sensor, 2)
        )


def _changed(part: Any, named: dict[str, Any]) -> Any:
    """Takes the names that it finds out of `named`."""
    new = {}
    for name in (one.name for one in fields(part) if not one.metadata.get("static")):
        old = getattr(part, name)
        if name in named:
            new[name] = value = named.pop(name)
            if isinstance(old, np.ndarray) and np.ndim(value) < old.ndim:
                new[name] = np.broadcast_to(value, old.shape).astype(float)
        elif is_dataclass(old):
            new[name] = _changed(old, named)
    return replace(part, **new)
