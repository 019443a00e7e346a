"""`lenet-train predict`: a saved network's answer for each picture."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, json_option, option, print_json, quiet_option, shared
from lenet_cli.cli.sheets import as_csv
from lenet_cli.cli.stored import stored_options, stored_start
from lenet_cli.cli.terminal import printable
from lenet_cli.config.flags import DATA, HARDWARE, check_flags
from lenet_cli.system.errors import Exit, LenetError

if TYPE_CHECKING:
    from lenet_cli.data.files import File
    from lenet_cli.evaluation.answers import Answer

log = logging.getLogger(__name__)

READING = "encoding", "label_column"
SHADES = " .:-=+*#%@"
EPILOG = """\
Examples:
  lenet-train predict number.jpg --show
  lenet-train predict photos/ --json
  lenet-train predict photos/ --plot=why.png
  lenet-train predict photos/ --sort_into=sorted
  lenet-train predict test.csv --output=submission.csv
"""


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
    from lenet_cli.backends.choice import Hardware
    from lenet_cli.cli import plots
    from lenet_cli.evaluation.answers import answers
    from lenet_cli.evaluation.scoring import Scorer
    from lenet_cli.evaluation.unlabelled import joined, list_files, read_unlabelled
    from lenet_cli.storage import sorting
    from lenet_cli.storage.outputs import check_outputs, write_outputs
    from lenet_cli.system.paths import user_path

    if not files:
        raise LenetError("predict needs something to read; try: lenet-train predict digit.png")
    if sort_into == "":
        raise LenetError("--sort_into is empty; name a folder, or . for this one")
    given = check_flags(flags)
    picture = None if plot is None else plots.prepare(plot)
    start = stored_start(given)
    weights = start.network()
    assert weights
    metadata = replace(weights.metadata, preparation="resize") if raw else weights.metadata
    reading = {name: given[name] for name in READING if name in given}
    metadata = replace(metadata, data={**metadata.data, **reading})
    found = list_files(files, metadata)
    if sort_into is not None:
        found = _to_sort(found, user_path(sort_into), weights.labels)
    if outputs := [user_path(name) for name in (output, plot) if name is not None]:
        inside = (file.path for file in found if not isinstance(file, LenetError))
        named = [*map(user_path, files), *map(user_path, metadata.data.values())]
        inputs_near = [] if output is None else _others_file(user_path(output), named)
        check_outputs(outputs, [*flag_files(), *start.inputs, *named, *inside, *inputs_near])
    items, status = [], 0
    for item in read_unlabelled(found, metadata):
        if isinstance(item, LenetError):
            log.error("%s", item)
            status = Exit.BAD_INPUT
        else:
            items.append(item)
    if not items:
        if json:
            print_json([])
        return status
    inputs = joined([item.inputs for item in items], items[0].file)
    scorer = Scorer(weights, Hardware.of(given), given.get("tta"))
    read = answers(scorer, inputs, in_full=bool(json))
    origins = [  # each one's file, and its number from 1 if that holds many
        (item.file, None if item.is_picture else place + 1)
        for item in items
        for place in range(len(item.inputs.images))
    ]
    if sort_into is not None:
        folders = [None if each.unsure else each.label for each in read]
        classes = [*dict.fromkeys([*weights.labels, *filter(None, folders)])]
        sorting.sort_into(
            user_path(sort_into), zip((item.file for item in items), folders, strict=True), classes
        )
    if output is not None:
        ids = (
            Path(str(file)) if number is None else place for place, (file, number) in enumerate(origins, 1)
        )
        rows = zip(ids, (each.label for each in read), strict=True)
        write_outputs({user_path(output): as_csv([("ImageId", "Label"), *rows])})
    panels = []
    for place, ((file, number), answer) in enumerate(zip(origins, read, strict=True)):
        name = f"{file}, image {number}" if number else str(file)
        if show:
            click.echo("\n".join(map(_drawing, _seen(answer, inputs.images[place]))), err=bool(json))
        if picture and place < plots.MOST_ANSWERS:
            parts = zip(_seen(answer, inputs.images[place]), answer.parts, strict=True)
            panels += [
                (name, image, each.output, each.confidence, bool(each.unsure)) for image, each in parts
            ]
        for row in answer.rows if not json and (output is None or show) else ():
            click.echo(
                printable(f"{name}: {row.label} ({row.confidence:.1%})" + ", unsure" * bool(row.unsure))
            )
    if json:
        print_json(
            [{"file": str(file), **_as_json(each)} for (file, _), each in zip(origins, read, strict=True)]
        )
    if picture:
        if (count := sum(len(each.parts) for each in read)) > plots.MOST_ANSWERS:
            log.info(f"--plot: drawing the first {plots.MOST_ANSWERS} of the {count:,} pictures")
        plots.draw_answers(weights, panels[: plots.MOST_ANSWERS], picture)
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
    from lenet_cli.data.formats.registry import is_picture
    from lenet_cli.storage.sorting import class_folders
    from lenet_cli.system.atomic import require_writable

    require_writable(home / "picture")
    files = [each for each in found if not isinstance(each, LenetError)]
    if other := next((each for each in files if not is_picture(each) and each.path.is_file()), None):
        raise LenetError(f"--sort_into copies pictures, and {other} is none; leave it out")
    folders = {*class_folders(home.resolve(), classes).values()}
    in_numbers = (
        {*"_".join(classes)} if max(map(len, classes)) == 1 else set()
    )  # the characters of their folders
    parents = {each.path.parent.resolve() for each in files}
    folders |= {each for each in parents if each.parent == home.resolve() and {*each.name} <= in_numbers}
    done = {each for each in files if each.path.parent.resolve() in folders}
    if done and len(done) == len(files):
        raise LenetError(f"--sort_into: the pictures lie in the folders of {home} already; name another")
    if done:
        log.info(f"{len(done):,} pictures lie in the folders of {home} already, and are passed over")
    return [each for each in found if each not in done]


def _seen(answer: "Answer", whole: Any) -> list[Any]:
    """The network's input for each part of the answer."""
    return [digit.image for digit in answer.digits] or [whole]


def _as_json(answer: "Answer") -> dict[str, Any]:
    return {
        "label": answer.label,
        "confidence": answer.confidence,
        "unsure": answer.unsure,
        "probabilities": None if answer.parts[1:] else answer.parts[0].probabilities,
        "digits": [
            {"label": part.label, "confidence": part.confidence, "row": digit.row, "box": digit.box}
            for digit, part in zip(answer.digits, answer.parts, strict=False)
        ],
    }


def _drawing(image: Any) -> str:
    levels = (image.mean(axis=0) * len(SHADES) / 256).astype(int)
    return "\n".join("".join(SHADES[level] * 2 for level in row).rstrip() for row in levels)
