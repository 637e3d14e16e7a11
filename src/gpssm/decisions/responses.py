"""Step and frequency responses: first the posterior mean's, and then each draw's."""

from typing import Any

import jax
import numpy as np

from gpssm.backend.compiling import Program
from gpssm.decisions.equilibria import Rest, draws_of, in_full, rests
from gpssm.decisions.functions import Frame, signals_of, tangents
from gpssm.decisions.plants import Draws, Plant, mean_plant, over, substeps_of
from gpssm.errors import DataError, FitError
from gpssm.gaussian.algebra import Array
from gpssm.model.structure import Structure
from gpssm.record import Record

STRETCH = 64  # rows in one call
MOST_ROWS, FEWEST_ROWS = 2048, 10  # unless asked
SETTLED = 0.01  # of the response's range
FREQUENCIES = 96
RUNAWAY = 1e6  # scaled units


def operating_points(record: Record, u: np.ndarray) -> list[Rest]:
    """The equilibria that are probably stable or, without any, the others."""
    if not record.columns.inputs:
        raise DataError("The model has no inputs, so it has no response to one. Fit with inputs=.")
    if not (found := rests(record, u)):
        raise DataError(
            f"The model has no equilibrium within the training range at u = {u.round(6).tolist()}."
            " Try another input, or use forecast for a plant that never rests."
        )
    return [rest for rest in found if rest.equilibrium.stable > 0.5] or found


@Program
def _stretch(static: tuple[Structure, int], plants: Any, states: Array, inputs: Array) -> Any:
    def run(plant: Plant, state: Array) -> Any:
        def row(state: Array, input: Array) -> tuple[Array, Array]:
            return plant.advance(state, input, static[1]), plant.read(state, input)

        return jax.lax.scan(row, state, inputs)

    return over(plants, run, states)


def step_response(
    record: Record, rest: Rest, before: np.ndarray, after: np.ndarray, rows: int | None
) -> np.ndarray:
    """(1 + draws, rows, outputs), from the row before the step."""
    model, units, delay = record.posterior.heaviest.model, record.units, signals_of(record).delay
    static, (before, after) = (
        (model.structure, substeps_of(model)),
        units.inputs.scaled(np.array([before, after])),
    )

    def simulated(plants: Plant | Draws, states: np.ndarray, count: int) -> np.ndarray:
        parts = []
        for first in range(0, count, STRETCH):
            inputs = np.where(first + np.arange(STRETCH)[:, None] > delay, after, before)
            states, outputs = _stretch(static, plants, states, inputs)
            parts.append(outputs)
        return np.concatenate(parts, axis=1)[:, :count]

    count = rows + 2 if rows else MOST_ROWS + max(delay)
    mean = simulated(mean_plant(model, units), rest.state[None], count)
    if not (np.abs(mean[0]) < RUNAWAY).all():
        if rows or (count := int((np.abs(mean[0]) < 10).all(1).argmin())) < 2:
            raise FitError("The response runs away. Ask for fewer rows, or a smaller step.")
    elif not rows:
        moving = (np.abs(mean[0] - mean[0, -1]) > SETTLED * np.ptp(mean[0], axis=0) + 1e-9).any(1)
        last = np.flatnonzero(moving).max(initial=0)
        count = min(max(int(1.5 * last), max(delay) + FEWEST_ROWS), count)
    drawn = in_full(record, mean[:, :count], simulated(draws_of(record), rest.drawn, count))
    # A draw that overflows counts as far away, and must not blank the band of the others.
    drawn = np.clip(np.nan_to_num(drawn, nan=RUNAWAY), -RUNAWAY, RUNAWAY)
    return units.noise_free.restored(np.concatenate([mean[:, :count], drawn]))


def frequency_response(record: Record, rest: Rest, u: np.ndarray) -> tuple[np.ndarray, ...]:
    """Radians per unit of time; gains and phases, as (1 + draws, frequencies, outputs, inputs)."""
    model, frame, signals = record.posterior.heaviest.model, Frame.of(record), signals_of(record)
    size, interval = model.structure.states, signals.interval
    scale = record.units.states(size)

    def slopes(plants: Plant | Draws, states: np.ndarray) -> Any:
        points = np.hstack([scale.restored(states), np.tile(u, (len(states), 1))])
        return tangents(model.structure, plants, frame, points)[1:]

    mean = slopes(mean_plant(model, record.units), rest.state[None])
    pairs = zip(mean, slopes(draws_of(record), rest.drawn), strict=True)
    (a, b), (c, d) = (np.split(np.concatenate(pair), [size], -1) for pair in pairs)
    poles = rest.equilibrium.eigenvalues + 0j
    rates = np.abs(poles * interval if signals.continuous else np.log(poles + 1e-300))
    turns = np.geomspace(np.clip(rates.min() / 20, 1e-5, 0.03), np.pi, FREQUENCIES)  # a row
    # A sharp resonance would fall between them.
    peaks = np.abs(poles.imag * interval if signals.continuous else np.angle(poles))
    turns = np.union1d(turns, peaks[(turns[0] < peaks) & (peaks < np.pi)])
    places = 1j * turns / interval if signals.continuous else np.exp(1j * turns)
    response = np.stack([c @ np.linalg.solve(z * np.eye(size) - a, b) + d for z in places], 1)
    response = in_full(record, response[0], response)
    # Each draw's phase is taken within half a turn of the mean's.
    phases = np.unwrap(np.angle(response[0]), axis=0) + np.angle(response * response[0].conj())
    return turns / interval, np.abs(response), phases - turns[:, None, None] * signals.delay
