"""The pictures behind `--plot` and `plot`."""

import io
import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from os.path import commonprefix
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from lenet_cli.cli.terminal import printable
from lenet_cli.evaluation.confusion import Confusion
from lenet_cli.model.heat import heat_map
from lenet_cli.model.layers import Dense
from lenet_cli.model.weights import Weights
from lenet_cli.storage.outputs import write_outputs
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.extras import import_extra
from lenet_cli.system.paths import user_path

log = logging.getLogger(__name__)

ERROR_TICKS = 0, 0.5, 1, 2, 5, 10, 20, 50, 100
GALLERY = (4, 5)  # rows and columns of small images
ANSWER_COLUMNS, MOST_ANSWERS = 6, 48
HEAT_OPACITY = 0.6
WIDE = 1.5  # the width over the height, from which a picture has its heat map below it and not beside it
MOST_TICKS = 50
LONGEST_LABEL, LONGEST_FILE = 18, 22  # characters
MOST_CELLS = 300  # along a side of the matrix, which has no more pixels than that

Panel: TypeAlias = tuple[Array, Array | None, str]  # an image, any heat map, and a caption


def prepare(name: str, flag: str = "--plot") -> Path:
    """Fail before the work, if the picture could not be made after it."""
    path = user_path(name)
    if path.suffix.lower() != ".png":
        raise LenetError(f"{flag}: {name!r} is no PNG; end the name in .png")
    import_extra("matplotlib", "plot", flag)
    return path


def draw_curves(runs: dict[str, dict[str, Array]], path: Path, x: str = "step") -> None:
    """Draw each named history against its column `x`. Training is a smoothed line, and validation is dots."""
    if not any(len(history["step"]) for history in runs.values()):
        log.info("--plot: no steps were taken, so there are no curves to draw")
        return

    def draw(figure: Any) -> None:
        loss, error, rate = figure.subplots(1, 3)
        lines = []
        for number, history in enumerate(runs.values()):
            positions, colour = history[x], f"C{number}"
            lines += rate.plot(positions, history["rate"], color=colour)
            for axes, training, validation, scale in (
                (loss, "loss", "validation_loss", 1),
                (error, "training_error", "validation_error", 100),
            ):
                axes.plot(*_smoothed(positions, scale * history[training]), color=colour, linewidth=1)
                known = ~np.isnan(history[validation])
                measured = scale * history[validation][known]
                axes.plot(positions[known], measured, "o:", color=colour, markersize=4)
        for axes, title in ((loss, "Loss"), (error, "Error, %"), (rate, "Learning rate")):
            axes.set(title=title, xlabel=x)
            axes.locator_params("x", nbins=5, integer=x == "step")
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


def _smoothed(positions: Array, values: Array) -> tuple[Array, Array]:
    """Return the mean position and the mean value of up to a hundred stretches of the run."""
    positions, values = positions[~np.isnan(values)], values[~np.isnan(values)]
    starts = np.arange(0, len(values), len(values) // 100 + 1)
    counts = np.diff([*starts, len(values)])
    return np.add.reduceat(positions, starts) / counts, np.add.reduceat(values, starts) / counts


def draw_answers(weights: Weights, answers: list[tuple[str, Array, int, float, bool]], path: Path) -> None:
    """Each has its file, image, class, confidence, and whether it is unsure."""
    names, columns = _labels(weights.labels), min(len(answers), ANSWER_COLUMNS)
    rows = -(-len(answers) // columns)
    captions = [
        f"{names[answer]}, {sure:.0%}" + ", unsure" * unsure for _, _, answer, sure, unsure in answers
    ]
    shown = _explained(weights, [each[:3] for each in answers], captions)
    _save(
        lambda figure: _draw_gallery(figure, "", shown, (rows, columns)),
        (3 * columns + 0.4, 2.1 * rows + 0.3),
        path,
    )


def draw_evaluation(weights: Weights, confusion: Confusion, path: Path) -> None:
    test, names, wrong = confusion.test, _labels(confusion.names), confusion.mistakes()
    worst, pictures, captions = wrong[: np.prod(GALLERY)], [], []
    for place in worst:
        (file, number), answer = test.origin(place), confusion.answers[place]
        pictures.append((f"{file}, {number}" if number else file, test.images[place], answer))
        label, gap = names[confusion.labels[place]], " " if max(map(len, names)) <= 10 else "\n"
        captions.append(f"{label}{gap}as {names[answer]}, {confusion.confidence[place]:.0%}")
    mistakes = _explained(weights, pictures, captions)
    filters: list[Panel] = [] if weights.metadata.frozen else [(each, None, "") for each in _filters(weights)]

    def draw(figure: Any) -> None:
        ratios = (7, 12, 3) if filters else (7, 13)
        left, middle, *right = figure.subfigures(1, len(ratios), width_ratios=ratios)
        left.suptitle(f"Confusion: {len(wrong) / len(test):.2%} error")
        _draw_matrix(left.subplots(), confusion.matrix(MOST_CELLS), names)
        _draw_gallery(middle, "Most confident mistakes" if mistakes else "No mistakes", mistakes, GALLERY)
        for part in right:
            _draw_gallery(part, "First layer's filters", filters, (7, 3), "RdBu_r")

    _save(draw, (22, 8), path)


def _explained(weights: Weights, pictures: list[tuple[str, Array, int]], captions: list[str]) -> list[Panel]:
    """From each one's file, image and answer. Of a long path, the end says most."""
    panels = []
    for (file, image, answer), caption in zip(pictures, captions, strict=True):
        name = printable("/".join(Path(file).parts[-2:]))
        name = (name if len(name) <= LONGEST_FILE else f"…{name[1 - LONGEST_FILE :]}").replace("$", r"\$")
        panels.append((image / 255, heat_map(weights, image, answer), f"{name}\n{caption}"))
    return panels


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
    elif values.ndim != 4:
        values = values[:, None]
    values = values[: np.prod(GALLERY)]
    return 0.5 + values / (2 * np.abs(values).max() + 1e-30)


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


def _with_heat_map(pixels: Array, heat: Array) -> Array:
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
    import matplotlib
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context({"text.usetex": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(inches, layout="constrained")
        draw(figure)
        figure.savefig(picture, format="png", dpi=90)
    write_outputs({path: picture.getvalue()})
