"""The pictures behind `--plot` and `plot`."""

import io
import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np

from lenet_cli.cli.terminal import printable
from lenet_cli.inference.confusion import Confusion
from lenet_cli.model.layers import Conv, Dense
from lenet_cli.model.weights import Weights
from lenet_cli.storage.outputs import write_outputs
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)

ERROR_TICKS = 0, 0.5, 1, 2, 5, 10, 20, 50, 100
GALLERY = (5, 4)  # rows and columns of small images
MOST_TICKS = 50
LONGEST_LABEL = 18  # characters
MOST_CELLS = 300  # along a side of the matrix, which has no more pixels than that


def prepare(name: str, flag: str = "--plot") -> Path:
    """Fail before the work, if the picture could not be made after it."""
    path = user_path(name)
    if path.suffix.lower() != ".png":
        raise LenetError(f"{flag}: {name!r} is no PNG; end the name in .png")
    import_extra("matplotlib", "plot", flag)
    return path


def draw_curves(runs: dict[str, dict[str, Array]], path: Path) -> None:
    """Each run's history, by its name. Training is a smoothed line, and validation is dots."""
    if not any(len(history["step"]) for history in runs.values()):
        log.info("--plot: no steps were taken, so there are no curves to draw")
        return

    def draw(figure: Any) -> None:
        loss, error, rate = figure.subplots(1, 3)
        lines = []
        for number, history in enumerate(runs.values()):
            steps, colour = history["step"], f"C{number}"
            lines += rate.plot(steps, history["rate"], color=colour)
            for axes, training, validation, scale in (
                (loss, "loss", "validation_loss", 1),
                (error, "training_error", "validation_error", 100),
            ):
                axes.plot(*_smoothed(steps, scale * history[training]), color=colour, linewidth=1)
                known = ~np.isnan(history[validation])
                axes.plot(steps[known], scale * history[validation][known], "o:", color=colour, markersize=4)
        for axes, title in ((loss, "Loss"), (error, "Error, %"), (rate, "Learning rate")):
            axes.set(title=title, xlabel="step")
            axes.locator_params("x", nbins=5, integer=True)
        if loss.dataLim.ymax > 0:
            loss.set_yscale("log", nonpositive="mask")
            low, high = loss.get_ylim()
            loss.yaxis.set_major_formatter("{x:g}")
            loss.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
        error.set_yscale("symlog", linthresh=1, linscale=0.5)  # logarithmic, but with a place for zero
        error.set(yticks=ERROR_TICKS, yticklabels=[f"{tick:g}" for tick in ERROR_TICKS], ylim=(-0.05, 100))
        keys = [rate.plot([], style, color="grey")[0] for style in ("-", "o:")]
        named = [pair for pair in zip(lines, _labels(tuple(runs), 40), strict=True) if pair[1]]
        handles, names = zip(*named, *zip(keys, ("training", "validation"), strict=True), strict=True)
        # Matplotlib would hide a name that starts with an underscore.
        figure.legend(handles, [f" {name}" for name in names], loc="outside right upper")

    _save(draw, (13, 3.8), path)


def _smoothed(steps: Array, values: Array) -> tuple[Array, Array]:
    """The means of up to a hundred stretches of the run."""
    steps, values = steps[~np.isnan(values)], values[~np.isnan(values)]
    starts = np.arange(0, len(steps), len(steps) // 100 + 1)
    counts = np.diff([*starts, len(steps)])
    return np.add.reduceat(steps, starts) / counts, np.add.reduceat(values, starts) / counts


def draw_evaluation(weights: Weights, confusion: Confusion, path: Path) -> None:
    test = confusion.test
    names, wrong, mistakes = _labels(confusion.names), confusion.mistakes(), []
    for place in wrong[: np.prod(GALLERY)]:
        label, answer = names[confusion.labels[place]], names[confusion.answers[place]]
        gap = " " if len(label + answer) < 8 else "\n"
        mistakes.append(
            (test.images[place] / 255, f"{label}{gap}as {answer},{gap}{confusion.confidence[place]:.0%}")
        )

    def draw(figure: Any) -> None:
        left, middle, right = figure.subfigures(1, 3, width_ratios=(5, 4, 3))
        left.suptitle(f"Confusion: {len(wrong) / len(test):.2%} error")
        _draw_matrix(left.subplots(), confusion.matrix(MOST_CELLS), names)
        _draw_gallery(middle, "Most confident mistakes" if mistakes else "No mistakes", mistakes, "gray")
        _draw_gallery(right, "First layer's filters", [(each, "") for each in _filters(weights)], "RdBu_r")

    _save(draw, (13, 5.4) if max(map(len, names)) < 4 and len(names) <= 20 else (17, 8), path)


def _labels(names: tuple[str, ...], longest: int = LONGEST_LABEL) -> list[str]:
    """Short and distinct. None is read as a formula."""
    whole, alike = list(map(printable, names)), defaultdict(list)
    for name in whole:
        alike[_shortened(name, 0, longest)].append(name)
    # Names that would look alike are shown from the word in which they part.
    shared = {label: commonprefix(group) for label, group in alike.items() if len(group) > 1}  # noqa: RUF071
    labels = [
        _shortened(
            name, shared.get(_shortened(name, 0, longest), "").replace("/", " ").rfind(" ") + 1, longest
        )
        for name in whole
    ]
    counts = Counter(labels)
    return [(label + f" #{n}" * (counts[label] > 1)).replace("$", r"\$") for n, label in enumerate(labels)]


def _shortened(name: str, start: int, longest: int) -> str:
    name = "…" * bool(start) + name[start:]
    return name if len(name) <= longest else f"{name[: longest - 1]}…"


def _draw_matrix(axes: Any, counts: Array, names: list[str]) -> None:
    shades = np.log1p(counts) / np.log1p(counts.max())  # or the diagonal would hide every mistake
    axes.imshow(shades, cmap="Blues", extent=(-0.5, len(names) - 0.5, len(names) - 0.5, -0.5))
    axes.set(xlabel="answer", ylabel="true class")
    if len(names) <= MOST_TICKS:
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2))
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(labelsize=min(10, 320 / len(names)))
        for row, column in np.argwhere(counts):
            colour = "white" if shades[row, column] > 0.6 else "black"
            size = min(9, 200 / len(names))
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=size)


def _filters(weights: Weights) -> Array:
    """The first layer with weights, as images from 0 to 1 in which a half is zero."""
    node = next(node for node in weights.model.nodes if node.parameters and node.parameters[0].tensor.fan_in)
    values = node.parameters[0].view(weights.parameters)
    if isinstance(node.layer, Dense):
        values = values.reshape(-1, *node.input_shape)
    elif not isinstance(node.layer, Conv):
        values = values[:, None]
    values = values[: np.prod(GALLERY)]
    return 0.5 + values / (2 * np.abs(values).max() + 1e-30)


def _draw_gallery(figure: Any, title: str, images: list[tuple[Array, str]], colours: str) -> None:
    figure.suptitle(title)
    for index, (image, caption) in enumerate(images):
        axes = figure.add_subplot(*GALLERY, index + 1)
        axes.imshow(
            image.transpose(1, 2, 0) if len(image) == 3 else image.mean(axis=0), colours, vmin=0, vmax=1
        )
        axes.set_title(caption, size=8)
        axes.set_axis_off()


def _save(draw: Callable[[Any], None], inches: tuple[float, float], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context({"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(picture, format="png", dpi=90)
    write_outputs({path: picture.getvalue()})
