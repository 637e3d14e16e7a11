"""`gpssm forecast`."""

from pathlib import Path
from typing import Any

import click

import gpssm
from gpssm.cli.command import Command
from gpssm.cli.destinations import check_destinations
from gpssm.cli.flags import FILE, SHARE, reader_flags, seed_flag, table_flag
from gpssm.cli.pictures import forecast_figure, picture_format, write_picture
from gpssm.cli.tables import write_table
lazy from gpssm.data import read_like


@click.command(cls=Command)
@click.argument("model", type=FILE)
@click.option("--history", type=FILE, required=True, help="The readings and inputs so far.")
@click.option("--future", type=FILE, help="The coming times and inputs.")
@click.option("--steps", type=int, help="How many rows ahead, for a model without inputs.")
@table_flag
@click.option("--plot", type=FILE, help="Also draw it, as .png, .svg or .pdf.")
@click.option("--level", type=SHARE, default=0.95, show_default=True, help="The band's coverage.")
@click.option("--paths", type=int, default=200, show_default=True, help="How many to simulate.")
@seed_flag
@reader_flags
def forecast(
    model: Path,
    history: Path,
    future: Path | None,
    out: Path | None,
    plot: Path | None,
    level: float,
    reader: dict[str, Any],
    **options: Any,
) -> None:
    """Forecast the readings that follow a history, as CSV."""
    if (future is None) == (options["steps"] is None):
        raise gpssm.DataError("Say what to forecast with exactly one of --future and --steps.")
    if plot:
        picture_format(plot)
    check_destinations([out, plot], [model, history, future])
    fit = gpssm.load(model)
    columns = fit.record.columns
    result = fit.forecast(
        read_like(history, columns, **reader),
        read_like(future, columns, outputs_optional=True, **reader) if future else None,
        **options,
    )
    if plot:  # first, since a closed pipe ends the command
        write_picture(forecast_figure(result, level), plot)
    write_table(result.to_frame(level), out)
