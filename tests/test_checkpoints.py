"""Fits that are cut short."""

import pytest

import gpssm
from gpssm import DataError, GPSSMWarning, checkpoints
from gpssm.learning import finishing, selection
from tests.systems import lag_data, quick_fit, rmse


def cut_short(monkeypatch, error):
    """Raise `error` once, after the final training's first round has been noted."""
    keep, raised = checkpoints.Checkpoint.keep, []

    def keep_and_fail(self, record):
        keep(self, record)
        if not raised:
            raised.append(True)
            raise error

    monkeypatch.setattr(checkpoints, "SECONDS_APART", 0.0)
    monkeypatch.setattr(checkpoints.Checkpoint, "keep", keep_and_fail)


def error_of(fit):
    history, future = lag_data(seed=1).split(0.25)
    return rmse(fit.forecast(history, future).mean, future.y)


@pytest.fixture
def checkpoint(monkeypatch, tmp_path):
    cut_short(monkeypatch, MemoryError)
    with pytest.raises(MemoryError):
        quick_fit(lag_data(), checkpoint=tmp_path / "work")
    return tmp_path / "work"


def test_the_same_call_resumes_without_searching_again(checkpoint, monkeypatch):
    monkeypatch.delattr(selection.Search, "choose")
    monkeypatch.delattr(finishing, "race")
    fit = quick_fit(lag_data(), checkpoint=checkpoint)
    assert "resumed from a checkpoint" in fit.summary()
    assert error_of(fit) < 0.085


@pytest.mark.parametrize("change", [{"data": lag_data(seed=2)}, {"seed": 1}])
def test_the_checkpoint_of_another_fit_is_not_used(checkpoint, change):
    with pytest.warns(GPSSMWarning, match="starts afresh"):
        fit = quick_fit(**{"data": lag_data(), "checkpoint": checkpoint} | change)
    assert "resumed" not in fit.summary()


def test_checkpoints_and_models_are_not_taken_for_each_other(checkpoint):
    with pytest.raises(DataError, match="unfinished fit"):
        gpssm.load(checkpoint)
    quick_fit(lag_data(), checkpoint=checkpoint).save(checkpoint)
    with pytest.raises(DataError, match="is a finished model"):
        quick_fit(lag_data(), checkpoint=checkpoint)
    checkpoint.write_text("notes")
    with pytest.raises(DataError, match="not a gpssm model"):
        quick_fit(lag_data(), checkpoint=checkpoint)
    assert checkpoint.read_text() == "notes"


def test_ctrl_c_keeps_the_best_model_so_far(monkeypatch, tmp_path):
    cut_short(monkeypatch, KeyboardInterrupt)
    with pytest.warns(GPSSMWarning, match="interrupted"):
        fit = quick_fit(lag_data(), checkpoint=tmp_path / "work")
    assert error_of(fit) < 0.1
