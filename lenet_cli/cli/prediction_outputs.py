"""Where the answers of `predict` go. Each output takes them one at a time, and keeps only what it needs."""

import json
import logging
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import click

from lenet_cli.cli import plots
from lenet_cli.cli.sheets import as_csv
from lenet_cli.cli.terminal import printable
from lenet_cli.data.files import File
from lenet_cli.evaluation.predicting import Predicted
from lenet_cli.model.weights import Weights
from lenet_cli.storage.outputs import write_outputs
from lenet_cli.storage.sorting import sort_into
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.progress import above_progress

log = logging.getLogger(__name__)

SHADES = " .:-=+*#%@"  # from black to white


class AnswerOutput:
    """The base class of the destinations for answers."""

    def add(self, result: Predicted) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        """Write what has been added, which after Ctrl-C is only a part."""


def printed_outputs(*, show: bool, as_json: bool, has_sheet: bool) -> list[AnswerOutput]:
    """Choose what is printed. A CSV file takes the place of the lines, unless drawings need them."""
    outputs: list[AnswerOutput] = [Drawings(on_standard_error=as_json)] if show else []
    if as_json:
        outputs.append(JsonList())
    elif show or not has_sheet:
        outputs.append(Lines())
    return outputs


def deliver(
    results: Iterable[Predicted | LenetError], printed: list[AnswerOutput], written: list[AnswerOutput]
) -> int:
    """Give every result to the outputs, and return the exit status. Ctrl-C keeps the answers so far."""
    status = 0
    printing_error = None
    with ExitStack() as finishing:
        for output in reversed(printed + written):
            finishing.callback(output.finish)
        for result in results:
            if isinstance(result, LenetError):
                log.error("%s", result)
                status = Exit.BAD_INPUT
                continue
            _add_to_all(written, result)
            if printing_error:
                continue
            try:
                _add_to_all(printed, result)
            except OSError as error:  # a closed pipe must not cut the files short
                if not written:
                    raise
                printing_error = error
    if printing_error:
        raise printing_error
    return status


def _add_to_all(outputs: list[AnswerOutput], result: Predicted) -> None:
    for output in outputs:
        output.add(result)


class Drawings(AnswerOutput):
    """Prints what the network saw, drawn in characters."""

    def __init__(self, *, on_standard_error: bool) -> None:
        self._on_standard_error = on_standard_error

    def add(self, result: Predicted) -> None:
        for image in result.seen:
            levels = (image.mean(axis=0) * len(SHADES) / 256).astype(int)
            lines = ("".join(SHADES[level] * 2 for level in row).rstrip() for row in levels)
            with above_progress():
                click.echo("\n".join(lines), err=self._on_standard_error)


class Lines(AnswerOutput):
    """Prints a line for each answer."""

    def add(self, result: Predicted) -> None:
        for row in result.answer.rows:
            line = f"{result.name}: {row.label} ({row.confidence:.1%})" + (", unsure" if row.unsure else "")
            with above_progress():
                click.echo(printable(line))


class JsonList(AnswerOutput):
    """Prints the answers as one JSON list, an item at a time."""

    def __init__(self) -> None:
        self._has_begun = False

    def add(self, result: Predicted) -> None:
        answer = result.answer
        fields = {
            "file": str(result.file),
            "label": answer.label,
            "confidence": answer.confidence,
            "unsure": answer.unsure,
            "probabilities": None if answer.probabilities is None else answer.probabilities.tolist(),
            "digits": [
                {"label": part.label, "confidence": part.confidence, "row": digit.row, "box": digit.box}
                for digit, part in zip(answer.digits, answer.parts, strict=False)
            ],
        }
        text = (", " if self._has_begun else "[") + json.dumps(fields)
        self._has_begun = True
        click.echo(text, nl=False)

    def finish(self) -> None:
        click.echo("]" if self._has_begun else "[]")


class Sheet(AnswerOutput):
    """Writes a CSV file. It has Kaggle's two columns, and two more if any of the images is a picture."""

    COLUMNS = "ImageId", "Label", "Confidence", "Unsure"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: list[tuple[object, ...]] = []
        self._has_pictures = False

    def add(self, result: Predicted) -> None:
        answer = result.answer
        is_picture = result.number is None
        self._has_pictures |= is_picture
        name = Path(str(result.file)) if is_picture else len(self._rows) + 1
        unsure = "" if answer.unsure is None else str(answer.unsure).lower()
        self._rows.append((name, answer.label, f"{answer.confidence:.4f}", unsure))

    def finish(self) -> None:
        width = len(self.COLUMNS) if self._has_pictures else 2
        if self._rows:
            write_outputs({self._path: as_csv(row[:width] for row in (self.COLUMNS, *self._rows))})


class Folders(AnswerOutput):
    """Copies the pictures into a folder for each class."""

    def __init__(self, home: Path, classes: tuple[str, ...]) -> None:
        self._home = home
        self._classes = classes
        self._pictures: list[tuple[File, str | None]] = []

    def add(self, result: Predicted) -> None:
        self._pictures.append((result.file, None if result.answer.unsure else result.answer.label))

    def finish(self) -> None:
        labels = (label for _, label in self._pictures if label)  # one may be a number of several digits
        if self._pictures:
            sort_into(self._home, self._pictures, [*dict.fromkeys([*self._classes, *labels])])


class Plot(AnswerOutput):
    """Draws the first pictures with their heat maps."""

    def __init__(self, path: Path, weights: Weights) -> None:
        self._path = path
        self._weights = weights
        self._panels: list[plots.Answered] = []
        self._count = 0

    def add(self, result: Predicted) -> None:
        for image, part in zip(result.seen, result.answer.parts, strict=True):
            self._count += 1
            if self._count <= plots.MOST_ANSWERS:
                is_unsure = bool(result.answer._replace(parts=[part]).unsure)
                self._panels.append((result.name, image.copy(), part.output, part.confidence, is_unsure))

    def finish(self) -> None:
        if self._count > plots.MOST_ANSWERS:
            log.info(f"--plot: drawing the first {plots.MOST_ANSWERS} of the {self._count:,} pictures")
        if self._panels:
            plots.draw_answers(self._weights, self._panels, self._path)
