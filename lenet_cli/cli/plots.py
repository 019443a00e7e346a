"""The pictures behind `--plot` and `plot`."""

import io
import logging
import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from os.path import commonprefix
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.cli.terminal import printable
from lenet_cli.evaluation.confusion import Confusion
from lenet_cli.model.heat import heat_map
from lenet_cli.model.layers import Dense
from lenet_cli.model.weights import Weights
from lenet_cli.storage.log_file import Columns
from lenet_cli.storage.outputs import write_outputs
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)

ERROR_TICKS = 0, 0.5, 1, 2, 5, 10, 20, 50, 100
GALLERY = (4, 5)  # rows and columns of small images
ANSWER_COLUMNS, MOST_ANSWERS = 6, 48
HEAT_OPACITY = 0.6
WIDE = 1.5  # from this ratio of width to height, a picture's heat map goes below it and not beside it
MOST_TICKS = 50  # a confusion matrix of more classes has no names and no counts
LONGEST_LABEL, LONGEST_FILE = 18, 22  # characters
MOST_CELLS = 300  # the limit on a side of the confusion matrix, which has no more pixels than that

_Floats: TypeAlias = NDArray[np.floating]
# A picture's file, its image, the answer, the confidence, and whether the answer is unsure.
Answered: TypeAlias = tuple[str, NDArray[np.uint8], int, float, bool]


class Panel(NamedTuple):
    """One small image of a gallery."""

    image: _Floats  # (channels, height, width), from 0 to 1
    heat: _Floats | None = None
    caption: str = ""


def prepare(name: str, flag: str = "--plot") -> Path:
    """Return the picture's path. Fail before any work is done, if it is no PNG or Matplotlib is absent."""
    path = user_path(name)
    if path.suffix.lower() != ".png":
        raise LenetError(f"{flag}: {name!r} is no PNG; end the name in .png")
    import_extra("matplotlib", "plot", flag)
    return path


def draw_curves(runs: dict[str, Columns], path: Path, x: str = "step") -> None:
    """Draw each named history against its column `x`. Training is a smoothed line, and validation is dots."""
    if not any(len(history["step"]) for history in runs.values()):
        log.info("--plot: no steps were taken, so there are no curves to draw")
        return

    def draw(figure: Any) -> None:
        loss, error, rate = figure.subplots(1, 3)
        lines = []
        for number, history in enumerate(runs.values()):
            positions = history[x]
            colour = f"C{number}"
            lines += rate.plot(positions, history["rate"], color=colour)
            _draw_measure(loss, positions, history["loss"], history["validation_loss"], colour)
            _draw_measure(
                error, positions, 100 * history["training_error"], 100 * history["validation_error"], colour
            )
        for axes, title in ((loss, "Loss"), (error, "Error, %"), (rate, "Learning rate")):
            axes.set(title=title, xlabel=x)
            axes.locator_params("x", nbins=5, integer=x == "step")
        _use_log_scales(loss, error)
        _draw_legend(figure, rate, lines, tuple(runs))

    _save(draw, (13, 3.8), path)


def _draw_measure(axes: Any, positions: _Floats, training: _Floats, validation: _Floats, colour: str) -> None:
    axes.plot(*_smoothed(positions, training), color=colour, linewidth=1)
    known = ~np.isnan(validation)
    axes.plot(positions[known], validation[known], "o:", color=colour, markersize=4)


def _use_log_scales(loss: Any, error: Any) -> None:
    if loss.dataLim.ymax > 0:
        loss.set_yscale("log", nonpositive="mask")
        low, high = loss.get_ylim()
        loss.yaxis.set_major_formatter("{x:g}")
        loss.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
    error.set_yscale("symlog", linthresh=1, linscale=0.5)  # logarithmic, but with a place for zero
    error.set(yticks=ERROR_TICKS, yticklabels=[f"{tick:g}" for tick in ERROR_TICKS], ylim=(-0.05, 100))


