"""Forecasts from chosen rows of some runs, mixed over members, in scaled units."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from gpssm.errors import DataError, FitError
from gpssm.gaussian.distributions import Gaussian, opposite_pairs
from gpssm.inference.packing import cut, elapsed, excerpts, joined
from gpssm.inference.system import Step
from gpssm.model.member import Member
from gpssm.model.scale import Scale
from gpssm.prediction.count_mixture import CountMixture
from gpssm.prediction.estimation import estimate_states
from gpssm.prediction.mixture import Mixture
from gpssm.prediction.simulation import Predicted, simulate
from gpssm.prediction.warped_mixture import WarpedMixture
from gpssm.variational.methods import METHODS

MOST_NUMBERS = 2e8
RECENT_ROWS = (24, 48, 96, 256, 768)
FORGOTTEN = 0.02  # of the state's standard deviation


def check_size(paths: int, rows: int, width: int) -> None:
    if paths * rows * width > MOST_NUMBERS:
        raise DataError(
            f"{paths} paths of {rows} rows pass the limit of {MOST_NUMBERS:.0e} numbers in one "
            "forecast. Use fewer rows or paths."
        )


class Window(NamedTuple):
    """From the state filtered at row `origin` of a run, the next `length` rows."""

    run: int
    origin: int
    length: int


class Forecaster:
    """Filters the histories once per draw; then forecasts from their rows, or only their ends."""

    def __init__(
        self,
        members: Sequence[Member],
        histories: Sequence[Step],
        paths: int,
        seed: int,
        only_ends: bool = False,
    ) -> None:
        self._seed, self._paths = seed, paths
        self._firsts = np.cumsum([0] + [len(run.start) for run in histories])
        self._rows = self._firsts[1:] - 1 if only_ends else np.arange(self._firsts[-1])
        size = max(member.model.structure.states for member in members)
        check_size(paths, len(self._rows), size**2)
        rng, steps = np.random.default_rng(seed), joined(histories)
        self._parts = []
        weights = np.cumsum([0.0] + [member.weight for member in members])
        pairs = np.diff(np.round((paths + 1) // 2 * weights / weights[-1])).astype(int)
        for member, count in zip(members, 2 * pairs, strict=True):
            if count:
                draws = member.model.draws(count, rng)
                if only_ends:
                    states = _ends(member, draws, _recent(member, draws, histories))
                else:
                    states = estimate_states(member, draws, steps, "origin")
                self._parts.append((member, draws, states))

    def predict(self, runs: Sequence[Step], windows: Sequence[Window]) -> Predicted:
        """The windows' rows, stacked. `runs` extend the histories; their readings are not used."""
        run, origin, length = np.transpose(windows)
        firsts = np.cumsum([0] + [len(one.start) for one in runs])
        steps = excerpts(joined(runs), firsts[run] + origin, length + 1)
        rows = np.searchsorted(self._rows, self._firsts[run] + origin)
        rng, predicted = np.random.default_rng(self._seed + 1), []
        for member, draws, states in self._parts:
            check_size(
                len(draws), int(steps.gap.sum() / member.model.longest_step), steps.reading.shape[1]
            )
            origins = jax.tree.map(lambda stack: stack[:, rows], states)
            paths = simulate(member.model, draws, origins, steps, rng)
            predicted.append(_drifting(paths, member, steps, rng) if member.drift else paths)
        return jax.tree.map(
            lambda *stacks: np.concatenate(stacks)[: self._paths, ~steps.start], *predicted
        )


def _ends(member: Member, draws: np.ndarray, runs: Sequence[Step]) -> Gaussian:
    lasts = np.cumsum([len(run.start) for run in runs]) - 1
    return estimate_states(member, draws, joined(runs), "origin", lasts)


def _recent(member: Member, draws: np.ndarray, histories: Sequence[Step]) -> Sequence[Step]:
    """The histories, less the rows that the filter would have forgotten by their ends.

    Every path filters them, which is most of a forecast's time, so two draws try shorter ones.
    """
    longest = max(len(run.start) for run in histories)
    sizes = [size for size in RECENT_ROWS if 2 * size <= longest]
    if (
        not sizes
        or len(draws) < 12
        or member.model.structure.dosed
        or METHODS[member.method].particles
    ):
        return histories
    trials = [[cut(run, -size) for run in histories] for size in sizes] + [list(histories)]
    states = _ends(member, draws[:2], [run for trial in trials for run in trial])
    mean = states.mean.reshape(2, len(trials), -1)
    std = np.sqrt(np.abs(np.einsum("...ii->...i", states.cov))).reshape(mean.shape)
    apart = np.abs(mean - mean[:, -1:]) + np.abs(std - std[:, -1:])
    differs = ~(apart <= FORGOTTEN * std[:, -1:]).all((0, 2))
    return trials[min(int(np.flatnonzero(differs).max(initial=-1)) + 1, len(sizes))]


def _drifting(paths: Predicted, member: Member, steps: Step, rng: np.random.Generator) -> Predicted:
    """Each pair of paths drifts apart steadily, for as long as the training record lasted."""
    ahead = elapsed(steps)
    ends = opposite_pairs(rng, len(paths.mean), 1, len(member.drift))
    drift = ends * member.drift * np.minimum(ahead / member.drift_rows, 1.0)[:, None]
    return Predicted(paths.mean + drift, paths.variance, paths.sample + drift)


def as_mixture(
    predicted: Predicted, scale: Scale, counted: np.ndarray | None = None
) -> Mixture | WarpedMixture | CountMixture:
    """In the user's units."""
    if not all(np.isfinite(stack).all() for stack in predicted):
        raise FitError(
            "The forecast overflowed. Check that the history and the inputs are in the units "
            "of the training data."
        )
    centres, deviations, samples = Mixture.of(*predicted)
    even = Mixture(
        scale.offset + scale.size * centres,
        scale.size * deviations,
        scale.offset + scale.size * samples,
    )
    if counted is not None and counted.any():
        return CountMixture(WarpedMixture(even, scale), counted)
    return WarpedMixture(even, scale) if scale.logged.any() else even
