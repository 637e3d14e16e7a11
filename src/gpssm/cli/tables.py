"""Tables as CSV that is safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from gpssm.cli.destinations import write_file

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _as_text(cell: Any) -> Any:
    runs_as_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if runs_as_formula else cell


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    """UTF-8 at full precision, to standard output if there is no path."""
    table = table.rename(columns=_as_text)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            table.isetitem(position, table.iloc[:, position].map(_as_text))
    content = table.to_csv(index=False, lineterminator="\n").encode()
    if path is None:
        click.echo(content, nl=False)
    else:
        write_file(path, content)