def _draw_legend(figure: Any, axes: Any, lines: list[Any], names: tuple[str, ...]) -> None:
    """List each named run's colour, and the two styles of line. Empty lines on `axes` show the styles."""
    entries = {line: label for line, label in zip(lines, _labels(names, 40), strict=True) if label}
    for style, label in (("-", "training"), ("o:", "validation")):
        (line,) = axes.plot([], style, color="grey")
        entries[line] = label
    labels = [f" {label}" for label in entries.values()]  # Matplotlib would hide one that starts with _
    figure.legend(list(entries), labels, loc="outside right upper")


def _smoothed(positions: _Floats, values: _Floats) -> tuple[_Floats, _Floats]:
    """Return the mean position and the mean value of up to a hundred stretches of the run."""
    known = ~np.isnan(values)
    positions, values = positions[known], values[known]
    starts = np.arange(0, len(values), len(values) // 100 + 1)
    counts = np.diff([*starts, len(values)])
    return np.add.reduceat(positions, starts) / counts, np.add.reduceat(values, starts) / counts


def draw_answers(weights: Weights, answers: list[Answered], path: Path) -> None:
    """Draw each picture with its answer and its heat map."""
    names = _labels(weights.labels)
    panels = []
    for file, image, answer, confidence, is_unsure in answers:
        caption = f"{names[answer]}, {confidence:.0%}"
        if is_unsure:
            caption += ", unsure"
        panels.append(_explained(weights, file, image, answer, caption))
    columns = min(len(answers), ANSWER_COLUMNS)
    rows = math.ceil(len(answers) / columns)
    inches = 3 * columns + 0.4, 2.1 * rows + 0.3
    _save(lambda figure: _draw_gallery(figure, "", panels, (rows, columns)), inches, path)


def draw_evaluation(weights: Weights, confusion: Confusion, path: Path) -> None:
    """Draw the confusion matrix, the most confident mistakes and, unless it is frozen, the first layer."""
    test = confusion.test
    names = _labels(confusion.names)
    wrong = confusion.mistakes()
    gap = " " if max(map(len, names)) <= 10 else "\n"
    mistakes = []
    for index in wrong[: math.prod(GALLERY)]:
        file, number = test.origin(index)
        source = f"{file}, {number}" if number else file
        label = confusion.labels[index]
        answer = confusion.answers[index]
        caption = f"{names[label]}{gap}as {names[answer]}, {confusion.confidence[index]:.0%}"
        mistakes.append(_explained(weights, source, test.images[index], answer, caption))
    filters = [] if weights.metadata.frozen else [Panel(each) for each in _filters(weights)]

    def draw(figure: Any) -> None:
        ratios = (7, 12, 3) if filters else (7, 13)
        left, middle, *right = figure.subfigures(1, len(ratios), width_ratios=ratios)
        left.suptitle(f"Confusion: {len(wrong) / len(test):.2%} error")
        _draw_matrix(left.subplots(), confusion.matrix(MOST_CELLS), names)
        _draw_gallery(middle, "Most confident mistakes" if mistakes else "No mistakes", mistakes, GALLERY)
        for part in right:
            _draw_gallery(part, "First layer's filters", filters, (7, 3), "RdBu_r")

    _save(draw, (22, 8), path)


def _explained(weights: Weights, file: str, image: NDArray[np.uint8], answer: int, caption: str) -> Panel:
    """Return a panel with the heat map of an answer. The end of the file's path heads the caption."""
    name = printable("/".join(Path(file).parts[-2:]))
    if len(name) > LONGEST_FILE:
        name = f"…{name[1 - LONGEST_FILE :]}"
    return Panel(image / 255, heat_map(weights, image, answer), f"{_literal(name)}\n{caption}")


def _labels(names: tuple[str, ...], longest: int = LONGEST_LABEL) -> list[str]:
    """Return a short label for each name, such that no two are the same."""
    whole = [printable(name) for name in names]
    alike = defaultdict(list)
    for name in whole:
        alike[_shortened(name, 0, longest)].append(name)
    starts: dict[str, int] = {}
    for group in alike.values():
        starts |= dict.fromkeys(group, _start_of_difference(group))
    labels = [_shortened(name, starts[name], longest) for name in whole]
    counts = Counter(labels)
    distinct = [label if counts[label] == 1 else f"{label} #{index}" for index, label in enumerate(labels)]
    return [_literal(label) for label in distinct]


def _start_of_difference(names: list[str]) -> int:
    """Return the index of the first word in which these names differ, or 0 for a single name."""
    if len(names) == 1:
        return 0
    common = commonprefix(names)  # noqa: RUF071
    return common.replace("/", " ").rfind(" ") + 1


def _literal(text: str) -> str:
    """Escape text so that Matplotlib does not read it as a formula."""
    return text.replace("$", r"\$")


def _shortened(name: str, start: int, longest: int) -> str:
    if start:
        name = f"…{name[start:]}"
    return name if len(name) <= longest else f"{name[: longest - 1]}…"


def _draw_matrix(axes: Any, counts: NDArray[np.intp], names: list[str]) -> None:
    shades = np.log1p(counts) / np.log1p(counts.max())  # or the diagonal would hide every mistake
    axes.imshow(shades, cmap="Blues", extent=(-0.5, len(names) - 0.5, len(names) - 0.5, -0.5))
    axes.set(xlabel="answer", ylabel="true class")
    if len(names) <= MOST_TICKS:
        rotation = 90 if max(map(len, names)) > 2 else 0
        axes.set_xticks(range(len(names)), names, rotation=rotation)
        axes.set_yticks(range(len(names)), names)
        axes.tick_params(labelsize=min(10, 320 / len(names)))
        for row, column in np.argwhere(counts):
            colour = "white" if shades[row, column] > 0.6 else "black"
            size = min(9, 200 / len(names))
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, size=size)


