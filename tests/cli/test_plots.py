"""The axes and the table of `plot`, and the pictures with heat maps."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import lenet_cli
from lenet_cli.api.network import weights_of
from lenet_cli.cli import plots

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
    cli("plot", "new.csv", "--output=runs.png", f"--x={x}")
    for axes in figures[0].axes:
        drawn = [line.get_xdata().tolist() for line in axes.lines if len(line.get_xdata())]
        assert axes.get_xlabel() == x and drawn and all(each == positions for each in drawn)


def test_an_axis_that_a_log_lacks_is_refused(cli):
    Path("old.csv").write_text(OLD)
    Path("part.csv").write_text(NEW.replace(",3\n", ",\n"))
    plot = "plot", "--output=runs.png"
    assert cli(*plot, "old.csv", "--x=seconds", status=1).refused("old.csv has no seconds column", "--x=step")
    assert cli(*plot, "part.csv", "--x=seconds", status=1).refused("part.csv", "1 of its 2 rows")
    assert cli(*plot, "old.csv", "--x=time", status=1).refused("--x", "step, epoch, seconds")
    assert not Path("runs.png").exists()


def test_the_table_has_each_runs_final_results(cli):
    Path("new.csv").write_text(NEW)
    Path("old.csv").write_text(OLD)
    _, new, old = cli("plot", "new.csv", "old.csv", "--output=runs.png").out.splitlines()
    assert new.split() == ["new.csv", "2", "1.00", "7.00", "1.0000", "40.00%", "1.2500", "30.00%", "25.00%"]
    assert old.split() == ["old.csv", "20", "-", "-", "19.5000", "-", "-", "-", "-"]


@pytest.mark.parametrize("shape", [(1, 8, 40), (3, 12, 12), (3, 30, 10)])
def test_a_picture_is_shown_untouched_and_in_proportion_next_to_its_heat_map(figures, monkeypatch, shape):
    _, height, width = shape
    images = np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8)
    flags = {"model": "conv2x3", "iterations": 1, "backend": "reference"}
    weights = weights_of(lenet_cli.train((images, [0, 1, 0, 1]), **flags).network)
    heat = np.zeros((height, width))
    heat[2, 3] = 1
    monkeypatch.setattr(plots, "heat_map", lambda *_: heat)
    plots.draw_answers(weights, [("a.png", images[0], 0, 0.9, False)], Path("answers.png"))

    (axes,) = figures[0].axes
    (drawn,) = axes.images
    pixels, box = np.asarray(drawn.get_array()), drawn.get_window_extent()
    assert np.allclose(pixels[:height, :width], images[0].transpose(1, 2, 0) / 255)
    assert box.width / box.height == pytest.approx(pixels.shape[1] / pixels.shape[0])
    brightness = pixels[-height:, -width:].sum(axis=2)
    assert np.unravel_index(brightness.argmax(), heat.shape) == (2, 3)
