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
LEAST = 0.1  # of the readings' spread; noise-free models have smaller misses of their own
ALONE = 2.5  # times the surprise of the readings nearby
NEARBY = 3  # readings on each side
PROPOSALS, ROUNDS = 3, 3
MOST = 0.08  # of an output's readings
HARMFUL = 1 / 3  # of an output's squared surprises


def _lone(surprises: np.ndarray) -> np.ndarray:
    """Those with at most one of their like nearby. More are an event in the plant."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(surprises, NEARBY), 2 * NEARBY + 1)
    return (ALONE * windows > surprises[:, None]).sum(1) <= 2


def _sorted(model: Expansion, series: Series, wild: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The wild readings, and each reading's surprise. The one after a wild one only rebounds."""
    wild, model = wild.copy(), replace(model, surprise=Expansion.surprise)
    for turn in range(PROPOSALS + 1):
        rest, firsts = series.without(wild), range(0, series.rows, GROWN_ROWS)
        passes = (run(model, rest.part(first, first + GROWN_ROWS))[:2] for first in firsts)
        predicted, variances = map(np.concatenate, zip(*passes, strict=True))
        errors = np.abs(series.readings - predicted)
        surprises = errors / np.sqrt(variances)
        for own, large, blank in zip(surprises.T, errors.T > LEAST, wild.T, strict=True):
            if not (read := np.isfinite(own)).any():
                continue
            own /= np.quantile(own[read], 0.8) / 1.28 + 1e-300
            high, before = (large & (own > WILD))[read], blank[read]
            rebound = np.append(False, (high & ~before)[:-1])
            blank[read] = high & (before | ~rebound if turn < PROPOSALS else _lone(own[read]))
    return wild, surprises


def _prompted(wild: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """For each output, whether they follow changes of an input, and so are the model's fault."""
    changes = np.abs(np.diff(inputs, axis=0, prepend=inputs[:1]))
    changes = (changes - changes.mean(0)) / (changes.std(0) + 1e-12)
    evidence = [wild.T @ np.roll(changes, lag, axis=0) for lag in range(-1, NEARBY)]
    return np.max(evidence, (0, 2), initial=0.0) > WILD * np.sqrt(wild.sum(0))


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
    # Where they are many, or the readings otherwise stand still, they are how the system behaves.
    read, still = (one.sum(0) for one in (surprises >= 0, np.diff(series.readings, axis=0) == 0))
    usual = (wild.sum(0) > MOST * read) | (still > read / 2)
    return wild & (shares > HARMFUL) & ~usual & ~_prompted(wild, series.inputs)
