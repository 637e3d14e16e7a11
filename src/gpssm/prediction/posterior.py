"""The models of a fit, and which of them answers each call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from gpssm.expansion.branches import Branches
from gpssm.expansion.level import lasting_step
from gpssm.expansion.series import Series
from gpssm.expansion.stack import Stacked, mixed
from gpssm.inference.packing import readings
from gpssm.inference.system import Step
from gpssm.model.member import Member
from gpssm.prediction.ahead import Forecaster, Window
from gpssm.prediction.simulation import Predicted

QUANTILES = ndtri((np.arange(48) + 0.5) / 48)


class Predicts(Protocol):
    def predict(self, runs: Sequence[Step], windows: Sequence[Window]) -> Predicted: ...


def series_of(runs: Sequence[Step]) -> Series:
    return Series.of([(readings(run), run.arriving) for run in runs])


@dataclass(frozen=True)
class _Stack:
    members: Sequence[Stacked]
    paths: int
    seed: int
    drift: bool

    def predict(self, runs: Sequence[Step], windows: Sequence[Window]) -> Predicted:
        firsts = np.cumsum([0] + [len(run.start) for run in runs])
        laid = [(firsts[run] + origin + 1, length) for run, origin, length in windows if length]
        series, steps = series_of(runs), np.zeros((firsts[-1], runs[0].reading.shape[1]))
        if self.paths:  # each run has one window, from the end of its history
            for run, origin, _ in windows:
                history = series.part(firsts[run], firsts[run] + origin + 1)
                first, size = lasting_step(self.members[0].model, history)
                steps[firsts[run] : firsts[run + 1]] = size * (
                    np.arange(len(runs[run].start))[:, None] >= first
                )
        branches = Branches.of(series._replace(readings=series.readings - steps), laid)
        found = mixed(self.members, branches, self.paths, self.seed, self.drift)
        step, samples = steps[branches.sources], found.samples
        if not self.paths:  # scores need no paths, and quantiles stand in for samples
            samples = found.mean + np.sqrt(found.variance) * QUANTILES[:, None, None]
        return Predicted(found.mean[None] + step, found.variance[None], samples + step)


@dataclass(frozen=True)
class Posterior:
    """Forecasts mix all members. Calls in state coordinates use the heaviest, which comes first."""

    members: Sequence[Member]
    drift: bool = True  # whether forecasts allow for a plant that changes slowly

    @property
    def heaviest(self) -> Member:
        return self.members[0]

    def alone(self) -> Posterior:
        return replace(self, members=[replace(self.heaviest, stack=self.heaviest.stack[:1])])

    def forecaster(
        self, histories: Sequence[Step], paths: int, seed: int = 0, only_ends: bool = False
    ) -> Predicts:
        """From any row of the histories or, with samples, from their ends alone."""
        if self.heaviest.stack:
            return _Stack(self.heaviest.stack, paths * only_ends, seed, self.drift)
        members = [replace(one, drift=one.drift * self.drift) for one in self.members]
        return Forecaster(members, histories, paths, seed, only_ends)
