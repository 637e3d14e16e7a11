"""When each input acts, from the options or else from the data."""

from dataclasses import replace

import numpy as np

from gpssm.data import Data
from gpssm.errors import DataError
from gpssm.expansion.series import Series
from gpssm.expansion.thinning import stride_of
from gpssm.model.units import Units
from gpssm.prediction.posterior import series_of
from gpssm.preparation.options import Options
from gpssm.preparation.setting import chosen
from gpssm.preparation.task import on_grid
from gpssm.preparation.timing import Timing

FEWEST_ROWS = 30  # fewer give no clear evidence of anything
MOST_ROWS = 16_384


def _under_slow_feedback(series: Series) -> bool:
    """In an oversampled record, a controller's answer builds up over many rows."""
    stride = stride_of(series)
    rows = series.age % (2 * stride) == 0
    return stride > 1 and Timing(Series(*(part[rows] for part in series))).under_feedback()


def with_timing(units: Units, data: Data, options: Options) -> Units:
    """With each input's dead time and feedthrough, and whether there was feedback."""
    names, searchable = data.columns.inputs, options.searchable(units)
    given = (
        options.delay if isinstance(options.delay, dict) else dict.fromkeys(names, options.delay)
    )
    chosen("delay", list(given), names)
    if units.continuous and any(given.values()):
        raise DataError("delay counts rows, so it needs discrete time. Shift the input's times.")
    if options.feedthrough and not (searchable and names):
        raise DataError(
            "feedthrough=True needs inputs, and the default search: discrete time, and no named "
            "method, kernel, known physics or held value. Leave one or the other out."
        )
    feedback = data.columns.feedback if options.feedback is None else options.feedback
    firsts = np.ones(len(names), int)
    series = series_of([units.steps(run) for run in data.runs]).part(0, MOST_ROWS)
    if names and not units.continuous and np.isfinite(series.readings).any(1).sum() >= FEWEST_ROWS:
        series = series._replace(readings=on_grid(series.readings), inputs=on_grid(series.inputs))
        timing = Timing(series)
        if feedback is None:
            feedback = timing.under_feedback() or _under_slow_feedback(series)
        if options.known is None:  # physics says for itself when its inputs act
            firsts = timing.first_lags(int(bool(feedback) or options.feedthrough is False))
    found = dict(zip(names, np.maximum(firsts - 1, 0).tolist(), strict=True))
    delay = (found | {name: rows for name, rows in given.items() if rows is not None}).values()
    direct = [bool(options.feedthrough or (searchable and first == 0)) for first in firsts]
    return replace(units, delay=tuple(delay), direct=tuple(direct), feedback=bool(feedback))
