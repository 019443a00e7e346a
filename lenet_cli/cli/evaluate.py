"""`lenet-train evaluate`: where a saved network goes wrong."""

from typing import Any

import click

from lenet_cli.cli.command import Command, json_option, option, print_json, quiet_option, shared
from lenet_cli.cli.stored import load_test_set, stored_options
from lenet_cli.cli.terminal import result_line, table
from lenet_cli.training.options import HARDWARE, SOURCES, checked

MOST_COLUMNS = 64  # of a confusion matrix that is still worth printing
EPILOG = """\
Examples:
  lenet-train evaluate --plot=report.png
  lenet-train evaluate --weights_dir=shapes --data_dir=photos --json
"""


@click.command(cls=Command, epilog=EPILOG)
@stored_options
@shared(*SOURCES, *HARDWARE)
@option("plot", str, "Draw the matrix, the worst mistakes and the first filters as a PNG.", metavar="FILE")
@json_option
@quiet_option
def command(json: bool | None, plot: str | None, **flags: Any) -> None:
    """Give the test error, precision and recall by class, and the confusion matrix."""
    from lenet_cli.cli import plots
    from lenet_cli.inference.confusion import Confusion
    from lenet_cli.inference.scoring import class_probabilities

    given = checked(flags)
    picture = None if plot is None else plots.prepare(plot)
    weights, test = load_test_set(given)
    probabilities = class_probabilities(weights, test.images, *(given.get(name) for name in HARDWARE))
    confusion = Confusion.of(weights, test, probabilities.argmax(axis=1))
    if json:
        print_json(confusion.summary())
    else:
        click.echo(_as_text(confusion.summary()))
    if picture:
        plots.draw_evaluation(weights, test, probabilities, confusion, picture)


def _as_text(summary: dict[str, Any]) -> str:
    names = [row["label"] for row in summary["classes"]]
    classes = [["class", "images", "precision", "recall"]] + [
        [row["label"], str(row["images"])]
        + ["-" if row[key] is None else f"{row[key]:.2%}" for key in ("precision", "recall")]
        for row in summary["classes"]
    ]
    parts = [result_line(summary["test_errors"], summary["test_images"]), table(classes)]
    if len(names) > MOST_COLUMNS:
        return "\n\n".join([*parts, f"The confusion matrix has {len(names)} columns; --json gives it."])
    rows = [[name, *map(str, counts)] for name, counts in zip(names, summary["confusion"], strict=True)]
    return "\n\n".join([*parts, "True class down, answer across:\n" + table([["", *names], *rows])])
