import pytest

from gpssm.cli.wording import with_flags

FLAGS = ["--decimal", "--header", "--sheet", "--process-noise", "--paths"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("or pass hold_inputs=True to carry", "or pass --hold-inputs to carry"),
        ("with dayfirst=True or dayfirst=False.", "with --dayfirst or --monthfirst."),
        ("with decimal='.' or decimal=','.", "with --decimal '.' or --decimal ','."),
        ("a.csv: header=-1 points at no names.", "a.csv: --header -1 points at no names."),
        ("Pass sheet=.", "Pass --sheet."),
        ("name their column in sequence=.", "name their column in gpssm fit --sequence."),
        ("process_noise must be finite", "--process-noise must be finite"),
        ("no column 'time=3' in\nruns/seed=1.csv", "no column 'time=3' in runs/seed=1.csv"),
    ],
)
def test_python_options_become_flags(message, expected):
    assert with_flags(message, FLAGS) == expected
