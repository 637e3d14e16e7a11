"""Simulated plants of different kinds, each as (inputs, readings)."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

ROWS = 1200
Plant = Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]


def _held_levels(rng: np.random.Generator, mean_hold: float, inputs: int = 1) -> np.ndarray:
    """Random levels, each held for a random time."""
    which = np.cumsum(rng.random((ROWS, inputs)) < 1 / mean_hold, axis=0)
    return np.take_along_axis(rng.uniform(-1, 1, (ROWS + 1, inputs)), which, axis=0)


def _run(step: Callable[..., list[float]], u: np.ndarray, states: int) -> np.ndarray:
    x = np.zeros((ROWS, states))
    for row in range(1, ROWS):
        x[row] = step(*x[row - 1], *u[row - 1])
    return x


def _read(rng: np.random.Generator, clean: np.ndarray, noise: float) -> np.ndarray:
    return clean + noise * clean.std(0) * rng.standard_normal(clean.shape)


def saturation(rng):
    """A valve that saturates, before a second-order lag."""
    u = _held_levels(rng, 8)
    clean = lfilter([0, 0.1, 0.05], [1, -1.4, 0.55], np.clip(3 * u[:, 0], -1, 1))
    return u, _read(rng, clean, 0.05)


def delay(rng):
    """Linear: three rows of dead time, then a lag."""
    u = _held_levels(rng, 4)
    return u, _read(rng, lfilter([0, 0, 0, 0, 0.2], [1, -0.8], u[:, 0]), 0.1)


def resonance(rng):
    """A lightly damped spring that hardens."""

    def step(position, speed, force):
        for _ in range(10):
            speed += 0.04 * (force - 0.25 * speed - position - 0.8 * position**3)
            position += 0.04 * speed
        return [position, speed]

    u = 0.8 * _held_levels(rng, 5)
    return u, _read(rng, _run(step, u, 2)[:, 0], 0.05)


def stiction(rng):
    """A mass on a spring that sticks until the net force passes a threshold."""

    def step(position, speed, force):
        for _ in range(10):
            pushed = speed + 0.05 * (force - position - 0.8 * speed)
            speed = np.sign(pushed) * max(abs(pushed) - 0.05 * 0.25, 0.0)
            position += 0.05 * speed
        return [position, speed]

    u = _held_levels(rng, 10)
    return u, _read(rng, _run(step, u, 2)[:, 0], 0.05)


def several_inputs(rng):
    """A mixing tank whose heating depends on the flow: two inputs, two outputs."""

    def step(level, heat, flow, power):
        outflow = np.sqrt(max(level, 0.0))
        return [
            level + 0.25 * (0.7 + 0.6 * flow - outflow),
            heat + 0.2 * (power - (1.2 + flow) * heat),
        ]

    u = _held_levels(rng, 12, inputs=2)
    return u, _read(rng, _run(step, u, 2), 0.05)


def heavy_noise(rng):
    """Linear and of second order, with process noise and a poor sensor."""
    u = _held_levels(rng, 6)
    drive = u[:, 0] + 0.2 * rng.standard_normal(ROWS)
    return u, _read(rng, lfilter([0, 0.15], [1, -1.6, 0.75], drive), 0.5)


def curved_sensor(rng):
    """A second-order lag read through a sensor that is far more sensitive at one end."""
    u = _held_levels(rng, 8)
    return u, _read(rng, np.exp(1.5 * lfilter([0, 0.12], [1, -1.5, 0.62], u[:, 0])), 0.05)


NONLINEAR: list[Plant] = [saturation, resonance, stiction, several_inputs, curved_sensor]
LINEAR: list[Plant] = [delay, heavy_noise]
