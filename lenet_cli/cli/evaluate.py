"""`lenet-train evaluate`: where a saved network goes wrong."""

import logging
from json import dumps
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, json_option, option, quiet_option, shared
from lenet_cli.cli.stored import data_flags, stored_options, stored_start
from lenet_cli.cli.terminal import result_line, table
from lenet_cli.training.options import DATA_FLAGS, HARDWARE, checked

if TYPE_CHECKING:
    from lenet_cli.inference.confusion import Confusion

log = logging.getLogger(__name__)

MOST_COLUMNS = 64  # of a confusion matrix that is still worth printing
EPILOG = """\
Examples:
  lenet-train evaluate --plot=report.png
  lenet-train evaluate --weights_dir=shapes --data_dir=photos --json
"""


@click.command(cls=Command, epilog=EPILOG)
@stored_options
@shared(*DATA_FLAGS, "tta", *HARDWARE)
@option("plot", str, "Draw the matrix, the worst mistakes and the first filters as a PNG.", metavar="FILE")
@json_option
@quiet_option
def command(json: bool | None, plot: str | None, **flags: Any) -> None:
    """Give the test error, precision and recall by class, and the confusion matrix."""
    from lenet_cli.cli import plots
    from lenet_cli.inference.confusion import Confusion
    from lenet_cli.inference.evaluation import is_at_chance, set_up_evaluation
    from lenet_cli.inference.scoring import best_answers
    from lenet_cli.storage.outputs import require_free

    given = checked(flags)
    picture = None if plot is None else plots.prepare(plot)
    start = stored_start(given)
    weights, test, layout = set_up_evaluation(start, data_flags(given, start))
    if picture:
        require_free(picture, [*flag_files(), *layout.inputs()])
    answers, confidence = best_answers(
        weights, test.images, *(given.get(name) for name in HARDWARE), tta=given.get("tta", False)
    )
    confusion = Confusion.of(weights, test, answers)
    if is_at_chance(int((answers != test.labels).sum()), test.labels, weights.model.classes):
        log.warning(
            "the result is no better than guessing: the network may be untrained, or for other images or "
            "classes; name its own data with the data flags"
        )
    if picture:
        plots.draw_evaluation(weights, test, confidence, confusion, picture)
    if json:
        _print_json(confusion)
    else:
        click.echo(_as_text(confusion))


def _print_json(confusion: "Confusion") -> None:
    """The matrix goes out a row at a time."""
    click.echo(dumps(confusion.summary()).removesuffix("}") + ', "confusion": [', nl=False)
    for place, row in enumerate(confusion.rows()):
        click.echo(", " * bool(place) + dumps(row), nl=False)
    click.echo("]}")


def _as_text(confusion: "Confusion") -> str:
    summary = confusion.summary()
    names = [row["label"] for row in summary["classes"]]
    classes = [["class", "images", "precision", "recall"]] + [
        [row["label"], str(row["images"])]
        + ["-" if row[key] is None else f"{row[key]:.2%}" for key in ("precision", "recall")]
        for row in summary["classes"]
    ]
    parts = [result_line(summary["test_errors"], summary["test_images"]), table(classes)]
    if len(names) > MOST_COLUMNS:
        return "\n\n".join([*parts, f"The confusion matrix has {len(names)} columns; --json gives it."])
    rows = [[name, *map(str, counts)] for name, counts in zip(names, confusion.rows(), strict=True)]
    return "\n\n".join([*parts, "True class down, answer across:\n" + table([["", *names], *rows])])
