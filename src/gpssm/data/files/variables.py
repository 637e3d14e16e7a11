"""The variables of a MATLAB or NumPy file as the columns of a table."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpssm.data.columns import default_names
from gpssm.data.table import Table, as_column
from gpssm.errors import DataError


def load_mat(path: Path) -> Table:
    """Vectors, matrices and the fields of structs, from a file of version 7 or earlier."""
    from scipy.io import loadmat  # slow to import, and most users never need it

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
        elif isinstance(value, np.ndarray) and value.dtype.names:
            yield from _arrays({k: value[k] for k in value.dtype.names}, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.ndim in (1, 2):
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
        # A vector beside it shows when a matrix has time along its rows.
        channels = array if array.shape[1] in lengths and len(array) not in lengths else array.T
        matrices[name] = default_names(name, len(channels))
        columns += zip(matrices[name], channels, strict=True)
    cells = [as_column(name, values) for name, values in columns]
    return Table([name for name, _ in columns], cells, matrices=matrices)
