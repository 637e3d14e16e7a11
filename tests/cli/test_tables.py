import pandas as pd

from gpssm.cli.tables import write_table


def test_text_never_becomes_a_formula_and_numbers_are_left_alone(tmp_path):
    labels = ["=1+1", "+a", "-b", "@c", "\t=d", "-1.5", "µ, m"]
    write_table(pd.DataFrame({"=run": labels, "y": -1 / 3}), tmp_path / "table.csv")
    header, *rows = (tmp_path / "table.csv").read_text("utf-8").splitlines()
    assert header == "'=run,y"
    cells = ["'=1+1", "'+a", "'-b", "'@c", "'\t=d", "-1.5", '"µ, m"']
    assert rows == [f"{cell},-0.3333333333333333" for cell in cells]