def _filters(weights: Weights) -> _Floats:
    """Return filters of the first layer with weights, as images from 0 to 1 in which 0.5 is zero."""
    node = next(node for node in weights.model.nodes if node.parameters and node.parameters[0].tensor.fan_in)
    values = node.parameters[0].view(weights.parameters)
    if isinstance(node.layer, Dense):
        values = values.reshape(-1, *node.input_shape)
    elif values.ndim != 4:
        values = values[:, None]
    values = values[: math.prod(GALLERY)]
    return np.asarray(0.5 + values / (2 * np.abs(values).max() + 1e-30))


def _draw_gallery(
    figure: Any, title: str, panels: list[Panel], grid: tuple[int, int], colours: str = "gray"
) -> None:
    figure.suptitle(title)
    for index, (image, heat, caption) in enumerate(panels):
        axes = figure.add_subplot(*grid, index + 1)
        pixels = image.transpose(1, 2, 0) if len(image) == 3 else image.mean(axis=0)
        if heat is not None:
            pixels = _with_heat_map(pixels, heat)
        axes.imshow(pixels, colours, vmin=0, vmax=1, aspect="equal")
        axes.set_title(caption, size=8)
        axes.set_axis_off()


def _with_heat_map(pixels: _Floats, heat: _Floats) -> _Floats:
    """Return one RGB image: the untouched picture, and next to it a grey copy under the heat map."""
    import matplotlib

    height, width = heat.shape
    picture = np.broadcast_to(np.atleast_3d(pixels), (height, width, 3))
    grey = picture.mean(axis=2, keepdims=True)  # the picture's own colours would pass for heat
    colours = matplotlib.colormaps["inferno"](heat)[..., :3]
    overlay = HEAT_OPACITY * colours + (1 - HEAT_OPACITY) * grey

    thickness = max(1, min(height, width) // 25)
    if width >= WIDE * height:
        return np.vstack([picture, np.ones((thickness, width, 3)), overlay])
    return np.hstack([picture, np.ones((height, thickness, 3)), overlay])


def _save(draw: Callable[[Any], None], inches: tuple[float, float], path: Path) -> None:
    """Call `draw` on a new figure of this size, and write that as a PNG."""
    import matplotlib
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context({"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(picture, format="png", dpi=90)
    write_outputs({path: picture.getvalue()})
