import io
import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import gpssm
from gpssm.cli import demo, main

NOISE = 0.05
COLUMNS = {"outputs": "level", "inputs": "pump", "time": "when"}
FIT = "fit all.csv --outputs level --inputs pump --time when"
FORECAST = "forecast model --history history.csv"


def run(command, status=0):
    result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def as_frame(text):
    """With floats read by Python, as some versions of pandas lose the last bit."""
    table = pd.read_csv(io.StringIO(text), dtype=str)
    return table.apply(lambda column: column if column.name == "when" else column.map(float))


def read(name):
    return gpssm.read(name, **COLUMNS)


@pytest.fixture(scope="module", autouse=True)
def report(tmp_path_factory):
    """Work in a folder that holds a first-order lag and its model; give what `fit` printed."""
    rng = np.random.default_rng(0)
    pump = np.repeat(np.tile([-1, 0.5, 0, 1, -0.5], 20), 6)
    level = 10 + lfilter([0, 0.3], [1, -0.7], pump) + NOISE * rng.standard_normal(600)
    when = pd.date_range("2024-03-01", periods=600, freq="min")
    table = pd.DataFrame({"when": when, "pump": pump, "level": level})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("commands"))
        # It would send later tests' programs to the user's own cache folder.
        patch.setattr(gpssm, "enable_compile_cache", lambda: None)
        table.to_csv("all.csv", index=False)
        table[:300].to_csv("history.csv", index=False)
        table[300:].to_csv("future.csv", index=False)
        table[300:].drop(columns="level").to_csv("plan.csv", index=False)
        table.assign(pump=table.pump.mask(table.index == 3)).to_csv("blank.csv", index=False)
        yield json.loads(run(f"{FIT} --states 1 --starts 1 --holdout 0.5 --json -o model").stdout)


@pytest.fixture
def fits(monkeypatch):
    """Answer with the shared model instead of training, and keep what was asked for."""
    calls = []

    def fit(data, **options):
        calls.append((data, options))
        return gpssm.load("model")

    monkeypatch.setattr(gpssm, "fit", fit)
    return calls


def test_fit_scores_rows_that_the_saved_model_never_saw(report):
    assert (report["states"], report["rows"], report["held_out_rows"]) == (1, 300, 300)
    assert gpssm.load("model").record.account.rows == 300
    assert report["simulation"]["level"]["rmse"] == pytest.approx(NOISE, rel=0.25)
    assert report["simulation"]["level"]["coverage"] == pytest.approx(0.95, abs=0.05)


def test_evaluate_repeats_the_scores_of_fit(report):
    scores = json.loads(run("evaluate model future.csv --history history.csv --json").stdout)
    assert scores == {name: report[name] for name in scores}
    text = run("evaluate model future.csv --horizons 5").stdout
    assert [line.split()[0] for line in text.splitlines()[1:7:2]] == ["1", "5", "simulation"]


def test_fit_passes_its_flags_on_and_prints_summary_and_scores(fits, report):
    flags = "--inducing 8 --process-noise 0.1,2e-3 --discrete --seed 4 --holdout 0.5"
    text = run(f"{FIT} {flags} -o copy").stdout
    ((data, options),) = fits
    assert np.array_equal(data.y, read("history.csv").y)
    assert options == {
        **dict.fromkeys(["states", "starts", "method", "delay"], "auto"),
        "inducing": 8,
        "process_noise": [0.1, 0.002],
        "continuous": False,
        "seed": 4,
        "checkpoint": Path("copy.checkpoint"),
    }
    assert text.startswith(gpssm.load("copy").summary())
    assert f"{report['simulation']['level']['rmse']:.4g}" in text


def test_reader_flags_reach_the_reader(fits):
    Path("odd.txt").write_text("day\tµ, m\tu\n01/02/2024\t1,500\t2\n02/02/2024\t3\t\n", "cp1252")
    flags = r"--separator '\t' --decimal , --dayfirst --header 1 --encoding cp1252 --hold-inputs"
    run(f"""fit odd.txt --outputs '"µ, m"' --inputs u --time day {flags} -o copy""")
    data = fits[0][0]
    assert np.hstack([data.y, data.u]).tolist() == [[1.5, 2], [3, 2]]
    assert np.diff(data.t) == [86400]


def test_forecast_is_the_librarys_to_the_last_bit():
    table = as_frame(run(f"{FORECAST} --future plan.csv --level 0.8 --paths 96 --seed 3").stdout)
    forecast = gpssm.load("model").forecast(
        read("history.csv"), read("future.csv"), paths=96, seed=3
    )
    assert list(table) == ["when", "level", "level_std", "level_lower", "level_upper"]
    assert table.when[0] == "2024-03-01 05:00:00"
    expected = np.hstack([forecast.mean, forecast.std, *forecast.interval(0.8)])
    assert np.array_equal(table.iloc[:, 1:], expected)


