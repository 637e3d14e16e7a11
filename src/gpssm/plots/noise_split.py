"""The parts of the process noise, state by state."""

import numpy as np

from gpssm.plots.fitted import Fitted
from gpssm.plots.sheet import AS_TEXT, Sheet, add_legend, fitted_text, name_axes

COLORS = ("C0", "C9", "C1", "C3")  # cool for the system's own noise, warm for approximations

NOISE_PARTS = {
    "posterior": "the posterior's own noise",
    "correction": "corrections by the readings",
    "linearisation": "linearisation error",
    "gp_variance": "GP variance",
}


def plot_noise_split(sheet: Sheet, fit: Fitted) -> None:
    record, split = fit.record, fit.noise_split
    parts = np.array([np.diag(split[name]) for name in NOISE_PARTS])
    shares, places = 100 * parts / parts.sum(0), np.arange(len(record.state_names))
    axes = sheet.panel(0.9 + 0.35 * len(places))
    for label, color, share, end in zip(
        NOISE_PARTS.values(), COLORS, shares, shares.cumsum(0), strict=True
    ):
        bars = axes.barh(places, share, 0.7, end - share, color=color, label=label)
        figures = [f"{part:.0f}%" if part >= 10 else "" for part in share]
        axes.bar_label(bars, figures, label_type="center", color="white", weight="bold")
    axes.set_yticks(places, [fitted_text(name, 14) for name in record.state_names], **AS_TEXT)
    axes.set(xlim=(0, 100), ylim=(len(places) - 0.4, -0.6))
    axes.grid(False)
    name_axes(axes, x="share of the process variance (%)")
    add_legend(sheet.figures[0], columns=2, fontsize="small")
