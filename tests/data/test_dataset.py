import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gpssm.data import Columns, Data, float_times
from gpssm.errors import DataError

NAN = np.nan
WELLS = {
    "well": ["b", "a", "b", "a", "b"],
    "hour": [0, 0, 1, 2, 3],
    "feed": [1, 2, 3, 4, 5],
    "od": [0.5, None, 1.5, 2.0, 2.5],
}


def wells(table=WELLS):
    return Data(table, "od", "feed", "hour", "well")


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_interleaved_runs_come_in_order_of_first_appearance(kind):
    data = wells(kind(WELLS))
    assert [run.label for run in data.runs] == ["b", "a"]
    assert [run.rows.tolist() for run in data.runs] == [[0, 2, 4], [1, 3]]
    assert_array_equal(data.y[:, 0], [0.5, 1.5, 2.5, NAN, 2.0])
    assert_array_equal(data.u[:, 0], [1, 3, 5, 2, 4])
    assert_array_equal(data.t, [0, 1, 3, 0, 2])
    assert len(data) == 5


def test_frames_come_back_in_the_users_names_and_types():
    expected = pd.DataFrame(WELLS).iloc[[0, 2, 4, 1, 3]].reset_index(drop=True)
    pd.testing.assert_frame_equal(wells().to_frame(), expected.astype({"feed": float}))
    pd.testing.assert_frame_equal(wells().index_frame(), expected[["well", "hour"]])
    assert Data.from_arrays([1, 2]).index_frame().shape == (2, 0)
    assert repr(wells()) == (
        "<Data: 5 rows in 2 runs by 'well'; outputs 'od'; inputs 'feed'; "
        "time 'hour' from 0 to 3; 1 of 5 readings missing>"
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, ">f8"])
def test_arrays_are_read_only_float64_copies(dtype):
    source = np.array([1, 2], dtype=dtype)
    (run,) = Data.from_arrays(source).runs
    source[0] = 9
    assert run.outputs.dtype == np.float64
    assert_array_equal(run.outputs, [[1], [2]])
    assert run.inputs.shape == (2, 0)
    assert not run.outputs.flags.writeable


def test_nullable_and_masked_cells_are_missing():
    frame = pd.DataFrame({"y": pd.array([1, None], dtype="Int64")}, index=[7, 3])
    assert_array_equal(Data(frame, "y").y, [[1], [NAN]])
    assert_array_equal(Data.from_arrays(np.ma.masked_equal([1, 9], 9)).y, [[1], [NAN]])


@pytest.mark.parametrize(
    ("y", "shapes"),
    [
        ([1, 2, 3], [(3, 1)]),
        ([[1, 2], [3, 4], [5, 6]], [(3, 2)]),
        ([[1, 2], [3]], [(2, 1), (1, 1)]),
        ([np.ones(2), np.ones(2)], [(2, 1), (2, 1)]),
        ([np.ones((3, 2))], [(3, 2)]),
    ],
)
def test_what_counts_as_one_run(y, shapes):
    assert [run.outputs.shape for run in Data.from_arrays(y).runs] == shapes


def test_default_names_labels_and_one_input_fewer():
    data = Data.from_arrays([np.ones((3, 2))] * 2, [np.array([4, 5])] * 2, [0.0, 0.5, 2.0])
    assert data.columns == Columns(("y1", "y2"), ("u",), "t", "run")
    assert [run.label for run in data.runs] == [0, 1]
    assert_array_equal(data.runs[1].inputs[:, 0], [4, 5, NAN])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ((np.ones(5), np.ones(3)), "differ in their number of rows"),
        ((np.ones((2, 3, 1)),), "list of arrays"),
        (([np.ones(3)] * 2, np.ones(3)), "2 runs, but u holds 1"),
        (([np.ones((3, 2)), np.ones(3)],), "Run 1: outputs 'y'"),
        (([np.ones(2), np.array([1, np.inf])],), "Run 1: Column 'y', row 1 .*infinite"),
        ((np.array([1j]),), "not a number"),
        (([],), "no rows"),
        ((None,), "at least one"),
    ],
)
def test_bad_arrays(arrays, message):
    with pytest.raises(DataError, match=message):
        Data.from_arrays(*arrays)


def test_cuts_keep_labels_and_drop_empty_runs():
    (run,) = wells()[2:].runs
    assert (run.label, run.rows.tolist()) == ("b", [4])
    train, test = Data.from_arrays([np.arange(10), np.arange(1), np.arange(100)]).split(0.29)
    assert [(run.label, len(run)) for run in train.runs] == [(0, 3), (1, 1), (2, 29)]
    assert [(run.label, run.outputs[0, 0]) for run in test.runs] == [(0, 3), (2, 29)]


@pytest.mark.parametrize(
    "cut", [lambda d: d[9:], lambda d: d[::2], lambda d: d.split(70), lambda d: d.split(0.99)]
)
def test_bad_cuts(cut):
    with pytest.raises(DataError):
        cut(wells())


def test_adding_keeps_labels_distinct_and_matches_columns_by_name():
    assert [run.label for run in (wells() + wells()).runs] == ["b", "a", 0, 1]
    table = {"a": [1], "b": [2]}
    total = Data(table, ["a", "b"]) + Data(table, ["b", "a"]) + Data(table, ["a", "b"])
    assert total.to_frame().to_dict("list") == {"run": [0, 1, 2], "a": [1] * 3, "b": [2] * 3}


