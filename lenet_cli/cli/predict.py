"""`lenet-train predict`: a saved network's answer for each picture."""

import csv
import io
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from lenet_cli.cli.command import Command, json_option, option, print_json, quiet_option, shared
from lenet_cli.cli.stored import load_stored, stored_options
from lenet_cli.cli.terminal import printable
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.options import DATA, HARDWARE, checked

if TYPE_CHECKING:
    from lenet_cli.inference.unlabelled import Unlabelled

log = logging.getLogger(__name__)

SHADES = " .:-=+*#%@"
EPILOG = """\
Examples:
  lenet-train predict digit.jpg --show
  lenet-train predict photos/ --json
  lenet-train predict test.csv --output=submission.csv
"""


class Answer(NamedTuple):
    file: str
    place: int | None  # from 1, in a file of many images
    image: Any
    label: str
    probabilities: Any


@click.command(cls=Command, epilog=EPILOG)
@click.argument("files", nargs=-1, metavar="FILE...")
@stored_options
@option("raw", bool, "Only resize pictures; do not make them look like the training strokes.", DATA)
@option("show", bool, "Draw what the network saw.")
@option("output", str, "Write ImageId,Label rows, as Kaggle takes them.", metavar="FILE")
@json_option
@quiet_option
@shared(*HARDWARE)
def command(
    files: tuple[str, ...],
    raw: bool | None,
    show: bool | None,
    output: str | None,
    json: bool | None,
    **flags: Any,
) -> int:
    """Classify pictures (PNG, JPEG, PGM), folders of them, and IDX, NumPy or unlabelled CSV files."""
    import numpy as np

    from lenet_cli.inference.scoring import class_probabilities
    from lenet_cli.inference.unlabelled import read_unlabelled
    from lenet_cli.storage.checkpoint import is_checkpoint
    from lenet_cli.system.atomic import require_writable, write_files
    from lenet_cli.system.paths import user_path

    if not files:
        raise LenetError("predict needs something to read; try: lenet-train predict digit.png")
    given = checked(flags)
    weights = load_stored(given)
    if output is not None:
        if is_checkpoint(user_path(output)) or user_path(output).suffix in (".bin", ".json"):
            raise LenetError(
                f"--output: {output} may be part of a saved network; choose a name such as answers.csv"
            )
        require_writable(user_path(output))
    inputs, status = [], 0
    for item in read_unlabelled(files, weights.model.input_shape, weights.preparation, raw=bool(raw)):
        if isinstance(item, LenetError):
            log.error("%s", item)
            status = Exit.BAD_INPUT
        else:
            inputs.append(item)
    if output is not None and user_path(output).resolve() in {item.path.resolve() for item in inputs}:
        raise LenetError(f"--output: {output} is also a file to read; choose another name")
    answers = []
    if inputs:
        images = np.concatenate([item.images for item in inputs])
        probabilities = class_probabilities(weights, images, *(given.get(name) for name in HARDWARE))
        answers = list(_answers(inputs, probabilities, weights.labels))

    for answer in answers:
        if show:
            click.echo(_drawing(answer.image), err=bool(json))
        if not json and (output is None or show):
            name = answer.file if answer.place is None else f"{answer.file}, image {answer.place}"
            click.echo(printable(f"{name}: {answer.label} ({answer.probabilities.max():.1%})"))
    if json:
        print_json([_as_json(answer) for answer in answers])
    if output is not None and answers:
        write_files({user_path(output): _submission(answers)})
        log.info("Wrote %s", output)
    return status


def _answers(inputs: list["Unlabelled"], probabilities: Any, labels: tuple[str, ...]) -> Iterator[Answer]:
    rows = iter(probabilities)
    for item in inputs:
        for place, (image, row) in enumerate(zip(item.images, rows, strict=False), 1):
            yield Answer(str(item.path), None if item.is_picture else place, image, labels[row.argmax()], row)


def _as_json(answer: Answer) -> dict[str, Any]:
    chances = answer.probabilities.tolist()
    return {"file": answer.file, "label": answer.label, "confidence": max(chances), "probabilities": chances}


def _submission(answers: list[Answer]) -> bytes:
    """Rows of a table are numbered from 1, and pictures go by their names."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("ImageId", "Label"))
    for number, answer in enumerate(answers, 1):
        cells = answer.file if answer.place is None else str(number), answer.label
        # A spreadsheet would run a name such as =1+1 as a formula.
        writer.writerow("'" * cell.startswith(("=", "+", "-", "@")) + cell for cell in map(printable, cells))
    return text.getvalue().encode()


def _drawing(image: Any) -> str:
    levels = (image.mean(axis=0) * len(SHADES) / 256).astype(int)
    return "\n".join("".join(SHADES[level] * 2 for level in row).rstrip() for row in levels)
