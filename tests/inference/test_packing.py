import numpy as np
from numpy.testing import assert_array_equal

from gpssm.inference.packing import cut, pack, readings, rounded, steps_of

OUTPUTS = np.array([[1.0, np.nan], [np.nan, np.nan], [3.0, 4.0]])
RUN = steps_of(OUTPUTS, np.array([[10.0], [20.0], [np.nan]]))


def test_an_input_acts_on_the_next_row_and_the_last_on_none():
    assert_array_equal(RUN.input[:, 0], [0, 10, 20])


def test_missing_cells_are_masked_and_come_back():
    assert np.isfinite(RUN.reading).all()
    assert_array_equal(readings(RUN), OUTPUTS)


def test_every_run_and_every_row_of_padding_starts_afresh():
    steps = pack([RUN, cut(RUN, 1)])
    assert steps.start.tolist() == [True, False, False, True, False] + [True] * 27
    assert not steps.observed[5:].any()


def test_lengths_round_up_to_few_sizes_with_little_waste():
    rows = np.arange(32, 4097)
    sizes = np.array([rounded(int(count)) for count in rows])
    assert ((rows <= sizes) & (sizes < 1.5 * rows)).all()
    assert (sizes < 1.25 * rows)[rows > 512].all()
    assert len(set(sizes)) == 21
