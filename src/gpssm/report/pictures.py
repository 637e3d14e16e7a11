"""Plots as images that a page carries inside itself."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

from matplotlib import style
from matplotlib.figure import Figure

from gpssm.errors import DataError, FitError, GPSSMWarning
from gpssm.plots.sheet import WIDE_WIDTH, Tiles, add_legend

# Text stays text, so the browser's fonts draw the scripts that matplotlib's lack.
SVG = {"svg.fonttype": "none", "svg.hashsalt": "gpssm"}


class Picture(NamedTuple):
    narrow: str  # a data URL
    wide: str | None


class Gallery(NamedTuple):
    pictures: list[Picture]
    note: str


def gallery(plot: Callable[..., None], *arguments: Any) -> Gallery:
    """A plot that cannot be drawn leaves its reason, and does not cost the rest of the page."""
    tiles = Tiles()
    with style.context(["default", SVG]), warnings.catch_warnings():
        warnings.simplefilter("ignore", GPSSMWarning)  # they lead the page already
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        try:
            plot(tiles, *arguments)
        except (DataError, FitError) as error:
            return Gallery([], f"This could not be drawn. {error}")
        return Gallery([_picture(figure, tiles.spans_page) for figure in tiles.figures], tiles.note)


def _picture(figure: Figure, spans_page: bool) -> Picture:
    narrow = _data_url(figure)
    if not spans_page:
        return Picture(narrow, None)
    figure.set_figwidth(WIDE_WIDTH)
    add_legend(figure)
    return Picture(narrow, _data_url(figure))


def _data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
