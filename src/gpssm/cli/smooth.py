"""`gpssm smooth`."""

from pathlib import Path
from typing import Any

import click

import gpssm
from gpssm.cli.command import Command
from gpssm.cli.destinations import check_destinations
from gpssm.cli.flags import FILE, reader_flags, table_flag
from gpssm.cli.tables import write_table
lazy from gpssm.data import read_like


@click.command(cls=Command)
@click.argument("model", type=FILE)
@click.argument("file", type=FILE)
@table_flag
@reader_flags
def smooth(model: Path, file: Path, out: Path | None, reader: dict[str, Any]) -> None:
    """Estimate the state in each row of FILE, as CSV."""
    check_destinations([out], [model, file])
    fit = gpssm.load(model)
    write_table(fit.smooth(read_like(file, fit.record.columns, **reader)).to_frame(), out)
