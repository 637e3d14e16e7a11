"""The data, and the states that the smoother infers from them."""

from typing import NamedTuple

import numpy as np

from gpssm.data import Data
from gpssm.gaussian.distributions import Gaussian
from gpssm.plots.excerpts import (
    MOST_CHANNELS,
    MOST_INPUTS,
    by_run,
    finer,
    part_of,
    run_title,
    shown_runs,
)
from gpssm.plots.fitted import Fitted, predictor_of
from gpssm.plots.marks import band_of, draw_band, draw_dots, draw_line, scale_to_decades
from gpssm.plots.sheet import Sheet, name_axes
from gpssm.plots.timeline import own_timeline
from gpssm.prediction.signals import signals
from gpssm.prediction.states import States


class Channel(NamedTuple):
    name: str
    band: np.ndarray  # (mean, lower and upper; rows)
    output: int | None  # the one that reads it
    positive: bool


def plot_states(sheet: Sheet, fit: Fitted, data: Data) -> None:
    """A stack per run: outputs with their readings, then hidden states, then inputs."""
    record, inputs = fit.record, fit.record.columns.inputs[:MOST_INPUTS]
    panels = max(len(record.state_names), len(record.columns.outputs)) + len(inputs)
    shown = shown_runs(predictor_of(record).checked(data), panels)
    states = fit.smooth(finer(shown, record.units.dosing) if record.units.continuous else shown)
    outputs, hidden = _channels(fit, states)
    # Many outputs must not crowd out the hidden states, which no other plot shows.
    room = MOST_CHANNELS - min(len(hidden), MOST_CHANNELS // 2)
    channels, runs = (outputs[:room] + hidden)[:MOST_CHANNELS], states.data.runs
    bands = by_run(states.data, np.stack([channel.band for channel in channels]), axis=2)

    stacks = sheet.stacks(len(runs), [1.5] * (len(channels) + len(inputs)), timed=True)
    for stack, run, run_bands in zip(stacks, runs, bands, strict=True):
        line = own_timeline(run, shown.columns)
        for axes, channel, band in zip(stack, channels, run_bands, strict=False):
            draw_band(axes, line.future, band, "smoothed")
            readings = np.zeros(0) if channel.output is None else run.outputs[:, channel.output]
            draw_dots(axes, line.future, readings, "readings")
            if channel.positive:
                scale_to_decades(axes, band, readings)
            name_axes(axes, y=channel.name)
        for axes, name, values in zip(stack[len(channels) :], inputs, run.inputs.T, strict=False):
            draw_line(axes, line.future, values, color="C2", drawstyle="steps-post")
            name_axes(axes, y=f"{name} (input)")
        name_axes(stack[0], title=run_title(shown, run))
        line.mark(stack[-1])
    sheet.finish(
        part_of(len(runs), len(data.runs), "runs"),
        part_of(len(channels), len(outputs + hidden), "outputs and states"),
        part_of(len(inputs), len(record.columns.inputs), "inputs"),
    )


def _channels(fit: Fitted, states: States) -> tuple[list[Channel], list[Channel]]:
    """Each noise-free output, and each state that is not one of them."""
    units, count, matrix = fit.record.units, len(states.names), fit.observation_matrix
    scale, model = units.states(count), fit.record.members[0].model
    known = units.matrix(count)
    given = known is not None and np.array_equal(known, matrix) and not model.sensor.projected
    given = given and not (np.any(model.sensor.feedthrough) or model.sensor.has_function)
    if given:
        mean, cov = states.mean @ matrix.T, matrix @ states.cov @ matrix.T
    else:
        scaled = Gaussian(scale.scaled(states.mean), states.cov / np.outer(scale.size, scale.size))
        arriving = np.concatenate([units.steps(run).arriving for run in states.data.runs])
        mean, cov = units.outputs.restored_gaussian(signals(model, scaled, arriving))
    deviation = np.sqrt(np.maximum(np.einsum("roo->ro", cov), 0.0))
    outputs = band_of(mean, deviation, units.noise_free.positive)
    bands = band_of(states.mean, states.std, scale.positive)
    is_output = [given and (matrix == row).all(1).any() for row in np.eye(count)]
    return [
        Channel(name, outputs[:, :, output], output, units.noise_free.positive[output])
        for output, name in enumerate(fit.record.columns.outputs)
    ], [
        Channel(f"{name} (hidden)", bands[:, :, state], None, scale.positive[state])
        for state, name in enumerate(states.names)
        if not is_output[state]
    ]
