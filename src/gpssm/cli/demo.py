"""`gpssm demo`."""

import shlex
from dataclasses import replace
from pathlib import Path

import click
lazy from matplotlib.figure import Figure

import gpssm
from gpssm.cli.command import Command
from gpssm.cli.destinations import check_destinations
from gpssm.cli.flags import HomePath
from gpssm.cli.pictures import forecast_figure, write_picture
from gpssm.cli.signals import uninterrupted
from gpssm.cli.tables import write_table
lazy from gpssm.cli.tanks import simulate_tanks
lazy from gpssm.plots.sheet import add_legend

FILES = ("tanks.png", "tanks.gpssm", "tanks-history.csv", "tanks-future.csv")
TRAINING_SHARE = 0.6


@click.command(cls=Command)
@click.option(
    "--out",
    type=HomePath(file_okay=False, path_type=Path),
    default="gpssm-demo",
    show_default=True,
    help="The folder for the picture, the data and the model.",
)
def demo(out: Path) -> None:
    """Learn a simulated pair of water tanks, and draw a forecast."""
    out.mkdir(parents=True, exist_ok=True)
    picture, model, history, future = paths = [out / name for name in FILES]
    check_destinations(paths, [])
    train, test = simulate_tanks().split(TRAINING_SHARE)
    write_table(train.to_frame(), history)
    write_table(test.to_frame(), future)

    click.echo(
        "A pump fills a hidden tank, which drains into one with a noisy gauge.\n"
        f"Learning their dynamics from {len(train)} readings...",
        err=True,
    )
    fit = gpssm.fit(train)
    with uninterrupted():
        fit.save(model)
    write_picture(_comparison(fit, train, test), picture)

    click.echo(fit.summary())
    click.echo(f"\nScores on {len(test)} held-out rows:\n{fit.evaluate(test, history=train)}")
    click.echo(f"\nThe picture is {picture}. Next, try:")
    for words in (
        ["forecast", model, "--history", history, "--future", future],
        ["smooth", model, history],
        ["evaluate", model, future, "--history", history],
    ):
        click.echo(f"  gpssm {shlex.join(map(str, words))}")


def _comparison(fit: gpssm.Fit, train: gpssm.Data, test: gpssm.Data) -> Figure:
    linear = gpssm.Fit(replace(fit.record, members=[fit.record.baseline])).forecast(train, test)
    figure = forecast_figure(fit.forecast(train, test), 0.95)
    figure.set_size_inches(11, 5)
    axes = figure.axes[0]
    minutes = test.index_frame()[test.columns.time]
    axes.plot(minutes, linear.mean[:, 0], "--", color="C1", linewidth=1.2, label="linear model")
    axes.set_title(f"Two tanks: {len(test)} minutes forecast from the pump's settings alone")
    add_legend(figure)
    return figure
