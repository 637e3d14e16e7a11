"""`gpssm fit`."""

import json
from pathlib import Path
from typing import Any, NoReturn

import click

import gpssm
from gpssm.cli.command import INTERRUPTED, Command
from gpssm.cli.destinations import check_destinations, check_page_name, write_file
from gpssm.cli.flags import (
    FILE,
    SHARE,
    Listed,
    by_name,
    count_or_auto,
    delays,
    json_flag,
    reader_flags,
    seed_flag,
)
from gpssm.cli.scores import scores_document
from gpssm.cli.signals import interruptible_once, uninterrupted
lazy from gpssm.report.page import report_page

NAMES = Listed(click.STRING, "name")
VARIANCES = Listed(click.FLOAT, "variance")
COUNT: dict[str, Any] = {"type": count_or_auto, "default": "auto", "metavar": "N|auto"}


@click.command(cls=Command)
@click.argument("file", type=FILE)
@click.option("--outputs", type=NAMES, required=True, help="The measured columns.")
@click.option("--inputs", type=NAMES, help="The columns that drive the system.")
@click.option("--time", metavar="NAME", help="The column of times.")
@click.option("--sequence", type=NAMES, help="The columns that tell runs apart.")
@click.option("-o", "--out", type=FILE, required=True, help="Where to save the model.")
@click.option("--holdout", type=SHARE, metavar="SHARE", help="Keep each run's end for scoring.")
@click.option("--report", type=FILE, metavar="FILE.html", help="Also write plots and checks.")
@json_flag
@click.option("--states", **COUNT, help="How many states.")
@click.option("--inducing", **COUNT, help="How many inducing points.")
@click.option("--starts", **COUNT, help="How many starting points for each number of states.")
@click.option("--method", default="auto", help="auto, or a method such as slf, adf or particle.")
@click.option("--observation-noise", type=VARIANCES, help="Fix it: one, or one per output.")
@click.option("--process-noise", type=VARIANCES, help="Fix it: one, or one per state.")
@click.option("--continuous/--discrete", default=None, help="Continuous time, or a step a row.")
@click.option(
    "--positive", type=NAMES, default=None, help="The outputs that cannot fall below zero."
)
@click.option(
    "--delay", type=delays, default="auto", metavar="N|NAME=N,...", help="Dead time, in rows."
)
@click.option("--feedthrough/--no-feedthrough", default=None, help="Whether inputs act at once.")
@click.option("--feedback/--no-feedback", default=None, help="Whether a controller set the inputs.")
@click.option(
    "--noise", type=by_name, metavar="KIND|NAME=KIND,...", help="Such as student or poisson."
)
@click.option("--impulses", type=by_name, metavar="INPUT=STATE,...", help="Inputs that are doses.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Then finish the best so far.")
@seed_flag
@reader_flags
def fit(
    file: Path,
    outputs: list[str],
    inputs: list[str] | None,
    time: str | None,
    sequence: list[str] | None,
    out: Path,
    holdout: float | None,
    report: Path | None,
    as_json: bool,
    reader: dict[str, Any],
    **options: Any,
) -> None:
    """Learn a model from FILE and save it.

    FILE is CSV, TSV, text, xlsx, Parquet, .mat or .npz. Give columns by name, or by position from
    0. The saved model never sees the rows of --holdout.
    """
    checkpoint = Path(f"{out}.checkpoint")
    check_destinations([out, report, checkpoint], [file])
    check_page_name(report)
    data = gpssm.read(file, outputs, inputs, time, sequence, **reader)
    train, test = (data, None) if holdout is None else _split(data, holdout)
    options = {name: value for name, value in options.items() if value is not None}
    with interruptible_once():
        model = gpssm.fit(train, checkpoint=checkpoint, **options)
    if model.record.account.interrupted:
        _end_interrupted(model, out)
    with uninterrupted():
        model.save(out)
        checkpoint.unlink(missing_ok=True)
    click.echo(f"Saved the model as {out}.", err=True)
    (_print_document if as_json else _print_summary)(model, train, test)
    if report is not None:
        _write_report(report, model, train, test)


def _end_interrupted(model: gpssm.Fit, out: Path) -> NoReturn:
    """An unconverged model must not replace a finished one."""
    path = out.with_stem(f"{out.stem}-interrupted") if out.exists() else out
    with uninterrupted():
        model.save(path)
    click.echo(f"Saved the best model so far as {path}.", err=True)
    raise click.exceptions.Exit(INTERRUPTED)


def _print_summary(model: gpssm.Fit, train: gpssm.Data, test: gpssm.Data | None) -> None:
    click.echo(model.summary())
    if test is not None:
        scores = model.evaluate(test, history=train)
        click.echo(f"\nScores on {len(test)} held-out rows:\n{scores}")


def _print_document(model: gpssm.Fit, train: gpssm.Data, test: gpssm.Data | None) -> None:
    account = model.record.account
    document: dict[str, Any] = {
        "method": model.method,
        "states": model.states,
        "rows": len(train),
        "held_out_rows": 0 if test is None else len(test),
        "seconds": round(account.seconds, 2),
    }
    if test is not None:
        document |= scores_document(model.evaluate(test, history=train))
    document["warnings"] = [*account.warnings, *document.get("warnings", [])]
    click.echo(json.dumps(document, indent=2))


def _write_report(path: Path, model: gpssm.Fit, train: gpssm.Data, test: gpssm.Data | None) -> None:
    try:
        page = report_page(model, train, test)
    except (gpssm.DataError, gpssm.FitError) as error:
        raise type(error)(f"The model is saved, but there is no report. {error}") from None
    write_file(path, page)
    click.echo(f"Wrote the report as {path}.", err=True)


def _split(data: gpssm.Data, holdout: float) -> tuple[gpssm.Data, gpssm.Data]:
    try:
        return data.split(1 - holdout)
    except gpssm.DataError:  # its advice is about the share that is kept, so it reads backwards
        raise gpssm.DataError(f"--holdout {holdout:g} holds no rows out. Use more.") from None
