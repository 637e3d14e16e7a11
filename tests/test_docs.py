"""The manual's examples run as written, but with one start where they would race many."""

import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import gpssm
from gpssm.cli import main
from gpssm.inference.linearisers import LINEARISERS
from tests.systems import coverage, rmse

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def run(monkeypatch, tmp_path):
    fit = gpssm.fit

    def quick(data, **options):
        cheap = "known" in options or not (options or data.columns.inputs)
        return fit(data, **options if cheap else {"states": 2, "starts": 1} | options)

    def page(name):
        names = {}
        for block in re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.S):
            exec(block, names)
        return names

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(gpssm, "fit", quick)
    monkeypatch.setattr(gpssm, "enable_compile_cache", lambda: None)
    yield page
    pyplot.close("all")


def test_readme(run):
    assert CliRunner().invoke(main, ["demo"], catch_exceptions=False).exit_code == 0
    names = run("README.md")
    forecast = gpssm.load("tanks.gpssm").forecast(names["train"], names["test"])
    assert rmse(forecast.mean, names["test"].y) < 0.5 * names["data"].y.std()
    assert Path("forecast.png").stat().st_size > 10_000


def test_tutorial(run):
    names = run("docs/tutorial.md")
    one_step = names["scores"].scores.query("horizon == '1' and model == 'gpssm'")
    assert one_step["rmse"].item() < rmse(names["test"].y[1:], names["test"].y[:-1])
    assert "SUNACTIVITY" in Path("sunspots.html").read_text("utf-8")


def test_data(run):
    assert run("docs/data.md")["train"].t.tolist() == [0, 1, 2]


def test_library(run):
    names = run("docs/library.md")
    forecast = names["updated"].forecast(names["train"], names["test"])
    assert coverage(forecast, names["test"].y) > 0.85
    assert rmse(names["states"].mean, names["x"]) < 0.02


def test_control(run):
    names = run("docs/control.md")
    assert names["line"].A.item() == pytest.approx(0.7, abs=0.05)
    assert names["slope"].item() == pytest.approx(1 / np.cosh(0.4) ** 2, abs=0.15)
    assert names["level"] == pytest.approx(1.0, abs=0.1)


def test_experiments(run):
    assert sorted(run("docs/experiments.md")["batch"].index) in ([1, 3], [2, 3])


@pytest.mark.slow
def test_biology(run):
    names = run("docs/biology.md")
    assert names["fit"].parameters["growth"].mean == pytest.approx(0.9, abs=0.05)
    assert names["scores"].query("model == 'gpssm'")["rmse"].max() < 0.15


def test_extending(run, monkeypatch):
    names = run("docs/extending.md")
    assert names["fit"].transition([1.5]).mean.item() == pytest.approx(2.6 * np.sin(1.5), abs=0.05)
    monkeypatch.setitem(LINEARISERS, "slf", names["cautious"])
    noises = {"process_noise": 0.01, "observation_noise": 1.0}
    system = gpssm.StateSpace(lambda x, u: x**2, initial_state=([1.0], 0.1), **noises)
    states = system.filter(gpssm.Data.from_arrays([np.nan, np.nan]), method="slf")
    assert states.cov[1].item() == pytest.approx(4 * 0.1 + 2 * 0.1**2 + 0.01)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
            assert anchor in slugs