@pytest.mark.parametrize(
    "more", [{"outputs": ["a", "b"]}, {"outputs": "b"}, {"outputs": "a", "time": "b"}]
)
def test_adding_other_columns_is_refused(more):
    table = {"a": [1], "b": [2]}
    with pytest.raises(DataError):
        Data(table, "a") + Data(table, **more)


def test_aligning_to_a_model():
    model = Columns(("a", "b"), ("pump",))
    table = {"B": [2], "a": [1], "pump": [3]}
    assert_array_equal(Data(table, ["B", "a"], "pump").aligned(model).y, [[1, 2]])
    assert Data.from_arrays(np.ones((1, 2)), [3]).aligned(model).columns == model
    assert_array_equal(Data.from_arrays(None, [3, 4]).aligned(model).y, np.full((2, 2), NAN))
    with pytest.raises(DataError, match="lack the input 'pump'"):
        Data(table, ["B", "a"]).aligned(model)
    with pytest.raises(DataError, match="lack the output 'y1'"):
        Data({"y2": [1], "y3": [2]}, ["y2", "y3"]).aligned(Columns(("y1", "y2")))


def test_held_inputs_stay_within_their_run():
    table = {"s": [1, 2, 1, 2, 1], "u": [5, 7, None, None, 6]}
    assert_array_equal(Data(table, None, "u", None, "s", hold_inputs=True).u[:, 0], [5, 5, 6, 7, 7])
    with pytest.raises(DataError, match=r"'u', row 2 .*hold_inputs=True"):
        Data(table, inputs="u", sequence="s")
    with pytest.raises(DataError, match="no earlier value"):
        Data({"u": [None, 1]}, inputs="u", hold_inputs=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hour": [0, 0, 1, 2, 1]}, "'hour', row 4 .*repeats that of row 2"),
        ({"hour": [0, 3, 1, 2, 3]}, "'hour', row 3 .*Sort by time"),
        ({"hour": [0, 0, None, 2, 3]}, "'hour', row 2 .*blank"),
        ({"hour": [0, 0, "soon", 2, 3]}, "'hour', row 2 .*'soon' is not a number"),
        ({"od": [1, 2, "OVRFLW", 4, 5]}, "'od', row 2 .*'OVRFLW' is not a number"),
        ({"od": [1, "-Inf", 3, 4, 5]}, "'od', row 1 .*infinite"),
        ({"well": ["a", " ", "a", "a", "a"]}, "'well', row 1 .*blank"),
    ],
)
def test_faults_name_column_and_row(change, message):
    with pytest.raises(DataError, match=message):
        wells(WELLS | change)


def test_finding_columns():
    table = {" Level ": [1], "pump (V)": [2], "0": [3], "t": [4], "T": [5]}
    assert_array_equal(Data(table, ["level", 1, "0", "3", "T"]).y, [[1, 2, 3, 4, 5]])
    for key, message in [
        ("levle", "Did you mean ' Level '"),
        ("pump", r"Did you mean 'pump \(V\)'"),
        ("t ", "Several columns"),
        (5, "from 0 to 4"),
        (["T", 4], "chosen twice"),
    ]:
        with pytest.raises(DataError, match=message):
            Data(table, key)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2024-03-31 01:00", periods=3, freq="h", tz="Europe/Paris", unit="us"),
        pd.date_range("2024-03-31", periods=3, freq="10ms", unit="us"),
        pd.timedelta_range(0, periods=3, freq="90s", unit="us"),
        pd.Index([1.7e9, 1.7e9 + 0.01, 1.7e9 + 0.02]),
    ],
)
def test_times_survive_a_trip_through_json(times):
    data = Data(pd.DataFrame({"y": [1, 2, 3]}, index=times.rename("when")), "y", time="when")
    columns = Columns(**json.loads(json.dumps(asdict(data.columns))))
    assert columns == data.columns
    restored = columns.restore_times(data.t)
    assert (restored.dtype, restored.tolist()) == (times.dtype, times.tolist())


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["1970-01-02", "1970-01-02 00:00:01.5"], [86400, 86401.5]),
        (["1970-01-01T01:00+01:00", "1970-01-01T03:00+02:00"], [0, 3600]),
        (["02/01/1970", "13/01/1970"], [86400, 12 * 86400]),
        (["1/2/1970 1:00 PM", "1/13/1970 1:00 AM"], [86400 + 13 * 3600, 12 * 86400 + 3600]),
        (["02.01.1970", "3 Jan 1970"], [86400, 2 * 86400]),
        (["0:20", "25:00:01.5", "1 day, 2:00:00"], [1200, 90001.5, 93600]),
        (pd.period_range("1970-01", periods=2, freq="M"), [0, 31 * 86400]),
    ],
)
def test_times_as_seconds(cells, seconds):
    assert_array_equal(float_times(cells), seconds)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024", "01/03/2024"], "dayfirst=True"),
        (["13/02/2024", "02/14/2024"], "row 1 .*one order"),
        (["2024-01-01T00:00Z", "2024-01-02T00:00"], "row 1 .*no time zone"),
        (["2024-01-01", "now"], "row 1 .*not a time"),
        (["2024-02-28", "2024-02-30"], "row 1 .*not a time"),
        (["start", "end"], "row 0 .*not a time"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(DataError, match=message):
        float_times(cells)
