"""`gpssm evaluate`."""

import json
from pathlib import Path
from typing import Any

import click

import gpssm
from gpssm.cli.command import Command
from gpssm.cli.flags import FILE, Listed, json_flag, reader_flags
from gpssm.cli.scores import scores_document
lazy from gpssm.data import read_like


@click.command(cls=Command)
@click.argument("model", type=FILE)
@click.argument("file", type=FILE)
@click.option("--history", type=FILE, help="The rows before FILE; without it, FILE's first rows.")
@click.option(
    "--horizons",
    type=Listed(click.IntRange(min=1), "steps"),
    default="1,5,20",
    show_default=True,
    help="How far ahead to score, besides free simulation.",
)
@json_flag
@reader_flags
def evaluate(
    model: Path,
    file: Path,
    history: Path | None,
    horizons: list[int],
    as_json: bool,
    reader: dict[str, Any],
) -> None:
    """Score forecasts of FILE, beside a linear model's."""
    fit = gpssm.load(model)
    data = read_like(file, fit.record.columns, **reader)
    past = read_like(history, fit.record.columns, **reader) if history else None
    scores = fit.evaluate(data, past, horizons)
    click.echo(json.dumps(scores_document(scores), indent=2) if as_json else str(scores))
