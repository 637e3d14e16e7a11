"""The predictive distribution of each reading: an equal mixture of one Gaussian per path."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

PARTNERS = 16


class Mixture(NamedTuple):
    """Each field is (paths, rows, outputs)."""

    centres: np.ndarray
    deviations: np.ndarray
    samples: np.ndarray

    @classmethod
    def of(cls, mean: np.ndarray, variance: np.ndarray, samples: np.ndarray) -> Mixture:
        """Smooth the mixture as a kernel estimate would, keeping its mean and variance.

        Where paths lie far apart beside the noise, the raw mixture is a comb, and a reading
        between its teeth would get an absurdly low density.
        """
        centre = mean.mean(0)
        quartiles = np.quantile(mean, [0.25, 0.75], axis=0)
        between = mean.var(0)
        robust = np.minimum(between, ((quartiles[1] - quartiles[0]) / 1.34) ** 2)
        added = 0.8 * len(mean) ** -0.4 * robust
        shrink = np.sqrt(1 - added / np.maximum(between, np.finfo(float).tiny))
        return cls(centre + shrink * (mean - centre), np.sqrt(variance + added), samples)

    @property
    def mean(self) -> np.ndarray:
        return self.centres.mean(0)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.centres.var(0) + (self.deviations**2).mean(0))

    def rows(self, chosen: np.ndarray) -> Mixture:
        return Mixture(*(stack[:, chosen] for stack in self))

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return ndtr((values - self.centres) / self.deviations).mean(0)

    def quantile(self, probability: float) -> np.ndarray:
        # Cantelli's inequality brackets any distribution's quantile.
        low = self.mean - self.std * np.sqrt((1 - probability) / probability)
        high = self.mean + self.std * np.sqrt(probability / (1 - probability))
        for _ in range(20):
            middle = 0.5 * (low + high)
            below = self.cdf(middle) < probability
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return 0.5 * (low + high)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        exponents = -0.5 * ((values - self.centres) / self.deviations) ** 2
        total = logsumexp(exponents - np.log(self.deviations), axis=0)
        return total - np.log(len(self.centres) * np.sqrt(2 * np.pi))

    def crps(self, values: np.ndarray) -> np.ndarray:
        """E|X − y| − ½ E|X − X′|. The second term pairs each path with a few others.

        Those are spread evenly over the order of the centres, so a few stand for all.
        """
        order, count = np.argsort(self.centres, axis=0), len(self.centres)
        centres, deviations = (np.take_along_axis(one, order, 0) for one in self[:2])
        partners = ((np.arange(PARTNERS) + 0.5) * count / PARTNERS).astype(int)
        apart = [
            _mean_distance(centres - centres[at], np.hypot(deviations, deviations[at]))
            for at in (partners if count > PARTNERS else range(count))
        ]
        return _mean_distance(self.centres - values, self.deviations) - 0.5 * np.mean(apart, axis=0)


def _mean_distance(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """E|N(mean, deviation²)|, averaged over the paths."""
    ratio = mean / deviation
    bump = deviation * np.sqrt(2 / np.pi) * np.exp(-0.5 * ratio**2)
    return (mean * (2 * ndtr(ratio) - 1) + bump).mean(0)
