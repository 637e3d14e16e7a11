"""Whole `Fit`s made from the small models without training, and a way to read their figures."""

from dataclasses import replace

import numpy as np
import pandas as pd

import gpssm
from gpssm.model.assembly import model_of
from gpssm.model.layout import Layout
from gpssm.model.member import Member, Stop
from gpssm.model.scale import Scale
from gpssm.model.units import Units
from gpssm.plots.noise_split import NOISE_PARTS
from gpssm.preparation.options import Options
from gpssm.record import Account, Record
from tests.small_models import (
    PLANE,
    linear_model,
    linear_oracle,
    nonlinear_model,
    with_blocks,
    with_spread,
)

MARKUP, FORMULA = "<b>a$b$ & c", "$u_{$"  # the second is not valid mathtext
COLUMNS = {"outputs": [MARKUP, "b", "c"], "inputs": FORMULA, "time": "when", "sequence": "<run>"}


def untrained_fit(model, data, units=None, **options):
    """Its states and inputs ranged from −1 to 2 scaled units, and its Q splits as 1:2:3:4."""
    structure = model.structure
    spread = 0.03 * np.eye(Layout(structure).uncertain)
    visited = np.outer([-1.0, 2.0], np.ones(structure.states + structure.inputs))
    lead, baseline = (
        Member(
            replace(with_spread(own, spread), visited=visited), "adf", curve=[-50.0, -10.0, -9.0]
        )
        for own in (model, with_blocks(model, weights=0.0, log_amplitude=-30.0))
    )
    shares = dict(zip(NOISE_PARTS, (0.1, 0.2, 0.3, 0.4), strict=True))
    split = {
        name: (3 * share * np.eye(structure.states)).tolist() for name, share in shares.items()
    }
    account = Account(len(data), len(data.runs), 1.0, [], [], [], {"kl": -1.0}, split, shares)
    members, units = [replace(lead, stopped=Stop.CONVERGED)], units or Units.of(data, None)
    return gpssm.Fit(
        Record(members, baseline, units, data.columns, Options(**options), 60.0, 32, account, {})
    )


def assembled_fit(line, states, gps=(), deviations=None, delay=(), noise=1e-4):
    """Of [[A B b], [C D d]] and projected GPs, in scaled units, with half a time unit a row."""
    outputs, inputs = len(line) - states, line.shape[1] - states - 1
    none = np.zeros((0, *line.shape)), [(v[None][:0], c[None][:0]) for v, _, c, _ in gps]
    noises = noise * np.eye(states), np.full(outputs, noise), (np.zeros(states), np.eye(states))
    visited = np.outer([-5.0, 5.0], np.ones(states + inputs))
    member = Member(model_of(line, gps, *noises, deviations or none, visited), "simulation")
    scales = (Scale.plain(np.zeros(size), np.ones(size)) for size in (outputs, inputs))
    columns = gpssm.Data.from_arrays(np.zeros((2, outputs)), np.zeros((2, inputs))).columns
    units, account = Units(*scales, delay=delay), Account(2, 1, 0.0, [], [], [])
    return gpssm.Fit(Record([member], member, units, columns, Options(), 0.5, 32, account, {}))


def projected_fit():
    """With a GP in f and in the sensor, feedthrough and two rows of dead time; and its [x', y]."""
    line = np.array([[0.6, 0.3, 0.5, 0.1], [-0.3, 0.5, 0.2, 0.0], [1.0, 0.4, 0.3, -0.2]])
    projection, inducing = np.array([[0.4, -0.3, 0.5, 0.1]]), np.array([[-1.0], [0.0], [1.0]])
    coefficients = 0.1 * np.random.default_rng(0).standard_normal((3, 3))

    def truth(x, u):
        point = np.array([*x, *u, 1.0])
        return line @ point + coefficients @ np.exp(
            -0.5 * (inducing[:, 0] - projection @ point) ** 2
        )

    gps = [(projection, inducing, coefficients, np.full(3, 0.1))]
    return assembled_fit(line, 2, gps, delay=(2,)), truth


def plane_table():
    """Two runs of 16 minutes, with blank cells and a blank row."""
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (32, 1))
    readings = 100 + 5 * linear_oracle(linear_model(0)).simulate(inputs, rng)
    readings[3, 0] = readings[13, 1] = readings[29] = np.nan
    inputs[[0, 16]] = -3.0  # so that the later ones stay within the range of `untrained_fit`
    table = pd.DataFrame(np.hstack([readings, inputs]), columns=[MARKUP, "b", "c", FORMULA])
    table["when"] = pd.date_range("2024-03-01", periods=32, freq="min")
    table["<run>"] = np.repeat(["$1", "$2$"], 16)
    return table


def plane_case():
    """A fit of two hidden states, three outputs and an input; its training rows; and later ones."""
    train, test = gpssm.Data(plane_table(), **COLUMNS).split(0.75)
    return untrained_fit(nonlinear_model(0, PLANE), train), train, test


def curve(axes, label):
    (found,) = (line for line in axes.lines if line.get_label() == label)
    return np.asarray(found.get_xdata()), np.asarray(found.get_ydata())


def band(axes):
    """The lower and the upper edge, from left to right."""
    (area,) = (area for area in axes.collections if area.get_label() == "95% band")
    edges = pd.DataFrame(area.get_paths()[0].vertices).groupby(0)[1]
    return np.stack([edges.min(), edges.max()])
