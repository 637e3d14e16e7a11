import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data() -> Path:
    """The folder of public records, which belong to others and are not in the repository."""
    beside_repository = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("GPSSM_DATA", beside_repository))
    if not folder.is_dir():
        pytest.skip(f"the public records are not at {folder}; set GPSSM_DATA to their folder")
    return folder
