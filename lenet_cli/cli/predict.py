"""`lenet-train predict`: a saved network's answer for each picture."""

import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, json_option, option, quiet_option, shared
from lenet_cli.cli.stored import stored_options, stored_start
from lenet_cli.config.flags import DATA, HARDWARE, check_flags
from lenet_cli.system.errors import LenetError

if TYPE_CHECKING:
    from lenet_cli.data.files import File

log = logging.getLogger(__name__)

READING = "encoding", "label_column"  # the data flags that say how to read a table
EPILOG = """\
Examples:
  lenet-train predict number.jpg --show
  lenet-train predict photos/ --json
  lenet-train predict photos/ --plot=why.png
  lenet-train predict photos/ --sort_into=sorted --min_confidence=0.9
  lenet-train predict test.csv --output=submission.csv
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("files", nargs=-1, metavar="FILE...")
@stored_options
@option("raw", bool, "Only resize pictures; do not make them look like the training strokes.", DATA)
@option("min_confidence", float, "Also mark the answers below this confidence, from 0 to 1, as unsure.")
@option("show", bool, "Draw what the network saw.")
@option("plot", str, "Draw the pictures as a PNG, with a heat map of what decided each.", metavar="FILE")
@option("output", str, "Write the answers as CSV; for a table, as Kaggle takes them.", metavar="FILE")
@option(
    "sort_into", str, "Copy the pictures into a folder for each class, and one for the unsure.", metavar="DIR"
)
@json_option
@quiet_option
@shared("tta", *READING, *HARDWARE)
def command(
    files: tuple[str, ...],
    raw: bool | None,
    min_confidence: float | None,
    show: bool | None,
    plot: str | None,
    output: str | None,
    sort_into: str | None,
    json: bool | None,
    **flags: Any,
) -> int:
    """Classify pictures, folders and archives of them, and IDX, NumPy, Parquet or unlabelled CSV files."""
    from lenet_cli.backends.choice import Hardware
    from lenet_cli.cli import plots, prediction_outputs
    from lenet_cli.evaluation.predicting import predict_files
    from lenet_cli.evaluation.scoring import Scorer
    from lenet_cli.evaluation.unlabelled import list_files
    from lenet_cli.storage.outputs import check_outputs
    from lenet_cli.system.paths import user_path

    _check_arguments(files, sort_into, min_confidence)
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
    if paths := [user_path(name) for name in (output, plot) if name is not None]:
        named = [*map(user_path, files), *map(user_path, metadata.data.values())]
        inputs = [*flag_files(), *start.inputs, *named]
        inputs += [file.path for file in found if not isinstance(file, LenetError)]
        if output is not None and _may_be_labels(user_path(output), named):
            inputs.append(user_path(output))
        check_outputs(paths, inputs)

    printed = prediction_outputs.printed_outputs(
        show=bool(show), as_json=bool(json), has_sheet=output is not None
    )
    written: list[prediction_outputs.AnswerOutput] = []
    if output is not None:
        written.append(prediction_outputs.Sheet(user_path(output)))
    if sort_into is not None:
        written.append(prediction_outputs.Folders(user_path(sort_into), weights.labels))
    if picture:
        written.append(prediction_outputs.Plot(picture, weights))

    scorer = Scorer(weights, Hardware.of(given), given.get("tta"))
    results = predict_files(
        scorer, found, metadata, with_probabilities=bool(json), min_confidence=min_confidence or 0
    )
    return prediction_outputs.deliver(results, printed, written)


def _check_arguments(files: tuple[str, ...], sort_into: str | None, min_confidence: float | None) -> None:
    if not files:
        raise LenetError("predict needs something to read; try: lenet-train predict digit.png")
    if sort_into == "":
        raise LenetError("--sort_into is empty; name a folder, or . for this one")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise LenetError(f"--min_confidence={min_confidence:g} is not from 0 to 1; give 0.9 for 90%")


def _may_be_labels(output: Path, folders: list[Path]) -> bool:
    """Tell whether a file lies among the data and is not our own answers. It may then be the labels."""
    if not output.is_file():
        return False
    if not any(output.resolve().is_relative_to(each.resolve()) for each in folders):
        return False
    with suppress(OSError), output.open("rb") as file:
        return b"ImageId,Label" not in file.read(16)
    return False


def _to_sort(
    found: list["File | LenetError"], home: Path, classes: tuple[str, ...]
) -> list["File | LenetError"]:
    """Return the files without those that an earlier run has sorted. Refuse any that is not a picture."""
    from lenet_cli.data.formats.registry import is_picture
    from lenet_cli.system.atomic import require_writable

    require_writable(home / "picture")
    files = [each for each in found if not isinstance(each, LenetError)]
    for file in files:
        if not is_picture(file) and file.path.is_file():
            raise LenetError(f"--sort_into copies pictures, and {file} is none; leave it out")
    done = _already_sorted(files, home.resolve(), classes)
    if done and len(done) == len(files):
        raise LenetError(f"--sort_into: the pictures lie in the folders of {home} already; name another")
    if done:
        log.info(f"{len(done):,} pictures lie in the folders of {home} already, and are passed over")
    return [each for each in found if each not in done]


def _already_sorted(files: list["File"], home: Path, classes: tuple[str, ...]) -> set["File"]:
    """Return the files that lie in a folder of `home` which sorting could have made."""
    from lenet_cli.storage.sorting import class_folders

    folders = set(class_folders(home, classes).values())
    # If each class is one character, an answer may be a whole number, whose folder is named like 42 or 4_2.
    are_digits = max(map(len, classes)) == 1
    characters = set("_".join(classes)) if are_digits else set()

    def is_sorted(file: "File") -> bool:
        folder = file.path.parent.resolve()
        is_for_a_number = folder.parent == home and set(folder.name) <= characters
        return folder in folders or is_for_a_number

    return set(filter(is_sorted, files))
