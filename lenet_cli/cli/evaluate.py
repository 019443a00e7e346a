"""`lenet-train evaluate`: where a saved network goes wrong."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, json_option, option, quiet_option, shared
from lenet_cli.cli.sheets import as_csv
from lenet_cli.cli.stored import data_flags, stored_options, stored_start
from lenet_cli.cli.terminal import interval_line, recalls_line, result_line, table
from lenet_cli.config.flags import DATA, DATA_FLAGS, HARDWARE, check_flags

if TYPE_CHECKING:
    from lenet_cli.evaluation.confusion import Confusion

log = logging.getLogger(__name__)

FEW_CLASSES = 20  # whose confusion matrix is always printed
WIDEST_MATRIX = 160  # characters, for more classes than that
MOST_PAIRS = 15  # that are printed in place of a wider one
MISTAKE_FIELDS = "file", "image", "label", "answer", "confidence"
EPILOG = """\
Examples:
  lenet-train evaluate --plot=report.png
  lenet-train evaluate --weights_dir=shapes --data_dir=photos --mistakes=wrong.csv
"""


@click.command(cls=Command, epilog=EPILOG)
@stored_options
@shared(*DATA_FLAGS, "tta", *HARDWARE)
@option("plot", str, "Draw the matrix, and the worst mistakes with heat maps, as a PNG.", metavar="FILE")
@option("mistakes", str, "List the misread images as CSV, surest first.", metavar="FILE")
@option("raw", bool, "Only resize images; do not make them look like the training strokes.", DATA)
@json_option
@quiet_option
def command(
    json: bool | None, raw: bool | None, plot: str | None, mistakes: str | None, **flags: Any
) -> None:
    """Give the test error, precision and recall by class, and the confusion matrix."""
    from lenet_cli.backends.choice import Hardware
    from lenet_cli.cli import plots
    from lenet_cli.evaluation.confusion import Confusion
    from lenet_cli.evaluation.metrics import is_at_chance
    from lenet_cli.evaluation.setup import held_out_answers, set_up_evaluation
    from lenet_cli.storage.outputs import check_outputs, write_outputs
    from lenet_cli.system.paths import user_path

    given = check_flags(flags)
    picture = None if plot is None else plots.prepare(plot)
    start = stored_start(given)
    weights, test, layout = set_up_evaluation(start, data_flags(given), raw=bool(raw))
    sheet = None if mistakes is None else user_path(mistakes)
    check_outputs(
        [path for path in (picture, sheet) if path], [*flag_files(), *start.inputs, *layout.inputs()]
    )
    answers, confidence = held_out_answers(weights, test, Hardware.of(given), tta=given.get("tta"))
    confusion = Confusion.of(weights, test, answers, confidence)
    if is_at_chance(int((answers != test.labels).sum()), test.labels, weights.model.classes):
        log.warning(
            "the result is no better than guessing: the network may be untrained, or for other images or "
            "classes; name its own data with the data flags"
        )
    rows = (
        (Path(file), image or "", *names, f"{sure:.4f}") for file, image, *names, sure in _mistakes(confusion)
    )
    with ExitStack() as outputs:  # one that fails stops no other
        if picture:
            outputs.callback(plots.draw_evaluation, weights, confusion, picture)
        if sheet:
            outputs.callback(write_outputs, {sheet: as_csv([MISTAKE_FIELDS, *rows])})
        if json:
            _print_json(confusion)
        else:
            click.echo(_as_text(confusion))


def _mistakes(confusion: "Confusion") -> Iterator[tuple[str, int | None, str, str, float]]:
    for place in confusion.mistakes():
        label, answer = (confusion.names[each[place]] for each in (confusion.labels, confusion.answers))
        yield *confusion.test.origin(place), label, answer, float(confusion.confidence[place])


def _print_json(confusion: "Confusion") -> None:
    """The matrix goes out a row at a time."""
    click.echo(dumps(confusion.summary()).removesuffix("}") + ', "confusion": [', nl=False)
    for place, row in enumerate(confusion.rows()):
        click.echo(", " * bool(place) + dumps(row), nl=False)
    rows = [dict(zip(MISTAKE_FIELDS, row, strict=True)) for row in _mistakes(confusion)]
    click.echo(f'], "mistakes": {dumps(rows)}}}')


def _as_text(confusion: "Confusion") -> str:
    summary = confusion.summary()
    names = [row["label"] for row in summary["classes"]]
    classes = [["class", "images", "precision", "recall"]] + [
        [row["label"], str(row["images"])]
        + ["-" if row[key] is None else f"{row[key]:.2%}" for key in ("precision", "recall")]
        for row in summary["classes"]
    ]
    result = "There is no test error, since the network has trained on all of these images or on copies"
    if summary["test_images"]:
        result = result_line(summary["test_errors"], summary["test_images"])
        result += "\n" + interval_line(summary["test_interval"])
        result += "\n" + recalls_line(summary)
    parts = [result, table(classes)]
    if 3 * len(names) <= WIDEST_MATRIX:  # a column takes at least three
        rows = [[name, *map(str, counts)] for name, counts in zip(names, confusion.rows(), strict=True)]
        matrix = table([["", *names], *rows])
        if len(names) <= FEW_CLASSES or matrix.index("\n") <= WIDEST_MATRIX:
            return "\n\n".join([*parts, "True class down, answer across:\n" + matrix])
    if pairs := [[label, answer, str(count)] for label, answer, count in confusion.pairs(MOST_PAIRS)]:
        parts.append("The most confused pairs:\n" + table([["class", "answer", "images"], *pairs], left=2))
    return "\n\n".join([*parts, f"The confusion matrix has {len(names)} columns; --json gives it."])
