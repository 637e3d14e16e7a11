"""What is left out of a picture of a long or a sparse record."""

import numpy as np
from matplotlib.figure import Figure

from gpssm import Data
from gpssm.plots.excerpts import finer, opening_rows
from gpssm.plots.marks import MOST_DOTS, draw_dots, draw_line
from gpssm.plots.timeline import own_timeline, timeline


def test_a_short_run_leaves_its_share_of_rows_to_the_others():
    data = Data.from_arrays([np.ones(rows) for rows in (1000, 20, 1000)])
    assert [len(run) for run in opening_rows(data, 620).runs] == [300, 20, 300]
    assert [run.label for run in opening_rows(data, 400).runs] == [0, 2]


def test_thinning_keeps_the_extremes():
    x, y = np.arange(50_000), np.random.default_rng(0).standard_normal(50_000)
    y[[12_345, 33_333]] = 9, -9
    axes = Figure().subplots()
    draw_line(axes, x, y)
    draw_dots(axes, x, y, "dots")
    for line in axes.lines:
        rows, values = line.get_data()
        assert len(rows) <= MOST_DOTS + 2
        assert {12_345, 33_333} <= set(rows)
        assert (values == y[rows]).all()


def test_rows_added_for_a_curve_are_blank_and_hold_the_input():
    fine = finer(Data.from_arrays([1.0, 2.0, 3.0], [5.0, 6.0, 7.0], [0.0, 1.0, 4.0]))
    read = ~np.isnan(fine.y[:, 0])
    np.testing.assert_allclose(fine.t, np.linspace(0, 4, 121))
    assert (list(fine.t[read]), list(fine.y[read, 0])) == ([0, 1, 4], [1, 2, 3])
    assert list(fine.u[:, 0]) == [5] * 30 + [6] * 90 + [7]


def test_an_excerpt_keeps_its_row_numbers():
    data = Data.from_arrays(np.ones(100))
    (run,) = data.runs
    assert list(timeline(run[90:98], run[98:], data.columns).future) == [98, 99]
    assert list(own_timeline(run[98:], data.columns).future) == [98, 99]
