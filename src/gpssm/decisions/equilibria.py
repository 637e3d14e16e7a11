"""Where the state rests under a held input, and how sure it is to stay there."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from gpssm.backend.compiling import Program
from gpssm.data.names import listed
from gpssm.decisions.functions import spread_through
from gpssm.decisions.plants import (
    Draws,
    Plant,
    check_no_impulses,
    check_slopes,
    mean_plant,
    over,
)
from gpssm.decisions.projections import as_trained
from gpssm.errors import DataError
from gpssm.gaussian.algebra import Array
from gpssm.model.structure import Structure
from gpssm.preparation.options import numbers, spread_over
from gpssm.record import Record

STARTS, DRAWS = 128, 256
MARGIN = 0.1  # of the training range; data that approach an equilibrium stop just short of it
MOST_STEPS = 50
LONGEST_STEP = 0.25  # of the training range
SOLVED, SAME = 1e-9, 1e-4  # scaled units


class Equilibrium(NamedTuple):
    state: np.ndarray
    outputs: np.ndarray  # noise-free
    eigenvalues: np.ndarray  # of A, the least stable first
    stable: float  # the posterior probability that there is a stable equilibrium here


class Rest(NamedTuple):
    """An equilibrium of the posterior mean, and that of each draw, in scaled units."""

    equilibrium: Equilibrium
    state: np.ndarray
    drawn: np.ndarray  # the mean's, for a draw that has none nearby


def held_input(record: Record, name: str, u: Any) -> np.ndarray:
    inputs = record.columns.inputs
    if u is None and inputs:
        raise DataError(f"The model has inputs ({listed(inputs)}). Give {name}.")
    values = numbers(name, () if u is None else u).ravel()
    if values.size and not inputs:
        raise DataError(f"The model has no inputs. Leave {name} out.")
    return spread_over(name, values, len(inputs), "input")


@Program
def _motion(structure: Structure, plants: Plant | Draws, states: Array, input: Array) -> Any:
    """The change of each state, its slope, and the outputs."""

    def at(plant: Plant, state: Array) -> Any:
        def change(state: Array) -> Array:
            return plant.f(state, input) - (0.0 if structure.continuous else state)

        return change(state), jax.jacfwd(change)(state), plant.read(state, input)

    return over(plants, at, states)


def _solved(
    structure: Structure, plants: Plant | Draws, states: np.ndarray, input: Array, widths: Array
) -> tuple[np.ndarray, ...]:
    """By Newton's method from each state: its end, whether that rests, the slope and outputs."""
    for step in range(MOST_STEPS + 1):
        change, slope, outputs = _motion(structure, plants, states, input)
        finite = np.isfinite(slope).all((1, 2)) & np.isfinite(change).all(1)
        change, slope = (
            np.nan_to_num(change) * finite[:, None],
            np.nan_to_num(slope) * finite[:, None, None],
        )
        # The nudge keeps an integrator's slope, which is singular, from stopping all the others.
        move = np.linalg.solve(slope - 1e-13 * np.eye(structure.states), change[..., None])[..., 0]
        lengths = np.abs(move / widths).max(1)
        if step == MOST_STEPS or lengths.max() < SOLVED / 100:
            break
        states = states - move / np.maximum(lengths / LONGEST_STEP, 1.0)[:, None]
    return states, finite & (np.abs(change).max(1) < SOLVED), slope, outputs


def draws_of(record: Record) -> Draws:
    """The same at every call, so that each goes with its own equilibrium."""
    model = as_trained(record.posterior.heaviest.model)
    return Draws.of(replace(model, factor=model.factor / _magnification(record)), DRAWS)


def _magnification(record: Record) -> float:
    """The search's posterior holds to first order only, and its forecasts use it so.

    Its numbers are loose in directions that cancel in the outputs, but not over a whole draw. So
    draws are taken close to the mean, and their effects are magnified.
    """
    return 100.0 if record.posterior.heaviest.stack else 1.0


def in_full(record: Record, mean: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Any smooth result of `draws_of`, given that of the mean."""
    return mean + _magnification(record) * (drawn - mean)


def rests(record: Record, u: np.ndarray) -> list[Rest]:
    check_no_impulses(record, "An equilibrium")
    model, units = record.posterior.heaviest.model, record.units
    check_slopes(model)
    structure, size, input = model.structure, model.structure.states, units.inputs.scaled(u)
    low, high = model.visited[:, :size]
    widths = np.maximum(high - low, SAME)
    low, high = low - MARGIN * widths, high + MARGIN * widths
    starts = spread_through(low, high, STARTS)
    states, found, slopes, outputs = _solved(
        structure, mean_plant(model, units), starts, input, widths
    )
    kept: list[int] = []
    for place in np.flatnonzero(found & ((low <= states) & (states <= high)).all(1)).tolist():
        if (np.abs(states[kept] - states[place]).max(1) > SAME).all():
            kept.append(place)
    kept.sort(key=lambda place: outputs[place, 0])

    def poles(slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of A, and how far each lies on the unstable side."""
        values = np.linalg.eigvals(slope)
        if structure.continuous:
            return units.tick_rate * values, values.real
        return values + 1, np.abs(values + 1) - 1

    def rest(place: int, draws: Draws) -> Rest:
        state = states[place]
        own, solved, slope, _ = _solved(structure, draws, np.tile(state, (DRAWS, 1)), input, widths)
        # Newton's method may have run on to another equilibrium, which says nothing of this one.
        apart = np.abs((own[:, None] - states[kept]) / widths).max(2)
        solved &= (apart.argmin(1) == kept.index(place)) & (apart.min(1) < 1)
        values, excess = poles(slopes[place])
        excesses = in_full(record, excess.max(), poles(slope)[1].max(1))
        stable = float(np.mean(solved & (excesses < 0)))
        seen = (
            units.states(size).restored(state),
            units.noise_free.restored(outputs[place]),
        )
        equilibrium = Equilibrium(*seen, values[np.argsort(-excess)], stable)
        return Rest(equilibrium, state, np.where(solved[:, None], own, state))

    draws = draws_of(record)
    return [rest(place, draws) for place in kept]


def equilibria(record: Record, u: np.ndarray) -> list[Equilibrium]:
    return [rest.equilibrium for rest in rests(record, u)]
