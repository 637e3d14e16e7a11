"""The predictive distribution where some outputs are counts."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, gammaln, logsumexp, xlogy

from gpssm.prediction.warped_mixture import WarpedMixture, pinball_crps

LEAST_DISPERSION = 1e-8


class CountMixture(NamedTuple):
    """Answers as a `Mixture` does. Each path's count is a negative binomial, by its moments."""

    rates: WarpedMixture  # and the outputs that are not counts
    counted: np.ndarray

    @property
    def samples(self) -> np.ndarray:
        return np.where(self.counted, np.abs(self.rates.samples).round(), self.rates.samples)

    @property
    def mean(self) -> np.ndarray:
        return np.where(self.counted, self._paths[0].mean(0), self.rates.mean)

    @property
    def std(self) -> np.ndarray:
        means, shapes = self._paths
        total = means.var(0) + (means + means**2 / shapes).mean(0)
        return np.where(self.counted, np.sqrt(total), self.rates.std)

    @property
    def _paths(self) -> tuple[np.ndarray, np.ndarray]:
        centres, deviations, _ = (stack * self.counted for stack in self.rates.warped)
        variances = np.minimum(deviations**2, 100.0)
        means = np.exp(np.clip(centres + variances / 2, -100, 100))
        return means, 1 / np.maximum(np.expm1(variances), LEAST_DISPERSION)

    def rows(self, chosen: np.ndarray) -> CountMixture:
        return self._replace(rates=self.rates.rows(chosen))

    def cdf(self, values: np.ndarray) -> np.ndarray:
        (means, shapes), whole = self._paths, np.floor(np.maximum(values, 0))
        below = betainc(shapes, whole + 1, shapes / (shapes + means)).mean(0)
        return np.where(self.counted, below * (values >= 0), self.rates.cdf(values))

    def quantile(self, probability: float) -> np.ndarray:
        # Markov's inequality bounds it.
        high = np.ceil(np.minimum(self._paths[0].mean(0) / (1 - probability), 2.0**52))
        low = np.full(high.shape, -1.0)
        for _ in range(int(np.log2(high.max() + 1)) + 1):
            middle = np.ceil((low + high) / 2)
            below = self.cdf(middle) < probability
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return np.where(self.counted, np.abs(high), self.rates.quantile(probability))

    def log_density(self, values: np.ndarray) -> np.ndarray:
        (means, shapes), number = self._paths, np.abs(values).round()
        logs = gammaln(number + shapes) - gammaln(shapes) - gammaln(number + 1)
        logs += xlogy(number, means / (means + shapes)) - shapes * np.log1p(means / shapes)
        mixed = np.where(values < -0.5, -np.inf, logsumexp(logs, axis=0) - np.log(len(means)))
        return np.where(self.counted, mixed, self.rates.log_density(values))

    def crps(self, values: np.ndarray) -> np.ndarray:
        return pinball_crps(self.samples, values)
