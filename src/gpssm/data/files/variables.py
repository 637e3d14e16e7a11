"""The variables of a MATLAB or NumPy file as the columns of a table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.io import loadmat  # slow to import, and most users never need it

from gpssm.data.columns import default_names
from gpssm.data.table import Table, as_column
from gpssm.errors import DataError


def load_mat(path: Path) -> Table:
    """Vectors, matrices and the fields of structs, from a file of version 7 or earlier."""
    try:
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise DataError("This is a MATLAB 7.3 file. Save it with save(..., '-v7').") from None
    return _as_table({k: value for k, value in variables.items() if not k.startswith("__")})


def load_npz(path: Path) -> Table:
    """The arrays of an archive. Pickled ones are refused, since loading them would run code."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return _as_table(dict(archive))


def _arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{prefix}{name}.")
        elif isinstance(value, list):  # of structs, as the signals of a Simulink scope are
            for number, item in enumerate(value, start=1):
                label = item.get("label") if isinstance(item, Mapping) else None
                if isinstance(label, str) and "values" in item:
                    yield from _arrays({label: item["values"]}, f"{prefix}{name}.")
                else:
                    yield from _arrays({f"{name}{number}": item}, prefix)
        elif isinstance(value, np.ndarray) and value.dtype.names:
            yield from _arrays({k: value[k] for k in value.dtype.names}, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.ndim in (1, 2) and value.size:
            yield prefix + name, value


def _as_table(variables: Mapping[str, Any]) -> Table:
    arrays = dict(_arrays(variables))
    if not arrays:
        raise DataError(
            "The file holds no vector or matrix. Save each channel as a vector, or several as a "
            "matrix with one row for each time."
        )
    lengths = {array.size for array in arrays.values() if array.size == max(array.shape)}
    columns, matrices = [], {}
    for name, array in arrays.items():
        if array.size == max(array.shape):
            columns.append((name, array.ravel()))
            continue
        channels = array if _time_runs_across(len(array), array.shape[1], lengths) else array.T
        matrices[name] = default_names(name, len(channels))
        columns += zip(matrices[name], channels, strict=True)
    cells = [as_column(name, values) for name, values in columns]
    # A field goes by its own name too, where no other has that.
    fields = [name.rpartition(".")[2] for name in arrays]
    for name, short in zip(arrays, fields, strict=True):
        if short != name and fields.count(short) == 1:
            matrices[short] = matrices.get(name, (name,))
    return Table([name for name, _ in columns], cells, matrices=matrices)


def _time_runs_across(rows: int, columns: int, lengths: set[int]) -> bool:
    """A vector beside the matrix shows it. Failing that, records are longer than they are wide."""
    if lengths & {rows, columns}:
        return rows not in lengths
    return rows < 10 <= columns or columns > 10 * rows
