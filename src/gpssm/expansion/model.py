"""[x'; y] = weights [x; u; 1; φ], where φ holds each GP's kernel at its inducing points."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

JITTER = 1e-3


class ProjectedGP(NamedTuple):
    """A GP of a few projections of the state and input, with unit lengthscales."""

    axes: slice  # its rows of the projections
    columns: slice  # its columns of the weights
    inducing: np.ndarray
    amplitudes: np.ndarray  # the prior sd in each row of the weights; 0 where it does not act

    def kernel(self, points: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * cdist(points, self.inducing, "sqeuclidean"))

    @property
    def gram(self) -> np.ndarray:
        return self.kernel(self.inducing) + JITTER * np.eye(len(self.inducing))


@dataclass(frozen=True, eq=False)
class Expansion:
    """In scaled units. Its numbers are the free weights and projections, and the first state."""

    weights: np.ndarray  # (states + outputs, states + inputs + 1 + inducing points)
    projections: np.ndarray  # (axes, states + inputs + 1)
    free_weights: np.ndarray
    free_projections: np.ndarray
    gps: tuple[ProjectedGP, ...]
    initial_mean: np.ndarray
    initial_cov: np.ndarray
    process_noise: np.ndarray
    sensor_noise: np.ndarray  # variances
    start: str  # the kind of starting point
    open_loop: bool  # whether it is trained on its simulation's errors, or on the filter's
    spread: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # its posterior's factor
    surprise: float = 1e30  # the squared error, in variances, past which a reading is wild
    curve: tuple[float, ...] = ()  # the log likelihood before each step of its last training

    @classmethod
    def linear(cls, line: np.ndarray, free: np.ndarray, states: int, start: str) -> Expansion:
        none, outputs = np.zeros((0, line.shape[1])), len(line) - states
        noise = np.eye(states), np.zeros((states, states)), np.ones(outputs)
        line = np.ascontiguousarray(line)
        return cls(line, none, free, none > 0, (), np.zeros(states), *noise, start, True)

    @property
    def states(self) -> int:
        return len(self.initial_mean)

    @property
    def outputs(self) -> int:
        return len(self.sensor_noise)

    @property
    def variables(self) -> int:
        """The states and inputs."""
        return self.projections.shape[1] - 1

    @property
    def method(self) -> str:
        return "simulation" if self.open_loop else "prediction"

    @property
    def bends_in_sensor(self) -> bool:
        return any(gp.amplitudes[self.states :].any() for gp in self.gps)

    @property
    def numbers(self) -> np.ndarray:
        free = self.weights[self.free_weights], self.projections[self.free_projections]
        return np.concatenate([*free, self.initial_mean])

    def at(self, numbers: np.ndarray) -> Expansion:
        weights, projections = self.weights.copy(), self.projections.copy()
        count = np.count_nonzero(self.free_weights)
        weights[self.free_weights] = numbers[:count]
        projections[self.free_projections] = numbers[count : -self.states]
        mean = numbers[-self.states :].copy()
        return replace(self, weights=weights, projections=projections, initial_mean=mean)

    def with_gp(
        self, projection: np.ndarray, free: np.ndarray, inducing: np.ndarray, amplitudes: np.ndarray
    ) -> Expansion:
        """One more GP, which starts at zero."""
        axis, column, count = len(self.projections), self.weights.shape[1], len(inducing)
        places = slice(axis, axis + len(projection)), slice(column, column + count)
        acts = np.repeat(amplitudes[:, None] > 0, count, axis=1)
        return replace(
            self,
            weights=np.hstack([self.weights, np.zeros(acts.shape)]),
            projections=np.vstack([self.projections, projection]),
            free_weights=np.hstack([self.free_weights, acts]),
            free_projections=np.vstack([self.free_projections, free]),
            gps=(*self.gps, ProjectedGP(*places, inducing, amplitudes)),
        )

    def with_inputs(self, drive: np.ndarray) -> Expansion:
        """More inputs, which move the state through `drive`. Where that has noise, it may learn."""
        at, added = [self.variables] * drive.shape[1], np.pad(drive, ((0, self.outputs), (0, 0)))
        noisy = np.pad(np.diag(self.process_noise) > 0, (0, self.outputs))
        gps = (
            gp._replace(columns=slice(gp.columns.start + len(at), gp.columns.stop + len(at)))
            for gp in self.gps
        )
        return replace(
            self,
            weights=np.insert(self.weights, at, added, axis=1),
            projections=np.insert(self.projections, at, 0.0, axis=1),
            free_weights=np.insert(self.free_weights, at, noisy[:, None], axis=1),
            free_projections=np.insert(self.free_projections, at, False, axis=1),
            gps=tuple(gps),
        )

    def relabelled(self, to_new: np.ndarray, shift: np.ndarray) -> Expansion:
        """The same model, whose state is now `to_new` x + `shift`."""
        size, to_old = self.states, np.linalg.inv(to_new)
        weights, projections = self.weights.copy(), self.projections.copy()
        for matrix in (weights, projections):
            matrix[:, :size] = matrix[:, :size] @ to_old
            matrix[:, self.variables] -= matrix[:, :size] @ shift
        weights[:size] = to_new @ weights[:size]
        weights[:size, self.variables] += shift

        def moved(gp: ProjectedGP) -> ProjectedGP:
            own = np.sqrt(to_new**2 @ gp.amplitudes[:size] ** 2)
            return gp._replace(amplitudes=np.append(own, gp.amplitudes[size:]))

        return replace(
            self,
            weights=weights,
            projections=projections,
            gps=tuple(map(moved, self.gps)),
            initial_mean=to_new @ self.initial_mean + shift,
            initial_cov=to_new @ self.initial_cov @ to_new.T,
            process_noise=to_new @ self.process_noise @ to_new.T,
        )
