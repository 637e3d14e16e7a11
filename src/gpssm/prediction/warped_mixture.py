"""The predictive distribution of positive outputs: a mixture in their soft logarithms."""

from typing import NamedTuple

import numpy as np

from gpssm.model.scale import Scale
from gpssm.prediction.mixture import Mixture

CRPS_LEVELS = (np.arange(24) + 0.5) / 24


class WarpedMixture(NamedTuple):
    """Answers as a `Mixture` does, in the user's units."""

    warped: Mixture
    scale: Scale

    @property
    def samples(self) -> np.ndarray:
        return self.scale.unwarped(self.warped.samples)

    @property
    def mean(self) -> np.ndarray:
        return np.where(self.scale.logged, self._each_mean.mean(0), self.warped.mean)

    @property
    def std(self) -> np.ndarray:
        variances, floor = self._variances, self.scale.floor
        # For y = floor · sinh(w), with w Gaussian.
        within = np.expm1(variances) * self._each_mean**2 + 0.5 * floor**2 * np.expm1(2 * variances)
        total = self._each_mean.var(0) + within.mean(0)
        return np.where(self.scale.logged, np.sqrt(total), self.warped.std)

    @property
    def _variances(self) -> np.ndarray:
        return np.minimum(self.warped.deviations**2 * self.scale.logged, 100.0)

    @property
    def _each_mean(self) -> np.ndarray:
        return self.scale.unwarped(self.warped.centres) * np.exp(0.5 * self._variances)

    def rows(self, chosen: np.ndarray) -> WarpedMixture:
        return self._replace(warped=self.warped.rows(chosen))

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return self.warped.cdf(self.scale.warped(values))

    def quantile(self, probability: float) -> np.ndarray:
        return self.scale.unwarped(self.warped.quantile(probability))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        stretch = self.scale.slope(values) / self.scale.size
        return self.warped.log_density(self.scale.warped(values)) - np.log(stretch)

    def crps(self, values: np.ndarray) -> np.ndarray:
        return pinball_crps(self.samples, values)


def pinball_crps(samples: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Twice the mean pinball loss over the quantiles of the sampled readings."""
    errors = values - np.quantile(samples, CRPS_LEVELS, axis=0)
    return 2 * (errors * (CRPS_LEVELS[:, None, None] - (errors < 0))).mean(0)
