"""The ways a `Fit` shows itself. Templates and matplotlib are loaded only when they are used."""

import os

from gpssm.archive import write_atomically
from gpssm.data import Data
from gpssm.plots.fitted import Fitted
from gpssm.plots.methods import PlotMethods
from gpssm.preparation.screening import as_data
lazy from gpssm.report.page import report_page
lazy from gpssm.report.rendering import render


class Presentable(PlotMethods):
    def report(
        self: Fitted, path: str | os.PathLike[str], data: Data, test: Data | None = None
    ) -> None:
        """Write one self-contained HTML page of plots and scores, led by what to distrust.

        Args:
            path: the file, which is replaced in one step.
            data: the rows that the model was trained on.
            test: rows that it never saw: later ones of the same runs, or other runs. Without
                them the scores are on training rows, and the page says so.
        """
        test = None if test is None else as_data(test, "test")
        write_atomically(path, report_page(self, as_data(data), test))

    def _repr_html_(self: Fitted) -> str:
        return render("notebook.html", self)
