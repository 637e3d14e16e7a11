"""The posterior of f at given points."""

from typing import Any, NamedTuple

import jax
import numpy as np

from gpssm.compiling import Program
from gpssm.dynamics.model import Model
from gpssm.dynamics.structure import Structure
from gpssm.gaussian.algebra import Array, diagonal_matrix

POINTS_PER_CALL = 128


class TransitionPosterior(NamedTuple):
    mean: np.ndarray  # (points, states)
    cov: np.ndarray  # (points, states, states)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.einsum("pii->pi", self.cov))


@Program
def _moments(structure: Structure, values: Array, spread: Array, points: Array) -> Any:
    def moments(values: Array) -> tuple[Array, Array]:
        gp = structure.system(values).transition.gp  # type: ignore[attr-defined]
        return jax.vmap(gp.moments)(points[:, : structure.states], points[:, structure.states :])

    # f is linear in the numbers under the posterior, so this covariance is exact.
    (mean, variance), tangent = jax.linearize(moments, values)
    changes = jax.vmap(tangent)(spread)[0]
    return mean, jax.numpy.einsum("kpi,kpj->pij", changes, changes) + jax.vmap(diagonal_matrix)(
        variance
    )


def transition_posterior(model: Model, points: np.ndarray) -> TransitionPosterior:
    structure = model.structure
    spread = np.pad(model.spread.T, ((0, 0), (0, structure.size - structure.uncertain)))
    padded = np.pad(points, ((0, -len(points) % POINTS_PER_CALL), (0, 0)), mode="edge")
    groups = np.split(padded, len(padded) // POINTS_PER_CALL)
    parts = [_moments(structure, model.values, spread, group) for group in groups]
    return TransitionPosterior(
        *(np.concatenate(part)[: len(points)] for part in zip(*parts, strict=True))
    )
