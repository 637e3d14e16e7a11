"""`read`: a file to `Data`."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gpssm.data.assembly import Reading
from gpssm.data.columns import Columns
from gpssm.data.dataset import Data
from gpssm.data.files.layout import Roles, lay_out
from gpssm.data.files.text import load_text
from gpssm.data.files.variables import load_mat, load_npz
from gpssm.data.files.workbook import choose_sheet, load_sheets
from gpssm.data.names import Key, Keys, as_keys, matches
from gpssm.data.table import Table, as_table, missing_codes
from gpssm.errors import DataError

_WORKBOOKS = (".xlsx", ".xlsm")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".json", ".h5", ".hdf5", ".pkl", ".npy", ".zip", ".gz")
_TYPED_LOADERS: dict[str, Callable[[Path], Table]] = {
    ".mat": load_mat,
    ".npz": load_npz,
    ".parquet": lambda path: as_table(pd.read_parquet(path)),
    ".pq": lambda path: as_table(pd.read_parquet(path)),
}


def read(
    path: str | os.PathLike[str],
    outputs: Keys = None,
    inputs: Keys = None,
    time: Key | None = None,
    sequence: Keys = None,
    hold_inputs: bool = False,
    *,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Any = None,
    limits: Any = None,
    replicates: bool = False,
    variable: Key | None = None,
    value: Key | None = None,
    separator: str | None = None,
    header: int | None = None,
    encoding: str = "utf-8",
    sheet: Key | None = None,
) -> Data:
    """Read a CSV, TSV, whitespace text, xlsx, Parquet, .mat or .npz file.

    The options up to `value` are those of `Data`. The others are seldom needed.

    Args:
        separator: the character between cells of text; " " is any run of white space.
        header: the line that holds the column names, from 1; 0 if there is none.
        encoding: of a text file.
        sheet: the name of a workbook's sheet, or its position from 0.
    """
    roles = Roles(as_keys(outputs), as_keys(inputs), time, sequence)
    how = Reading(limits, replicates, variable, value)
    with _naming(path):
        layout = separator, header, encoding, sheet
        table = _load(Path(path), _in_file(roles, how), decimal, missing, *layout)
        cells = {"decimal": decimal, "dayfirst": dayfirst, "missing": missing, **how._asdict()}
        return Data(table, *roles, hold_inputs, **cells)


def _in_file(roles: Roles, how: Reading) -> Roles:
    """A long table's outputs and inputs are no columns of its file."""
    return roles if how.value is None else roles._replace(outputs=how.value, inputs=None)


def read_like(
    path: str | os.PathLike[str],
    columns: Columns,
    outputs_optional: bool = False,
    hold_inputs: bool = False,
    *,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    missing: Any = None,
    other_sequences: tuple[str, ...] = (),
    **layout: Any,
) -> Data:
    """Read a file by a fitted model's column names, with the options of `read`.

    A file without the sequence column, or one of `other_sequences`, is one run. With
    `outputs_optional`, as for a future, outputs that the file lacks are missing readings.
    """
    roles = Roles(
        columns.outputs, columns.inputs, columns.time, columns.sequences or columns.sequence
    )
    how = Reading(**{name: layout.pop(name) for name in Reading._fields if name in layout})
    with _naming(path):
        table = _load(Path(path), _in_file(roles, how), decimal, missing, **layout)
        if outputs_optional and how.value is None:
            table = _with_blank_outputs(table, columns)
        names = filter(None, (columns.sequence, *other_sequences))
        several = [name for name in columns.sequences if matches(name, table.names)]
        one = next((name for name in names if matches(name, table.names)), None)
        cells = {"decimal": decimal, "dayfirst": dayfirst, "missing": missing, **how._asdict()}
        data = Data(table, *roles._replace(sequence=several or one), hold_inputs, **cells)
    # The columns were picked in the model's order, perhaps under another spelling.
    return Data.from_runs(
        data.runs, replace(data.columns, outputs=columns.outputs, inputs=columns.inputs)
    )


def _with_blank_outputs(table: Table, columns: Columns) -> Table:
    absent = [name for name in columns.outputs if not matches(name, table.names)]
    known = as_keys(columns.time) + as_keys(columns.inputs) + as_keys(columns.outputs)
    lengths = [len(table.cells[k]) for name in known for k in matches(str(name), table.names)]
    if not lengths:
        return table  # so that the error names a column that is needed, not one added here
    blank = pd.Series(np.full(max(lengths), np.nan))
    return replace(
        table, names=[*table.names, *absent], cells=[*table.cells, *[blank] * len(absent)]
    )


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Say which file is at fault, since a command may read several."""
    try:
        yield
    except OSError as error:
        raise DataError(f"{path}: {error.strerror or error}. Check the path.") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _load(
    path: Path,
    roles: Roles,
    decimal: str | None,
    missing: Any,
    separator: str | None = None,
    header: int | None = None,
    encoding: str = "utf-8",
    sheet: Key | None = None,
) -> Table:
    path = path.expanduser()
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise DataError(f"{suffix} files are not read. Save as CSV, xlsx, Parquet, .mat or .npz.")
    if suffix in _TYPED_LOADERS:
        return _load_binary(_TYPED_LOADERS[suffix], path)
    lay = partial(lay_out, roles=roles, header_line=header, codes=missing_codes(missing))
    if suffix in _WORKBOOKS:
        return lay(choose_sheet(_load_binary(load_sheets, path), sheet, roles.names), None)
    return load_text(path, encoding, separator, decimal, lay, header or 0)


def _load_binary[Loaded](loader: Callable[[Path], Loaded], path: Path) -> Loaded:
    path.stat()  # an absent file is not a damaged one
    try:
        return loader(path)
    except DataError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(
            f"This cannot be read as a {path.suffix} file of plain values ({error}). "
            "Save it again, or as CSV."
        ) from None
