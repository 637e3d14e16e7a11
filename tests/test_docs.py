"""The manual's examples run as written."""

import re
from pathlib import Path

from tests.systems import coverage, rmse

DOCS = Path(__file__).parents[1] / "docs"


def test_the_library_page_runs():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / "library.md").read_text("utf-8"), re.S):
        exec(block, names)
    assert (
        coverage(names["updated"].forecast(names["train"], names["test"]), names["test"].y) > 0.85
    )
    assert rmse(names["states"].mean, names["x"]) < 0.02
