"""When inputs act: dead time, feedthrough and feedback, from nested autoregressions."""

import numpy as np

from gpssm.expansion.regression import filled, lagged, ridge, usable
from gpssm.expansion.series import Series

LONGEST_DELAY = 100
CLEAR = 10.0  # of the Bayesian information criterion: Kass and Raftery's "very strong"
STRONG = 0.25  # of the log of the errors' variance, that a delayed input must explain
ABRUPT = 0.4  # a response's first step, at least, over its second
FORESEEN = 0.1  # of an input's surprises, that earlier readings explain under feedback
SCRIPTED = 0.01  # in standard deviations; smaller surprises, as of a multisine, tell nothing
EXACT = 0.02  # of its surprises, in size, that a control law may leave


def _left_over(table: np.ndarray, *known: np.ndarray) -> np.ndarray:
    features = np.column_stack([*known, np.ones(len(table))])
    return table - features @ ridge(features, table, 1e-9 * len(table))


def _misfit(squares: np.ndarray, rows: int) -> np.ndarray:
    """Minus twice the log likelihood, from each column's sum of squared errors."""
    return rows * np.log(np.maximum(squares, 0) / rows + 1e-10).sum(-1)


class Timing:
    def __init__(self, series: Series) -> None:
        self.count, outputs = series.inputs.shape[1], series.readings.shape[1]
        self.lags = int(np.clip(series.rows // (15 * (outputs + self.count)), 1, 8))
        self.longest = int(min(LONGEST_DELAY, (series.age.max() + 1) // 6))
        keep, age = usable(series, self.lags), series.age
        readings = lagged(filled(series), age, range(self.lags + 1))[keep]
        self.now, self.past, self.rows = readings[:, :outputs], readings[:, outputs:], keep.sum()
        reach = range(max(self.longest, self.lags) + self.lags + 2)
        self.inputs = [lagged(column[:, None], age, reach)[keep] for column in series.inputs.T]

    def first_lags(self, least: int) -> np.ndarray:
        """The lag at which each input first shows: 1 unless the evidence is clear.

        Each input in turn gets the window of lags with the best information criterion.
        """
        firsts, width = np.full(self.count, least), self.lags + 1
        costs = self.now.shape[1] * np.log(self.rows) * np.arange(1, width + 1)
        for index in [*range(self.count)] * min(self.count, 2):
            known = [own[:, at : at + width] for own, at in zip(self.inputs, firsts, strict=True)]
            known[index] = self.past
            errors, table = (_left_over(one, *known) for one in (self.now, self.inputs[index]))
            gram, cross, squares = table.T @ table, table.T @ errors, (errors**2).sum(0)
            criteria = np.full(self.longest + 2, np.inf)
            for first in range(least, len(criteria)):
                own = slice(first, first + width)
                factor = np.linalg.cholesky(gram[own, own] + 1e-8 * self.rows * np.eye(width))
                left = squares - np.cumsum(np.linalg.solve(factor, cross[own]) ** 2, axis=0)
                criteria[first] = (_misfit(left, self.rows) + costs).min()
            usual = min(criteria[1], _misfit(squares, self.rows))
            first = int(criteria.argmin()) if criteria.min() < usual - CLEAR else 1
            # Among so many lags, a slow or periodic input finds one that helps a little by chance.
            if criteria.min() > _misfit(squares, self.rows) - STRONG * self.rows:
                first = min(first, 1)
            onset = np.linalg.norm(ridge(table[:, first : first + width], errors), axis=1)
            # A response that creeps up began before it shows, and too long a delay is past mending.
            firsts[index] = (
                max(first - 3, 1) if first > 1 and onset[0] < ABRUPT * onset[1] else first
            )
        return firsts

    def under_feedback(self) -> bool:
        """Whether any input seems to have been chosen from the readings.

        Within a row, feedback looks like feedthrough. But a controller pushes against the plant's
        response, and feedthrough nearly always goes with it.
        """
        at_once = self.first_lags(0) == 0
        for index, own in enumerate(self.inputs):
            direct, response, later = self._responses(index)
            if self._follows_a_law(own) or (at_once[index] and direct @ response < 0):
                return True
            # An input that does most of its work at once is measured with the readings, and
            # shares their disturbances, as the weather does.
            if self._foreseen(own) and not (at_once[index] and 2 * direct @ later > later @ later):
                return True
        return False

    def _follows_a_law(self, own: np.ndarray) -> bool:
        """As under PID control, in all rows but those where the set-point moves."""
        change, readings = own[:, :3] @ [1, -2, 1], np.hstack([self.now, self.past])
        features = np.column_stack([readings[:, : 4 * self.now.shape[1]], np.ones(self.rows)])
        keep = np.ones(self.rows, bool)
        for _ in range(4):
            errors = np.abs(change - features @ ridge(features[keep], change[keep], 1e-9))
            keep = errors <= np.quantile(errors, 0.7)
        surprise = min(
            np.median(np.abs(change)), np.median(np.abs(_left_over(change, own[:, 1:5])))
        )
        return self.rows > 5 * features.shape[1] and np.median(errors) < EXACT * surprise - 1e-5

    def _responses(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An input's effect at once; and its summed effect with feedthrough, and without."""

        def slopes(first: int) -> np.ndarray:
            inputs = [own[:, first : self.lags + 1] for own in self.inputs]
            found = ridge(np.column_stack([*inputs, self.past, np.ones(self.rows)]), self.now, 1e-3)
            return found[index * inputs[0].shape[1] :][: inputs[0].shape[1]]

        direct = slopes(0)
        return direct[0], direct.sum(0), slopes(1).sum(0)

    def _foreseen(self, own: np.ndarray) -> bool:
        """Granger's test, by the size of the effect."""
        earlier = np.hstack([one[:, 1 : 2 * self.lags + 1] for one in self.inputs])
        alone, helped = (_left_over(own[:, 0], earlier, *more) for more in ([], [self.past]))
        chance = self.past.shape[1] * np.log(self.rows) / 2 / self.rows
        gain = np.log((np.mean(alone**2) + SCRIPTED**2) / (np.mean(helped**2) + SCRIPTED**2))
        return gain > FORESEEN + chance
