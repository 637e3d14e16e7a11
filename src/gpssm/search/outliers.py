"""A sensor with heavy tails, in training: each reading is either ordinary or says nothing.

Classification EM sorts them by the filter's innovations. The model was first trained on all of
them, so a spike that an input or the dynamics explain is no surprise to it.
"""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc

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
COINCIDENCE = 0.01  # the chance that so many would follow an input's steps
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
    """For each output, whether most follow an input's step, and so are the model's fault.

    A controller that sees a glitch jumps in the same row, but does not stay there.
    """
    before, after = (np.roll(inputs, lag, axis=0) for lag in (1, -1))
    changes = np.abs(inputs - before)
    held = np.median(changes, axis=0) == 0  # so that any change is a step
    large = np.where(held, 0.0, changes.mean(0) + 2 * changes.std(0))
    lasting = (changes > large) & (np.abs(after - inputs) < changes / 2)
    steps = [lasting, *(np.roll(changes > large, lag, axis=0) for lag in range(1, NEARBY))]
    hits, counts = wild.T @ np.array(steps, int), wild.sum(0)[:, None]
    chance = bdtrc(hits - 1, counts, np.mean(steps, axis=1, keepdims=True))
    return ((2 * hits > counts) & (chance < COINCIDENCE)).any((0, 2))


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
    columns = [own[~np.isnan(own)] for own in series.readings.T]
    read, still = np.transpose([(len(own), np.sum(np.diff(own) == 0)) for own in columns])
    usual = (wild.sum(0) > MOST * read) | (still > read / 2)
    return wild & (shares > HARMFUL) & ~usual & ~_prompted(wild, series.inputs)
