"""What `fit` checks in its data before it trains."""

from dataclasses import replace

import numpy as np

from gpssm.data import Data, Run
from gpssm.errors import DataError

WILD = 10.0  # times the range of all the other readings
FEWEST_READINGS = 3
MOST_ROWS = 200_000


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
    acting = np.concatenate([run.inputs[:-1] for run in data.runs])
    return [
        f"{role} {name!r} never changes, so {consequence}."
        for role, names, table, consequence in (
            ("Input", data.columns.inputs, acting, "its effect is unknown"),
            ("Output", data.columns.outputs, data.y, "nothing is learnt about its dynamics"),
        )
        for name, column in zip(names, table.T, strict=True)
        if np.nanmin(column) == np.nanmax(column)
    ]


def without_wild_readings(data: Data) -> tuple[Data, list[str]]:
    """Blank any reading that lies absurdly far from all others, as a logger's 9999 does."""
    outputs, notes = data.y, []
    rows = np.concatenate([run.rows for run in data.runs])
    for name, column in zip(data.columns.outputs, outputs.T, strict=True):
        read = np.sort(column[~np.isnan(column)])
        if len(read) < 10:
            continue
        spare = 1 + len(read) // 50
        low, high = read[spare], read[-1 - spare]
        beyond = np.nan_to_num(np.maximum(low - column, column - high)) / ((high - low) or np.inf)
        # A real spike rises or decays through the values in between; a glitch stands alone.
        wild = beyond > WILD
        if wild.any() and not ((beyond > 1) & ~wild).any() and len(set(column[wild])) <= 2:
            listed = ", ".join(map(str, rows[wild][:5])) + (", ..." if wild.sum() > 5 else "")
            notes.append(
                f"Output {name!r} reads {column[wild][0]:g} in row {listed} (counted from 0), far "
                "from every other reading. It is treated as missing."
            )
            column[wild] = np.nan
    if not notes:
        return data, notes
    parts = np.split(outputs, np.cumsum([len(run) for run in data.runs])[:-1])
    runs = [replace(run, outputs=part) for run, part in zip(data.runs, parts, strict=True)]
    return Data.from_runs(runs, data.columns), notes


def in_fixed_order(data: Data) -> Data:
    """Runs sorted by their content, so that their order in a file cannot change the fit."""

    def key(run: Run) -> tuple[int, list[float]]:
        return -len(run), np.nan_to_num(np.append(run.outputs, run.inputs), nan=-np.inf).tolist()

    return Data.from_runs(sorted(data.runs, key=key), data.columns) if data.runs[1:] else data
