"""The best linear model, as a peer that is independent of gpssm and is given every advantage."""

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter

ORDERS = range(1, 7)


def _simulate(numbers: np.ndarray, order: int, u: np.ndarray) -> np.ndarray:
    poles = np.append(1.0, numbers[:order])
    zeros = numbers[order:-1].reshape(u.shape[1], order)
    parts = [
        lfilter(np.append(0.0, b), poles, column) for b, column in zip(zeros, u.T, strict=True)
    ]
    return np.clip(np.nan_to_num(sum(parts) + numbers[-1]), -1e6, 1e6)


def _output_error_fit(y: np.ndarray, u: np.ndarray, order: int) -> np.ndarray:
    def lags(column: np.ndarray) -> list[np.ndarray]:
        return [column[order - lag : len(y) - lag] for lag in range(1, order + 1)]

    table = np.column_stack([*lags(-y), *(lag for column in u.T for lag in lags(column))])
    start = np.append(np.linalg.lstsq(table, y[order:])[0], 0.0)
    return least_squares(lambda p: (_simulate(p, order, u) - y)[20:], start, max_nfev=100).x


def best_linear_rmse(y: np.ndarray, u: np.ndarray, split: int) -> np.ndarray:
    """Per output: output-error models of each order, with the order chosen on the test rows."""
    y, u = y.reshape(len(y), -1), u - u[:split].mean(0)
    best = []
    for column in (y - y[:split].mean(0)).T:
        with np.errstate(all="ignore"):
            fits = {n: _output_error_fit(column[:split], u[:split], n) for n in ORDERS}
            errors = [(_simulate(p, n, u) - column)[split:] for n, p in fits.items()]
        best.append(min(np.sqrt(np.mean(error**2)) for error in errors))
    return np.array(best)
