"""Rows kept back from the training data, to judge candidates by their forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpssm.inference.packing import cut, lead_in, length, readings
from gpssm.inference.system import Step
from gpssm.model.member import Member
from gpssm.prediction.mixture import Mixture
from gpssm.prediction.posterior import Posterior
from gpssm.prediction.scores import Trial, at_horizon, correlation_span, in_simulation

SHARE = 0.25
MOST_ROWS = 4096  # of a long record, candidates see only this many rows
WHOLE_RUNS = 8  # with this many runs, whole ones are kept back
PATHS = 32
HORIZONS = {"1 step": 1, "10 steps": 10}


def sample_of(runs: Sequence[Step]) -> list[Step]:
    if length(runs) <= MOST_ROWS:
        return list(runs)
    size = MOST_ROWS // 4
    pieces = [cut(run, at, at + size) for run in runs for at in range(0, len(run.start), size)]
    count = max(1, MOST_ROWS * len(pieces) // length(pieces))
    return [pieces[index] for index in np.linspace(0, len(pieces) - 1, count, dtype=int)]


@dataclass(frozen=True)
class Holdout:
    training: list[Step]
    runs: list[Step]  # those that have held-out rows
    known: list[int]  # how many leading rows of each are not held out

    @classmethod
    def of(cls, runs: Sequence[Step]) -> Holdout:
        runs = sample_of(runs)
        long = [index for index, run in enumerate(runs) if len(run.start) >= 4]
        if len(long) >= WHOLE_RUNS:
            out = long[1 :: round(1 / SHARE)]
            training = [run for index, run in enumerate(runs) if index not in out]
            return cls(training, [runs[i] for i in out], [lead_in(runs[i]) for i in out])
        known = {index: _rows_to_train_on(runs[index]) for index in long}
        training = [cut(run, 0, known.get(index)) for index, run in enumerate(runs)]
        return cls(training, [runs[index] for index in long], list(known.values()))

    @property
    def readings(self) -> int:
        pairs = zip(self.runs, self.known, strict=True)
        return int(sum(run.observed[first:].sum() for run, first in pairs))

    @property
    def telling_rows(self) -> float:
        """How many held-out rows count as independent, where no input drives them.

        Holding out a quarter of an oscillator's only cycle would hide it from every model.
        """
        if not self.readings or self.runs[0].input.size:
            return self.readings
        span = correlation_span(np.concatenate([readings(run) for run in self.runs])).mean()
        return self.readings / self.runs[0].reading.shape[1] / float(span)

    def _trials(self, member: Member) -> dict[str, Trial]:
        forecaster = Posterior([member]).forecaster(self.runs, PATHS)
        trials = {
            name: at_horizon(forecaster, self.runs, self.known, horizon, 512 // (1 + horizon))
            for name, horizon in HORIZONS.items()
        }
        # One long forecast of a noisy map without inputs scores only the luck of its phase.
        far = self.runs[1:] or self.runs[0].input.size or member.model.structure.continuous
        # From the run's start too: only a horizon that long shows a model that drifts away.
        starts = [
            min(lead_in(run), first) for run, first in zip(self.runs, self.known, strict=True)
        ]
        for name, origins in [("simulation", self.known), ("from the start", starts)] * bool(far):
            trials[name] = in_simulation(forecaster, self.runs, self.known, np.array(origins) - 1)
        return {name: trial for name, trial in trials.items() if trial is not None}

    def scores(self, member: Member) -> dict[str, float]:
        """CRPS at each horizon, in standard deviations of the outputs."""
        scores = {}
        with np.errstate(all="ignore"):
            for name, (predicted, truth) in self._trials(member).items():
                score = Mixture.of(*predicted).crps(truth)[~np.isnan(truth)].mean()
                scores[name] = float(score) if np.isfinite(score) else np.inf
        return scores


def _rows_to_train_on(run: Step) -> int:
    """The share is of the readings, so a run that ends in blanks still has some held out."""
    read = np.flatnonzero(run.observed.any(1))
    return max(1, read[int((1 - SHARE) * len(read))]) if len(read) else len(run.start)
