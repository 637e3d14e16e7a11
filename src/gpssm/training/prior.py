"""The prior over a model's numbers, in scaled units, and the KL term of the bound."""

from typing import NamedTuple

import numpy as np

from gpssm.model.layout import Layout
from gpssm.model.model import Model

# Mean and standard deviation. They are weak: they only decide what the data leave open.
HYPERPRIORS = {
    "inducing": (0.0, 4.0),
    "log_lengthscale": (np.log(2.0), 0.7),
    "sensor": (0.0, 2.0),
    "log_amplitude": (np.log(0.2), 1.5),
    "log_linear_scale": (np.log(0.3), 1.0),
    "log_process": (np.log(0.05), 2.0),
    "process_mixing": (0.0, 2.0),
    "log_sensor": (np.log(0.1), 2.0),
    "initial_mean": (0.0, 1.0),
    "log_initial": (0.0, 0.7),
}
# Known physics may be the whole story, so the GP beside it starts from less.
BESIDE_PHYSICS = {"log_amplitude": (np.log(0.01), 3.0)}
# Many systems in continuous time are ordinary differential equations, with no diffusion at all.
IN_CONTINUOUS_TIME = {"log_process": (np.log(0.005), 3.0)}
BETWEEN_RUNS = 1.2  # the standard deviation of the logarithm of a parameter's spread among runs
# A noise-free record would drive the noise to zero, and the algebra with it.
LOG_NOISE_FLOOR, FLOOR_STIFFNESS = np.log(1e-4), 1e3
SCALE_OF = {
    "weights": "log_amplitude",
    "linear": "log_linear_scale",
    "parameters": "log_parameter_scale",
}


class Prior(NamedTuple):
    centre: np.ndarray
    deviation: np.ndarray  # of the point estimates; 1 for the entries under the posterior
    scale_index: np.ndarray  # where each of the latter finds its log standard deviation
    noise: np.ndarray

    @classmethod
    def of(cls, layout: Layout) -> Prior:
        structure = layout.structure
        centre, deviation = np.zeros(layout.size), np.ones(layout.size)
        priors = HYPERPRIORS | (BESIDE_PHYSICS if structure.physics else {})
        for name, moments in (
            priors | (IN_CONTINUOUS_TIME if structure.continuous else {})
        ).items():
            centre[layout.slices[name]], deviation[layout.slices[name]] = moments
        layout.unpack(deviation)["log_initial"][structure.states - structure.effects :] = (
            BETWEEN_RUNS
        )
        positions = layout.unpack(np.arange(layout.size))
        scales = [
            np.repeat(positions[scale], np.prod(layout.shapes[name][1:], dtype=int))
            for name, scale in SCALE_OF.items()
        ]
        return cls(
            centre, deviation, np.concatenate(scales), layout.mask("log_process", "log_sensor")
        )

    def precision(self, values: np.ndarray) -> np.ndarray:
        deviation = self.deviation.copy()
        deviation[: len(self.scale_index)] = np.exp(values[self.scale_index])
        return deviation**-2

    def penalty(
        self, values: np.ndarray, free: np.ndarray, determined: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Minus the log prior of the free entries, and its gradient.

        `determined` says how far the data pin each uncertain entry down, from 0 to 1. Counting
        a scale's logarithm that often (MacKay's update) has the gradient of the KL term, and
        converges in far fewer steps than holding the posterior covariance would.
        """
        apart = (values - self.centre) * free
        gradient = apart * self.precision(values)
        squares = apart * gradient
        value = 0.5 * squares.sum() + determined @ values[self.scale_index]
        pull = determined - squares[: len(determined)]
        gradient += np.bincount(self.scale_index, pull, len(values))
        below = np.minimum(values - LOG_NOISE_FLOOR, 0) * (self.noise & free)
        return value + 0.5 * FLOOR_STIFFNESS * below @ below, gradient + FLOOR_STIFFNESS * below

    def point_penalty(self, values: np.ndarray, free: np.ndarray) -> float:
        """Minus the log prior of the free point estimates."""
        squares = free * ((values - self.centre) / self.deviation) ** 2
        return 0.5 * squares[len(self.scale_index) :].sum()

    def divergence(self, values: np.ndarray, spread: np.ndarray) -> float:
        """KL(q ‖ p) over the entries that have a spread, which is triangular."""
        pivots = np.diag(spread)
        random = pivots > 0
        precision = self.precision(values)[: len(pivots)][random]
        moment = (values[: len(pivots)] ** 2 + (spread**2).sum(1))[random]
        return 0.5 * (moment * precision - 1 - np.log(pivots[random] ** 2 * precision)).sum()


def divergence(model: Model) -> float:
    layout = Layout(model.structure)
    return Prior.of(layout).divergence(layout.ravel(model), layout.spread(model))
