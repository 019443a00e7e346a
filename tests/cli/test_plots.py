"""The axes and the table of `plot`."""

from pathlib import Path

import pytest
from matplotlib.figure import Figure

HEADER = "step,loss,rate,validation_error,training_error,validation_loss,epoch,seconds\n"
NEW = HEADER + "1,2,0.1,0.25,0.9,1.5,0.5,3\n2,1,0.1,0.3,0.4,1.25,1,7\n"
OLD = "step,loss,rate\n" + "".join(f"{step},{step},0.1\n" for step in range(1, 21))


@pytest.fixture
def figures(monkeypatch):
    saved, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: saved.append(self) or save(self, *a, **k))
    return saved


@pytest.mark.parametrize(("x", "positions"), [("step", [1, 2]), ("epoch", [0.5, 1]), ("seconds", [3, 7])])
def test_runs_are_laid_against_the_chosen_column(cli, figures, x, positions):
    Path("new.csv").write_text(NEW)
    assert cli("plot", "new.csv", "--output=runs.png", f"--x={x}").status == 0
    for axes in figures[0].axes:
        drawn = [line.get_xdata().tolist() for line in axes.lines if len(line.get_xdata())]
        assert axes.get_xlabel() == x and drawn and all(each == positions for each in drawn)


def test_an_axis_that_a_log_lacks_is_refused(cli):
    Path("old.csv").write_text(OLD)
    Path("part.csv").write_text(NEW.replace(",3\n", ",\n"))
    plot = "plot", "--output=runs.png"
    assert cli(*plot, "old.csv", "--x=seconds").refused(1, "old.csv has no seconds column", "--x=step")
    assert cli(*plot, "part.csv", "--x=seconds").refused(1, "part.csv", "1 of its 2 rows")
    assert cli(*plot, "old.csv", "--x=time").refused(1, "--x", "step, epoch, seconds")
    assert not Path("runs.png").exists()


def test_the_table_has_each_runs_final_results(cli):
    Path("new.csv").write_text(NEW)
    Path("old.csv").write_text(OLD)
    _, new, old = cli("plot", "new.csv", "old.csv", "--output=runs.png").out.splitlines()
    assert new.split() == ["new.csv", "2", "1.00", "7.00", "1.0000", "40.00%", "1.2500", "30.00%", "25.00%"]
    assert old.split() == ["old.csv", "20", "-", "-", "19.5000", "-", "-", "-", "-"]
