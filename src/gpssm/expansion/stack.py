"""Expansions that forecast together, each with a weight and a calibration of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpssm.expansion.branches import Branches
from gpssm.expansion.forecasts import moments
from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import log_likelihood

HORIZONS = np.array([1, 2, 4, 8, 16, 64])  # where each range of horizons begins
# A short record cannot rule out that the plant changes. One of this many rows is allowed to drift
# by its own error, over its own length.
DRIFT_ROWS, MOST_DRIFT = 250, 4.0
FREEDOM, REWEIGHTINGS = 3.0, 3
# The readings' own variance. Without inputs, more is a tangent's artefact, and on a log scale it
# would carry the mean away.
MOST_DOUBT = 1.0
FORGOTTEN = 200  # rows of history, after which it hardly matters where the filter began


def ranges_of(horizons: np.ndarray) -> np.ndarray:
    return np.searchsorted(HORIZONS, horizons, side="right") - 1


class Calibration(NamedTuple):
    """From held-out rows. Each is (ranges of horizons, outputs)."""

    squares: np.ndarray  # the mean squared error
    inflation: np.ndarray  # that, over the variance that the noise explains
    doubt: np.ndarray  # the model's own variance there, which those errors include


@dataclass(frozen=True, eq=False)
class Stacked:
    model: Expansion
    weight: float
    calibration: Calibration
    typical: np.ndarray  # the mean state in training
    labels: np.ndarray  # [T s]: users see the state as T x + s
    visited: np.ndarray  # the lowest and the highest training value of that, and of each input
    rows: int  # of the training record

    def for_history(self, branches: Branches) -> Expansion:
        """A short history may begin as training did, or anywhere. Take whichever explains it."""
        rows = int(branches.ahead.argmax())
        if rows > FORGOTTEN:
            return self.model
        anywhere = replace(self.model, initial_mean=self.typical)
        history = branches.series.part(0, rows)
        return max((anywhere, self.model), key=lambda model: log_likelihood(model, history))


class Mixed(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    samples: np.ndarray  # (paths, rows, outputs), with the members' correlation from row to row
    means: np.ndarray  # (members, rows, outputs)


def by_precision(shares: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """A member counts in each row by its precision there, so one that extrapolates drops out.

    Its errors have Student's tails, so one that strays without knowing it drops out too.
    """
    apart = np.zeros_like(means)
    for _ in range(REWEIGHTINGS + 1):
        weights = shares[:, None, None] / (variances + apart**2 / FREEDOM)
        weights /= weights.sum(0)
        apart = means - (weights * means).sum(0)
    return weights


def joint_noise(weights: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """A mix errs less than its average member, so their precisions are averaged."""
    return 1 / (weights / noise).sum(0)


def within_range(members: Sequence[Stacked], branches: Branches) -> np.ndarray | None:
    """The members' means if the coming inputs stopped at the training range, where any leave it."""
    inputs, ahead = branches.series.inputs, branches.ahead[:, None]
    low, high = members[0].visited[:, members[0].model.states :]
    clipped = np.where(ahead, np.clip(inputs, low, high), inputs)
    if np.array_equal(clipped, inputs):
        return None
    inside = branches._replace(series=branches.series._replace(inputs=clipped))
    return np.array([moments(one.for_history(inside), inside, False).mean for one in members])


@np.errstate(all="ignore")  # a member that overflows gets no weight
def mixed(
    members: Sequence[Stacked],
    branches: Branches,
    paths: int = 0,
    seed: int = 0,
    drift: bool = True,
) -> Mixed:
    """The variance is that of held-out errors, plus any doubt that those did not meet."""
    rng, ranges = np.random.default_rng(seed), ranges_of(branches.horizons)
    shares = np.array([member.weight for member in members])
    edges = np.round((paths + 1) // 2 * np.cumsum([0, *shares]) / shares.sum())
    found = [
        moments(member.for_history(branches), branches, True, 2 * int(pairs), rng)
        for member, pairs in zip(members, np.diff(edges), strict=True)
    ]
    means, noise, doubt, recent = np.swapaxes([one[:4] for one in found], 0, 1)
    squares, inflation, met = np.swapaxes([one.calibration for one in members], 0, 1)[:, :, ranges]
    noise, squares = noise * inflation, squares * recent
    # A simulation's Q stands in for model error, which does not pile up as real noise does.
    simulates = np.array([member.model.open_loop for member in members])[:, None, None]
    noise = np.where(simulates, np.minimum(noise, squares), noise)
    weights = by_precision(shares, means, np.maximum(squares, noise) + doubt)
    mean, variances = (weights * means).sum(0), np.maximum(doubt - met, 0)
    if not branches.series.inputs.size:
        variances = np.minimum(variances, MOST_DOUBT)
    elif drift:
        rows = members[0].rows
        share = np.minimum(branches.horizons / rows, 1.0) * min(
            (DRIFT_ROWS / rows) ** 2, MOST_DRIFT
        )
        variances += share[:, None] * squares
    variance = joint_noise(weights, np.asarray(noise)) + (weights * variances).sum(0)
    # No held-out row can show whether a plant saturates just past what it was given.
    if (inside := within_range(members, branches)) is not None:
        variance += (mean - (weights * inside).sum(0)) ** 2
    variance = np.maximum(variance, (weights * (means - mean) ** 2).sum(0))
    deviations = np.concatenate([one.deviations for one in found], axis=1).swapaxes(0, 1)
    return Mixed(mean, variance, mean + np.sqrt(variance) * deviations[:paths], means)
