"""The demo's plant: a pump fills a hidden tank, which drains into one with a noisy gauge."""

import numpy as np

from gpssm.data import Data

ROWS = 500
SUBSTEPS = 10
OUTFLOW = 0.3  # per minute, at a depth of one
GAUGE_NOISE = 0.02


def simulate_tanks() -> Data:
    """Each tank drains as the square root of its depth, and the pump weakens at low power."""
    rng = np.random.default_rng(0)
    settings = np.linspace(0.2, 1.0, 8)
    settings = np.concatenate([rng.permutation(settings) for _ in range(ROWS // 40)])
    pump = np.repeat(settings, rng.integers(6, 20, len(settings)))[:ROWS].round(2)
    depths, level = np.full(2, 0.3), np.empty(ROWS)
    for row, power in enumerate(pump):
        level[row] = depths[1]
        for _ in range(SUBSTEPS):
            drained = np.sqrt(depths)
            filled = np.array([1.3 * power**1.5, drained[0]])
            depths = np.maximum(depths + OUTFLOW * (filled - drained) / SUBSTEPS, 0.0)
    readings = (level + GAUGE_NOISE * rng.standard_normal(ROWS)).round(4)
    table = {"minute": np.arange(ROWS), "pump": pump, "level": readings}
    return Data(table, outputs="level", inputs="pump", time="minute")
