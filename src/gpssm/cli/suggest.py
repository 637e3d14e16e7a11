"""`gpssm suggest`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import gpssm
from gpssm.cli.command import Command
from gpssm.cli.destinations import check_destinations
from gpssm.cli.flags import FILE, reader_flags, table_flag
from gpssm.cli.tables import write_table
lazy from gpssm.data import read_like

USUAL_NAMES = ("candidate", "sequence")
BATCH = 20


@click.command(cls=Command)
@click.argument("model", type=FILE)
@click.argument("candidates", type=FILE)
@click.option("--sequence", metavar="NAME", help="The column that tells candidates apart.")
@click.option("--count", type=int, default=BATCH, show_default=True, help="How many to choose.")
@table_flag
@reader_flags
def suggest(
    model: Path,
    candidates: Path,
    sequence: str | None,
    count: int,
    out: Path | None,
    reader: dict[str, Any],
) -> None:
    """Choose the experiments that would teach most about the dynamics, as CSV.

    Each run of CANDIDATES holds times and inputs, and perhaps the outputs that it starts from.
    Each row of the result complements those above it.
    """
    check_destinations([out], [model, candidates])
    fit = gpssm.load(model)
    columns = replace(fit.record.columns, sequence=sequence or fit.record.columns.sequence)
    others = () if sequence else USUAL_NAMES
    data = read_like(candidates, columns, outputs_optional=True, other_sequences=others, **reader)
    if sequence and data.columns.sequence is None:
        raise gpssm.DataError(f"{candidates}: has no column {sequence!r}. Check --sequence.")
    write_table(fit.suggest(data, count), out)
