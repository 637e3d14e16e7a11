"""A sensor with heavy tails, in training: each reading is either ordinary or says nothing.

Classification EM sorts them by the filter's innovations. The model was first trained on all of
them, so a spike that an input or the dynamics explain is no surprise to it.
"""

from dataclasses import replace

import numpy as np

from gpssm.expansion.model import Expansion
from gpssm.expansion.passes import run
from gpssm.expansion.series import Series
from gpssm.expansion.thinning import stretches
from gpssm.search.by_folds import GROWN_ROWS, SEARCHED_ROWS
from gpssm.search.least_squares import Trained, retrained
from gpssm.search.noise import with_noise
from gpssm.training.budget import Budget

WILD = 4.0  # standard deviations
LONGEST = 2  # readings; a longer stretch of surprises is an event in the plant
ALONE = 2.5  # times the surprise of any ordinary reading nearby
NEARBY = 3  # readings on each side
ROUNDS = 3
HARMFUL = 1 / 3  # of an output's squared surprises


def _lone(surprises: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Those of `high` that come in short stretches, among ordinary readings."""
    stretch = np.cumsum(~high)
    short = np.bincount(stretch, high)[stretch] <= LONGEST
    padded = np.pad(np.where(high & short, 0.0, surprises), NEARBY)
    nearby = np.lib.stride_tricks.sliding_window_view(padded, 2 * NEARBY + 1).max(1)
    return high & short & (surprises > ALONE * nearby)


def _sorted(model: Expansion, series: Series, wild: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wild readings, and each reading's surprise. The one after a wild one only rebounds."""
    wild, model = wild.copy(), replace(model, surprise=Expansion.surprise)
    for turn in range(LONGEST + 2):
        rest, firsts = series.without(wild), range(0, series.rows, GROWN_ROWS)
        passes = (run(model, rest.part(first, first + GROWN_ROWS))[:2] for first in firsts)
        predicted, variances = map(np.concatenate, zip(*passes, strict=True))
        surprises = np.abs(series.readings - predicted) / np.sqrt(variances)
        for own, blank in zip(surprises.T, wild.T, strict=True):
            if not (read := np.isfinite(own)).any():
                continue
            own /= np.quantile(own[read], 0.8) / 1.28 + 1e-300
            high, before = own[read] > WILD, blank[read]
            rebound = np.append(False, (high & ~before)[:-1])
            blank[read] = _lone(own[read], high) if turn > LONGEST else high & (before | ~rebound)
    return wild, surprises


@np.errstate(all="ignore")
def outliers(model: Expansion, series: Series, budget: Budget) -> np.ndarray:
    """Those of each output whose errors they swell."""
    wild = np.zeros(series.readings.shape, bool)
    for _ in range(ROUNDS):
        wild, surprises = _sorted(model, series, wild)
        shares = np.nansum(surprises**2 * wild, 0) / np.nansum(surprises**2, 0)
        if not (shares > HARMFUL / 4).any():  # a model that they have bent still hides some
            break
        rest = stretches(series.without(wild), SEARCHED_ROWS)
        model = with_noise(retrained(Trained(model, 0.0), rest, 3, budget).model, rest)
    return wild & (shares > HARMFUL)
