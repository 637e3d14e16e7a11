"""An online filter, one row at a time."""

from functools import partial
from typing import Any

import numpy as np

from gpssm.backend.compiling import Program, each, fused, resident
from gpssm.data import Columns, float_times
from gpssm.errors import DataError, FitError
from gpssm.gaussian.distributions import Gaussian, mixture_moments
from gpssm.inference.filtering import wary_step
from gpssm.inference.linearisers import moment_matched
from gpssm.inference.packing import refined, stack_of, steps_of
from gpssm.inference.particles import Randomness, draw_randomness, particle_step
from gpssm.inference.system import Step, System
from gpssm.model.member import Member
from gpssm.model.noise import among
from gpssm.model.units import Units
from gpssm.model.wild import FAR, distances_from
from gpssm.prediction.estimation import before_any_row, particles_of
from gpssm.prediction.streaming import drawn_systems, part, stacked
from gpssm.variational.methods import METHODS


@Program
def _update(_: None, systems: System, beliefs: Any, step: Step, randomness: Any) -> Any:
    def advance(step: Step, system: System, belief: Any, noise: Randomness | None) -> Any:
        if noise is None:
            belief = wary_step(system, moment_matched, belief, step)
            return belief, belief.state
        generation = particle_step(system, belief, step, noise, variational=False)
        return generation.children, generation.state

    def all_draws(systems: System, beliefs: Any, step: Step, randomness: Any) -> Any:
        beliefs, states = each(partial(advance, step), systems, beliefs, randomness)
        return beliefs, mixture_moments(states)

    return fused(all_draws)(systems, beliefs, step, randomness)


class Observer:
    """Gives what `Fit.filter` gives; for a particle model, up to its sampling noise."""

    def __init__(self, member: Member, units: Units, draws: np.ndarray, columns: Columns) -> None:
        self._first, self._columns = before_any_row(member), columns
        self._structure, self._units, self._draws = member.model.structure, units, len(draws)
        self._particles = particles_of(member) if METHODS[member.method].particles else 0
        self._longest_step = member.model.longest_step
        self._scale = units.states(self._structure.states)
        self._systems = resident(stacked(drawn_systems(member.model, draws), len(draws)))
        self.reset()

    def reset(self) -> None:
        """Forget everything, as at the start of a new run."""
        size = self._structure.states
        self._rng = np.random.default_rng(0)
        self._far = np.zeros(self._structure.outputs, bool)
        self._time: float | None = None
        self._inputs: np.ndarray | None = None  # of the last row, and those still on their way
        self._beliefs: Any = np.zeros((self._draws, self._particles, size))
        if not self._particles:
            self._beliefs = stack_of([self._first] * self._draws)

    def update(self, y: Any, u: Any = None, t: Any = None) -> Gaussian:
        """Take one row, and return its filtered `.mean` and `.cov`.

        NaN or None in `y` is a missing reading. `u` acts on the next row, after any dead time. In
        continuous time `t` is the row's time; without it, rows are `Fit.interval` apart.
        """
        structure = self._structure
        y = _row("y", [None] * structure.outputs if y is None else y, structure.outputs)
        u = _row("u", [] if u is None else u, structure.inputs)
        if np.isinf(y).any() or np.isinf(u).any():
            raise DataError(f"y and u may not be infinite: y={y}, u={u}.")
        kinds = self._units.noise
        if (
            kinds
            and np.where(among(kinds, "lognormal"), y <= 0, self._units.counted & (y < 0)).any()
        ):
            raise DataError(f"y={y} is too low for this model's noise. Give NaN for no reading.")
        if self._inputs is not None and np.isnan(self._inputs).any():
            raise DataError("The last row's u was blank, which ends a run. Call reset() first.")
        time, gap = self._clock(t)
        far = distances_from(self._units.outputs, y) > FAR
        y, u = self._units.outputs.scaled(y), self._units.inputs.scaled(u)
        if self._particles:  # whose sensor has no heavy tails
            y[far & ~self._far] = np.nan
        held = np.tile(u, (1 + max(self._units.delay, default=0), 1))
        recent = np.vstack([held if self._inputs is None else self._inputs, u])
        inputs = self._units.delayed(recent)[-1 if self._inputs is None else -2 :]
        steps = steps_of(np.array([y] * len(inputs)), inputs, gap)
        steps = self._units.dosed(steps, np.zeros(len(inputs), bool))
        if structure.continuous:
            steps = refined(steps, self._longest_step)[0]
        beliefs, noise = self._beliefs, None
        for index in range(len(inputs) - 1, len(steps.start)):
            if self._particles:
                noise = draw_randomness(self._rng, self._draws, self._particles, structure.states)
            step = part(steps, index)
            beliefs, state = _update(None, self._systems, beliefs, step, noise)
        if not np.isfinite(state.cov).all():
            raise FitError("The filter overflowed, and the row was not taken. Check its units.")
        self._beliefs, self._inputs, self._time = beliefs, recent[1:], time
        self._far = far
        return self._scale.restored_gaussian(state)

    def steer(self, u: Any) -> None:
        """Replace the last row's input, for a controller that chooses it after seeing the state."""
        if self._inputs is None:
            raise DataError("There is no row yet for this input. Call update first.")
        self._inputs[-1] = self._units.inputs.scaled(_row("u", u, self._structure.inputs))

    @property
    def pending(self) -> np.ndarray:
        """The scaled inputs of the rows before the last, as far back as the longest dead time."""
        assert self._inputs is not None
        return self._inputs[:-1]

    @property
    def beliefs(self) -> Gaussian:
        """The scaled state under each draw of the dynamics."""
        if not self._particles:
            return self._beliefs.state
        cloud = self._beliefs.swapaxes(0, 1)
        return mixture_moments(Gaussian(cloud, np.zeros((*cloud.shape, cloud.shape[-1]))))

    def _clock(self, t: Any) -> tuple[float | None, Any]:
        """This row's time, and the ticks since the row before."""
        if t is None or not self._units.continuous:
            return None if self._time is None else self._time + 1 / self._units.tick_rate, 1.0
        time = t if isinstance(t, float) else float(float_times([t], self._columns)[0])
        if not time > (-np.inf if self._time is None else self._time) or np.isinf(time):
            raise DataError(f"t must be finite, and rise from row to row, not {t!r}.")
        if self._time is None and self._inputs is not None:
            raise DataError("Earlier rows had no t. Give it with every row, or call reset().")
        return time, 1.0 if self._time is None else self._units.ticks(np.array([self._time, time]))


def _row(name: str, values: Any, size: int) -> np.ndarray:
    try:
        return np.array(values, float).reshape(size)
    except TypeError, ValueError:
        raise DataError(f"{name} must hold {size} number(s), not {values!r}.") from None
