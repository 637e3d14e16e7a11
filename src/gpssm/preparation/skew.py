"""Whether readings are better modelled by their logarithms."""

from dataclasses import replace

import numpy as np

from gpssm.data import Data
from gpssm.expansion.regression import filled, lagged, usable, validated_ridge
from gpssm.model.scale import Scale
from gpssm.model.units import Units
from gpssm.prediction.posterior import series_of
from gpssm.preparation.options import Options

CLEAR = 0.15  # nats a reading
FLOORS = (1.0, 0.3, 0.1)  # of the mean reading: the level below which the scale is linear
FEWEST_ROWS, MOST_ROWS = 30, 16_384
MOST_OUTPUTS = 4  # each needs a state of its own


def _log_likelihoods(units: Units, data: Data) -> np.ndarray:
    """Of each output's average reading under an autoregression, in the user's units."""
    series = series_of([units.steps(run) for run in data.runs]).part(0, MOST_ROWS)
    lags = int(np.clip(series.rows // (15 * series.readings.shape[1]), 1, 8))
    keep, readings = usable(series, lags), filled(series)
    past = np.pad(
        lagged(readings, series.age, range(1, lags + 1)), ((0, 0), (0, 1)), constant_values=1
    )
    errors = (readings - past @ validated_ridge(past[keep], readings[keep]))[keep]
    stretch = units.outputs.slope(units.outputs.restored(readings[keep]))
    return -0.5 * np.log((errors**2).mean(0) + 1e-8) - np.log(stretch).mean(0)


def with_sensor_scale(units: Units, data: Data, options: Options) -> Units:
    """Without inputs, readings whose noise grows with their level go on a soft log scale."""
    lowest = np.nanmin(data.y, axis=0)
    if (
        data.columns.inputs
        or options.states
        or not options.searchable(units)
        or len(data) < FEWEST_ROWS
        or len(lowest) > MOST_OUTPUTS
        or not (eligible := (lowest >= 0) & (np.nanmax(data.y, axis=0) > lowest)).any()
    ):
        return units

    def logged(chosen: np.ndarray, floors: np.ndarray) -> Units:
        scale = Scale.of(data.y, chosen, floors * chosen)
        states = scale._replace(floor=scale.floor * (scale.floor > lowest / 100))
        return replace(units, outputs=scale, leading_states=states)

    floors = np.outer(FLOORS, np.nanmean(data.y, axis=0))
    # The last lies far below the training data, for growth over decades. Its state is positive.
    floors = np.vstack([floors, np.where(lowest > 0, 1e-3 * lowest, floors[-1])])
    gains = np.array([_log_likelihoods(logged(eligible, one), data) for one in floors])
    chosen = eligible & (gains.max(0) > _log_likelihoods(units, data) + CLEAR)
    return logged(chosen, np.choose(gains.argmax(0), floors)) if chosen.any() else units