def test_forecast_writes_files_and_warns_in_one_line():
    pd.read_csv("plan.csv").assign(pump=3).to_csv("hard.csv", index=False)
    result = run(f"{FORECAST} --future hard.csv --paths 96 -o out.csv --plot out.png")
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("Warning: Input 'pump' leaves its training range")
    assert (result.stdout, len(pd.read_csv("out.csv"))) == ("", 300)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_smooth_is_the_librarys_to_the_last_bit():
    table = as_frame(run("smooth model history.csv").stdout)
    states = gpssm.load("model").smooth(read("history.csv"))
    assert list(table) == ["when", "level", "level_std"]
    assert np.array_equal(table.iloc[:, 1:], np.hstack([states.mean, states.std]))


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("fit absent.csv --outputs y -o new", "absent.csv: No such file"),
        ("fit all.csv --outputs levl -o new", "Did you mean 'level'?"),
        (f"{FIT} --states two -o new", "--states, unless"),
        (f"{FIT} --observation-noise -1 -o new", "--observation-noise must be"),
        (f"{FIT} --holdout 0.0001 -o new", "holds no rows out"),
        ("smooth model blank.csv", "pass --hold-inputs to"),
        ("smooth all.csv all.csv", "not a gpssm model"),
        ("smooth model all.csv -o model", "Choose another name"),
        (FORECAST, "exactly one of --future and --steps"),
        (f"{FORECAST} --steps 3", "with --future, instead of --steps"),
        (f"{FORECAST} --future plan.csv --plot out.doc", "must end in one of .png"),
        (f"{FORECAST} --future plan.csv --plot same.png -o same.png", "Choose another name"),
        ("demo --out all.csv/folder", "cannot be written"),
    ],
)
def test_a_mistake_ends_with_status_2_and_one_line(command, advice):
    result = run(command, status=2)
    (message,) = result.stderr.splitlines()
    assert advice in message
    assert result.stdout == ""


@pytest.mark.parametrize("out", ["all.csv", "./all.csv", "absent/model", "all.csv/model", "."])
def test_a_bad_destination_is_refused_before_training(fits, out):
    run(f"{FIT} -o {out}", status=2)
    assert fits == []


def test_the_model_is_saved_even_if_scoring_fails(fits):
    table = pd.read_csv("all.csv")
    table.assign(level=table.level[:300]).to_csv("unread.csv", index=False)
    result = run("fit unread.csv --outputs level --inputs pump --holdout 0.5 -o kept", status=2)
    assert "no readings to score" in result.stderr
    assert gpssm.load("kept").states == 1


def test_failed_training_ends_with_status_1(monkeypatch):
    def fail(data, **options):
        raise gpssm.FitError("No finite model.")

    monkeypatch.setattr(gpssm, "fit", fail)
    assert run(f"{FIT} -o new", status=1).stderr == "Error: No finite model.\n"
    assert not Path("new").exists()


def test_the_commands_that_the_demo_suggests_work():
    text = run("demo --out 'my demo'").stdout
    forecast, smooth, scores = (
        run(line.removeprefix("  gpssm")) for line in text.splitlines()[-3:]
    )
    assert sorted(path.name for path in Path("my demo").iterdir()) == sorted(demo.FILES)
    assert list(as_frame(forecast.stdout).minute) == list(range(300, 500))
    assert list(as_frame(smooth.stdout).minute) == list(range(300))
    assert scores.stdout in text


def test_suggest_puts_a_varied_experiment_before_an_idle_one():
    pumps = {"idle": [0.0] * 12, "=varied": [-1.0, -1.0, 1.0, 1.0] * 3}
    when = pd.date_range("2024-05-01", periods=12, freq="min")
    runs = [pd.DataFrame({"candidate": k, "when": when, "pump": u}) for k, u in pumps.items()]
    pd.concat(runs).to_csv("candidates.csv", index=False)
    table = pd.read_csv(io.StringIO(run("suggest model candidates.csv").stdout))
    assert table["candidate"].tolist() == ["'=varied", "idle"]
    assert table["added_gain"][0] == table["information_gain"][0] > table["information_gain"][1] > 0


def test_an_interrupted_fit_does_not_replace_a_finished_model(monkeypatch):
    finished, record = Path("model").read_bytes(), gpssm.load("model").record
    stopped = gpssm.Fit(replace(record, account=replace(record.account, interrupted=True)))
    monkeypatch.setattr(gpssm, "fit", lambda *_, **__: stopped)
    assert "model-interrupted" in run(f"{FIT} -o model", status=130).stderr
    assert Path("model").read_bytes() == finished
    assert gpssm.load("model-interrupted").record.account.interrupted
