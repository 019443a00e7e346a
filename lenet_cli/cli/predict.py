"""`lenet-train predict`: a saved network's answer for each picture."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from lenet_cli.cli.command import Command, flag_files, json_option, option, print_json, quiet_option, shared
from lenet_cli.cli.sheets import as_csv
from lenet_cli.cli.stored import stored_options, stored_start
from lenet_cli.cli.terminal import printable
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.options import DATA, HARDWARE, checked

if TYPE_CHECKING:
    from lenet_cli.datasets.files import File
    from lenet_cli.inference.unlabelled import Unlabelled

log = logging.getLogger(__name__)

READING = "encoding", "label_column"
SHADES = " .:-=+*#%@"
EPILOG = """\
Examples:
  lenet-train predict digit.jpg --show
  lenet-train predict photos/ --json
  lenet-train predict photos/ --plot=why.png
  lenet-train predict photos/ --sort_into=sorted
  lenet-train predict test.csv --output=submission.csv
"""


class Answer(NamedTuple):
    file: str
    place: int | None  # from 1, in a file of many images
    output: int
    label: str
    confidence: float
    unsure: bool | None  # None: the network has no record to tell by
    probabilities: list[float] | None  # kept only for --json

    @property
    def name(self) -> str:
        return self.file if self.place is None else f"{self.file}, image {self.place}"


@click.command(cls=Command, epilog=EPILOG)
@click.argument("files", nargs=-1, metavar="FILE...")
@stored_options
@option("raw", bool, "Only resize pictures; do not make them look like the training strokes.", DATA)
@option("show", bool, "Draw what the network saw.")
@option("plot", str, "Draw the pictures as a PNG, with a heat map of what decided each.", metavar="FILE")
@option("output", str, "Write ImageId,Label rows, as Kaggle takes them.", metavar="FILE")
@option(
    "sort_into", str, "Copy the pictures into a folder for each class, and one for the unsure.", metavar="DIR"
)
@json_option
@quiet_option
@shared("tta", *READING, *HARDWARE)
def command(
    files: tuple[str, ...],
    raw: bool | None,
    show: bool | None,
    plot: str | None,
    output: str | None,
    sort_into: str | None,
    json: bool | None,
    **flags: Any,
) -> int:
    """Classify pictures, folders and archives of them, and IDX, NumPy, Parquet or unlabelled CSV files."""
    from lenet_cli.cli import plots
    from lenet_cli.inference.scoring import probability_batches
    from lenet_cli.inference.unlabelled import joined, list_files, read_unlabelled
    from lenet_cli.storage import sorting
    from lenet_cli.storage.outputs import check_outputs, write_outputs
    from lenet_cli.system.paths import user_path

    if not files:
        raise LenetError("predict needs something to read; try: lenet-train predict digit.png")
    if sort_into == "":
        raise LenetError("--sort_into is empty; name a folder, or . for this one")
    given = checked(flags)
    picture = None if plot is None else plots.prepare(plot)
    start = stored_start(given)
    weights = start.network()
    assert weights
    record = replace(weights.record, preparation="resize") if raw else weights.record
    reading = {name: given[name] for name in READING if name in given}
    record = replace(record, data={**record.data, **reading})
    found = list_files(files, record)
    if sort_into is not None:
        found = _to_sort(found, user_path(sort_into), weights.labels)
    if outputs := [user_path(name) for name in (output, plot) if name is not None]:
        inside = (file.path for file in found if not isinstance(file, LenetError))
        named = [*map(user_path, files), *map(user_path, record.data.values())]
        inputs_near = [] if output is None else _others_file(user_path(output), named)
        check_outputs(outputs, [*flag_files(), *start.inputs, *named, *inside, *inputs_near])
    inputs, status = [], 0
    for item in read_unlabelled(found, record):
        if isinstance(item, LenetError):
            log.error("%s", item)
            status = Exit.BAD_INPUT
        else:
            inputs.append(item)
    answers = []
    if inputs:
        images = joined(inputs, record)
        batches = probability_batches(
            weights, images, *(given.get(name) for name in HARDWARE), tta=given.get("tta"), doubts=True
        )
        answers = list(_answers(inputs, batches, weights.labels, bool(json)))

    if sort_into is not None:
        classes = (None if each.unsure else each.label for each in answers)
        sorting.sort_into(
            user_path(sort_into), zip((each.file for each in inputs), classes, strict=True), weights.labels
        )
    if output is not None and answers:
        write_outputs({user_path(output): _submission(answers)})
    for place, answer in enumerate(answers):
        if show:
            click.echo(_drawing(images[place]), err=bool(json))
        if not json and (output is None or show):
            click.echo(
                printable(
                    f"{answer.name}: {answer.label} ({answer.confidence:.1%})"
                    + ", unsure" * bool(answer.unsure)
                )
            )
    if json:
        fields = "file", "label", "confidence", "unsure", "probabilities"
        print_json([{name: getattr(answer, name) for name in fields} for answer in answers])
    if picture and answers:
        if len(answers) > plots.MOST_ANSWERS:
            log.info(f"--plot: drawing the first {plots.MOST_ANSWERS} of the {len(answers):,} pictures")
        shown = [
            (each.name, images[place], each.output, each.confidence, bool(each.unsure))
            for place, each in enumerate(answers[: plots.MOST_ANSWERS])
        ]
        plots.draw_answers(weights, shown, picture)
    return status


def _others_file(output: Path, folders: list[Path]) -> list[Path]:
    """The output, if it lies among the data and holds no answers: it may well be the list of labels."""
    if not (output.is_file() and any(output.resolve().is_relative_to(each.resolve()) for each in folders)):
        return []
    with suppress(OSError), output.open("rb") as file:
        return [output] * (b"ImageId,Label" not in file.read(16))
    return []


def _to_sort(
    found: list["File | LenetError"], home: Path, classes: tuple[str, ...]
) -> list["File | LenetError"]:
    """Without what an earlier run has sorted."""
    from lenet_cli.datasets.formats.detection import is_picture
    from lenet_cli.storage.sorting import class_folders
    from lenet_cli.system.atomic import require_writable

    require_writable(home / "picture")
    files = [each for each in found if not isinstance(each, LenetError)]
    if other := next((each for each in files if not is_picture(each) and each.path.is_file()), None):
        raise LenetError(f"--sort_into copies pictures, and {other} is none; leave it out")
    folders = {*class_folders(home.resolve(), classes).values()}
    done = {each for each in files if each.path.parent.resolve() in folders}
    if done and len(done) == len(files):
        raise LenetError(f"--sort_into: the pictures lie in the folders of {home} already; name another")
    if done:
        log.info(f"{len(done):,} pictures lie in the folders of {home} already, and are passed over")
    return [each for each in found if each not in done]


def _answers(
    inputs: list["Unlabelled"], batches: Iterator[Any], labels: tuple[str, ...], in_full: bool
) -> Iterator[Answer]:
    places = ((item, place) for item in inputs for place in range(len(item.images)))
    rows = (
        pair
        for rows, unsure in batches
        for pair in itertools.zip_longest(rows, [] if unsure is None else unsure.tolist())
    )
    for (row, unsure), (item, place) in zip(rows, places, strict=True):
        number, probabilities = None if item.is_picture else place + 1, row.tolist() if in_full else None
        output, confidence = int(row.argmax()), float(row.max())
        yield Answer(str(item.file), number, output, labels[output], confidence, unsure, probabilities)


def _submission(answers: list[Answer]) -> bytes:
    """Rows of a table are numbered from 1, and pictures go by their names."""
    rows = (
        (Path(each.file) if each.place is None else number, each.label)
        for number, each in enumerate(answers, 1)
    )
    return as_csv([("ImageId", "Label"), *rows])


def _drawing(image: Any) -> str:
    levels = (image.mean(axis=0) * len(SHADES) / 256).astype(int)
    return "\n".join("".join(SHADES[level] * 2 for level in row).rstrip() for row in levels)
