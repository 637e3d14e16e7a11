"""What `fit` checks in its data before it trains."""

import numpy as np

from gpssm.data import Data, Run
from gpssm.dynamics.units import acting_inputs
from gpssm.errors import DataError

FEWEST_READINGS = 3
MOST_ROWS = 10_000_000


def check_trainable(data: Data) -> None:
    if not data.columns.outputs:
        raise DataError("There is nothing to fit. Name the measured columns with outputs=.")
    if len(data) > MOST_ROWS:
        raise DataError(
            f"There are {len(data)} rows, and a fit takes at most {MOST_ROWS}. "
            f"Fit on a part, such as data[:{MOST_ROWS}], or on fewer runs."
        )
    for name, count in zip(data.columns.outputs, (~np.isnan(data.y)).sum(0), strict=True):
        if count < FEWEST_READINGS:
            raise DataError(
                f"Output {name!r} has {count} readings, and a fit needs at least "
                f"{FEWEST_READINGS}. Give more rows, or leave the column out."
            )
    if max(map(len, data.runs)) < 2:
        raise DataError(
            "Every run has one row, so no change of state is ever seen. "
            "Check that the sequence column names runs and not rows."
        )


def constant_columns(data: Data) -> list[str]:
    return [
        f"{role} {name!r} never changes, so {consequence}."
        for role, names, table, consequence in (
            ("Input", data.columns.inputs, acting_inputs(data), "its effect is unknown"),
            ("Output", data.columns.outputs, data.y, "nothing is learnt about its dynamics"),
        )
        for name, column in zip(names, table.T, strict=True)
        if np.nanmin(column) == np.nanmax(column)
    ]


def in_fixed_order(data: Data) -> Data:
    """Runs sorted by their content, so that their order in a file cannot change the fit."""

    def key(run: Run) -> tuple[int, list[float]]:
        return -len(run), np.nan_to_num(np.append(run.outputs, run.inputs), nan=-np.inf).tolist()

    return Data.from_runs(sorted(data.runs, key=key), data.columns) if data.runs[1:] else data
