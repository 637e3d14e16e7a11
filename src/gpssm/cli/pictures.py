"""Figures as files. None goes through pyplot, so no window or display is ever needed."""

import io
from pathlib import Path

lazy from matplotlib.figure import Figure

from gpssm.cli.destinations import write_file
from gpssm.errors import DataError
lazy from gpssm import Forecast
lazy from gpssm.plots.forecast import plot_forecast

FORMATS = ("png", "svg", "pdf")


def picture_format(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in FORMATS:
        raise DataError(f"{path}: a picture's name must end in one of .{', .'.join(FORMATS)}.")
    return suffix


def forecast_figure(forecast: Forecast, level: float) -> Figure:

    return plot_forecast(forecast, level, Figure())


def write_picture(figure: Figure, path: Path) -> None:
    content = io.BytesIO()
    figure.savefig(content, format=picture_format(path), dpi=150)
    write_file(path, content.getvalue())
