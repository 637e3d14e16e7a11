import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpssm.data import read
from gpssm.errors import DataError


@pytest.mark.parametrize(
    ("name", "keys", "tidy", "tidy_names"),
    [
        ("dataBenchmark.csv", ["uEst", "yEst"], "cascaded_tanks_train", ["u", "y"]),
        ("actuator.mat", ["u", "p"], "actuator", ["u", "y"]),
        ("dryer.dat", [0, 1], "dryer", ["u", "y"]),
        ("blasius_C1.csv", [0, "rotifers (animals/ml)"], "chemostat_c1", ["time", "rotifers"]),
        ("hudson-bay-lynx-hare.csv", ["year", "hare"], "lynx_hare", ["time", "hare"]),
    ],
)
def test_files_as_saved_match_their_tidied_copies(shared_data, name, keys, tidy, tidy_names):
    expected = pd.read_csv(shared_data / f"{tidy}.csv")[tidy_names]
    assert_allclose(read(shared_data / "as_saved" / name, keys).y, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "output", "time", "separator"),
    [
        ("skab_valve1_0.csv", "Volume Flow RateRMS", "datetime", ";"),
        ("occupancy_datatest.txt", "CO2", "date", ","),
    ],
)
def test_files_with_date_times(shared_data, name, output, time, separator):
    path = shared_data / "as_saved" / name
    expected = pd.read_csv(path, sep=separator, parse_dates=[time])
    frame = read(path, output, time=time).to_frame()
    assert frame[time].tolist() == expected[time].tolist()
    assert_allclose(frame[output], expected[output])


@pytest.mark.parametrize(
    "name", ["tecan_spark_200228_example_data.csv", "Sunrise_180515_0916.xlsx"]
)
@pytest.mark.parametrize("output", ["OD600", 1])
def test_plate_reader_exports_are_told_what_table_is_needed(shared_data, name, output):
    with pytest.raises(DataError, match=r"plate reader.*one row for each time"):
        read(shared_data / "as_saved" / name, output)


def test_a_tidy_plate_is_read(shared_data):
    data = read(shared_data / "gene_circuit_one_device.csv", "od", "u1", "time", "sequence")
    assert len(data.runs) == 24
