"""One step's search for a plan: sampling finds a valley, and Gauss-Newton steps its floor."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # which loads `signal` on first use, as that is slow

from gpssm.decisions.limits import Limits
from gpssm.decisions.quadratic import least_quadratic
from gpssm.decisions.rollouts import Cost, Outlook, cost_slopes, outcomes, schedules
from gpssm.errors import FitError
from gpssm.model.units import Units

ELITE = 0.12  # the share of plans that the next round is centred on
SMOOTHNESS = (0.0, 0.7, 0.9, 0.97)  # from row to row, of the changes that are tried
PENALTY = 1e4  # on a squared, scaled violation, in spreads of the sampled plans' costs
NUDGE = 1e-6
FEWEST_LENGTHS = 12  # of a Gauss-Newton step, that are tried
MOST_REFINED = 200  # numbers in a plan; a step's work grows as their cube


class Judged(NamedTuple):
    scores: np.ndarray  # with the cost of moves and the penalty
    costs: np.ndarray  # (draws, plans)
    signals: np.ndarray  # (draws, plans, rows, outputs)
    excess: np.ndarray  # (plans, rows, outputs), of the mean signal past its limits


@dataclass
class Search:
    cost: Cost
    target: np.ndarray
    units: Units
    limits: Limits
    outlook: Outlook
    noise: np.ndarray
    pending: np.ndarray
    held: np.ndarray  # the input before the plan's first
    corridor: np.ndarray  # (lowest and highest, rows, outputs), for the mean signal
    optimistic: bool
    penalty: float = 0.0

    def judged(self, plans: np.ndarray) -> Judged:
        rows = schedules(self.limits.inputs(plans), self.pending, self.units)
        given = self.units.noise_free, self.target, rows, self.outlook, self.noise
        costs, signals = outcomes(self.cost, *given)
        costs, mean = np.where(np.isnan(costs), np.inf, costs), signals.mean(0)
        excess = np.fmax(np.fmax(self.corridor[0] - mean, mean - self.corridor[1]), 0.0)
        moves = np.diff(plans, axis=1, prepend=np.tile(self.held, (len(plans), 1, 1)))
        scores = costs.min(0) if self.optimistic else costs.mean(0)
        scores = scores + (moves**2 @ self.limits.move_cost).sum(1)
        if not np.isfinite(scores).any():
            raise FitError("The cost is not finite for any plan. Check it wherever y may go.")
        if not self.penalty:  # the cost's own units are unknown, so the first round sets it
            low, high = np.quantile(scores[np.isfinite(scores)], [0.0, 0.9])
            self.penalty = PENALTY * (high - low or 1.0)
        return Judged(scores + self.penalty * (excess**2).sum((1, 2)), costs, signals, excess)

    def sampled(
        self, plan: np.ndarray, count: int, rounds: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """By the cross-entropy method: the best plan, and its excess."""
        spread, best = np.ones_like(plan), plan
        for _ in range(rounds):
            tried = plan + spread * _changes(rng, count, plan.shape)
            tried[:2] = plan, best
            judged = self.judged(tried := self.limits.allowed(tried, self.held))
            order = np.argsort(judged.scores)
            elite = tried[order[: max(2, round(ELITE * count))]]
            best, plan, spread = elite[0], elite.mean(0), elite.std(0)
        return best, judged.excess[order[0]]

    def can_refine(self, plan: np.ndarray) -> bool:
        return self.cost.smooth and plan.size <= MOST_REFINED

    def refined(self, plan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """After one Gauss-Newton step, of the length that does best: the plan and its excess."""
        count = max(plan.size + 1, FEWEST_LENGTHS)  # one shape, so that one program serves
        nudges = NUDGE * np.eye(count, plan.size, -1).reshape(count, *plan.shape)
        step = self._step(plan + nudges).reshape(plan.shape)
        lengths = np.append(0.0, np.geomspace(1.0, 0.003, count - 1))[:, None, None]
        judged = self.judged(tried := self.limits.allowed(plan + lengths * step, self.held))
        return tried[best := judged.scores.argmin()], judged.excess[best]

    def _step(self, nudged: np.ndarray) -> np.ndarray:
        """From the first of these plans. Each later one has one number nudged."""
        plan, judged, limits = nudged[0], self.judged(nudged), self.limits
        size, (horizon, inputs) = plan.size, plan.shape
        gradient, curvature = self._quadratic(nudged, judged)
        moving = np.eye(size) - np.eye(size, k=-inputs)
        moves = np.diff(plan, axis=0, prepend=[self.held]).ravel()
        weights, most = (np.tile(one, horizon) for one in (limits.move_cost, limits.most_move))
        gradient = gradient + 2 * moving.T @ (weights * moves)
        curvature = curvature + 2 * moving.T @ (weights[:, None] * moving)
        limited = np.isfinite(self.corridor).any(0)
        mean = judged.signals.mean(0)[: size + 1, limited]
        if not (np.isfinite(curvature).all() and np.isfinite(mean).all()):
            return np.zeros(size)
        values, axes = np.linalg.eigh(curvature)
        # Where the cost is flat or concave, its slope sets how far a step may go.
        least = 1e-7 * np.abs(values).max() + 1e-3 * np.abs(gradient).max() + 1e-12 * self.penalty
        # Each limited signal has a slack, whose square is penalised.
        slacks = np.eye(limited.sum())
        root = scipy.linalg.block_diag(
            axes / np.sqrt(np.abs(values) + least), slacks / np.sqrt(2 * self.penalty)
        )
        rows = np.block(
            [
                [np.vstack([np.eye(size), moving]), np.zeros((2 * size, len(slacks)))],
                [(mean[1:] - mean[0]).T / NUDGE, slacks],
            ]
        )
        low, high = (
            np.concatenate([sign - plan.ravel(), sign * most - moves, side[limited] - mean[0]])
            for sign, side in zip((-1, 1), self.corridor, strict=True)
        )
        return least_quadratic(root, np.pad(gradient, (0, len(slacks))), rows, low, high)[:size]

    def _quadratic(self, nudged: np.ndarray, judged: Judged) -> tuple[np.ndarray, np.ndarray]:
        """The cost's gradient and curvature, with the outputs taken as linear in the plan."""
        size = nudged[0].size
        rows = schedules(self.limits.inputs(nudged[: size + 1]), self.pending, self.units)
        signals = judged.signals[[judged.costs[:, 0].argmin()] if self.optimistic else slice(None)]
        y = self.units.noise_free.restored(signals[:, : size + 1])
        u = np.broadcast_to(rows.charged, (len(y), *rows.charged.shape))
        y, u = (np.concatenate(one[:, :, rows.counts[0]], axis=1) for one in (y, u))
        points = np.concatenate([y, u], axis=-1)  # (plans, each draw's rows, y and u)
        changes = ((points[1:] - points[0]) / NUDGE).transpose(1, 2, 0)
        slope, bend = (
            np.nan_to_num(one, posinf=0.0, neginf=0.0) / len(signals)  # at a corner of the cost
            for one in cost_slopes(self.cost, y[0], u[0], self.target)
        )
        flat = changes.reshape(-1, size)
        return slope.ravel() @ flat, flat.T @ (bend @ changes).reshape(-1, size)


def _changes(rng: np.random.Generator, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """Random changes to a plan, from rough to smooth and from small to large."""
    white = rng.standard_normal((count, *shape))
    for index, keep in enumerate(SMOOTHNESS):
        own = white[index :: len(SMOOTHNESS)]
        own[:, 1:] *= np.sqrt(1 - keep**2)
        own[:] = scipy.signal.lfilter([1.0], [1.0, -keep], own, axis=1)
    return white * np.geomspace(0.03, 2.0, count)[:, None, None]
