import os
import signal
from pathlib import Path

import pytest
from matplotlib import pyplot

import gpssm


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of public records, which belong to others and are not in the repository."""
    beside_repository = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GPSSM_DATA", beside_repository))
    if not folder.is_dir():
        pytest.skip(f"the public records are not at {folder}; set GPSSM_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def ctrl_c() -> None:
    """A shell starts its background jobs with Ctrl-C ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def compile_cache(tmp_path_factory) -> None:
    """Compiling is most of the suite's time, so its workers share what they compile."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    gpssm.enable_compile_cache(os.environ.get("GPSSM_CACHE") or shared / "programs")


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")
