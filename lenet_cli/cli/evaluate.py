"""`lenet-train evaluate`: where a saved network goes wrong."""

import logging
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
    from lenet_cli.evaluation.comparing import Comparison
    from lenet_cli.evaluation.confusion import Confusion
    from lenet_cli.evaluation.setup import Evaluation

    Row = tuple[str, int | None, str, str, float]  # the MISTAKE_FIELDS

log = logging.getLogger(__name__)

FEW_CLASSES = 20  # the confusion matrix of up to this many classes is always printed
WIDEST_MATRIX = 160  # that of more classes is printed if it fits this many characters
MOST_PAIRS = 15  # otherwise, this many of the most confused pairs are printed
MISTAKE_FIELDS = "file", "image", "label", "answer", "confidence"
EPILOG = """\
Examples:
  lenet-train evaluate --plot=report.png
  lenet-train evaluate --weights_dir=shapes --data_dir=photos --mistakes=wrong.csv
  lenet-train evaluate --weights_dir=new --against=old
"""


@click.command(cls=Command, epilog=EPILOG)
@stored_options
@shared(*DATA_FLAGS, "tta", *HARDWARE)
@option("plot", str, "Draw the matrix, and the worst mistakes with heat maps, as a PNG.", metavar="FILE")
@option("mistakes", str, "List the misread images as CSV, surest first.", metavar="FILE")
@option("output", str, "List every scored image as CSV, with each class's probability.", metavar="FILE")
@option("against", str, "Compare with another network: a folder of weights, or a file.", metavar="OTHER")
@option("raw", bool, "Only resize images; do not make them look like the training strokes.", DATA)
@json_option
@quiet_option
def command(
    json: bool | None,
    raw: bool | None,
    plot: str | None,
    mistakes: str | None,
    output: str | None,
    against: str | None,
    **flags: Any,
) -> None:
    """Give the test error, precision and recall by class, and the confusion matrix."""
    from lenet_cli.cli import plots
    from lenet_cli.evaluation.comparing import compare
    from lenet_cli.evaluation.setup import set_up_evaluation, set_up_other_network
    from lenet_cli.storage.outputs import check_outputs, write_outputs
    from lenet_cli.storage.starting_point import StartingPoint
    from lenet_cli.system.paths import user_path

    given = check_flags(flags)
    picture = None if plot is None else plots.prepare(plot)
    start = stored_start(given)
    other = None if against is None else StartingPoint.at(user_path(against))
    evaluation = set_up_evaluation(start, data_flags(given), raw=bool(raw))
    rival = set_up_other_network(other, evaluation, raw=bool(raw)) if other else None
    mistakes_file = None if mistakes is None else user_path(mistakes)
    listing = None if output is None else user_path(output)
    other_inputs = other.inputs if other else ()
    inputs = [*flag_files(), *start.inputs, *other_inputs, *evaluation.layout.inputs()]
    check_outputs([path for path in (picture, mistakes_file, listing) if path], inputs)

    confusion = _scored(evaluation, given, listing, "the network")
    comparison = compare(confusion, _scored(rival, given, None, str(against))) if rival else None
    rows = (_cells(_row(confusion, index)) for index in confusion.mistakes())
    with ExitStack() as outputs:  # one that fails stops no other
        if picture:
            outputs.callback(plots.draw_evaluation, evaluation.weights, confusion, picture)
        if mistakes_file:
            outputs.callback(write_outputs, {mistakes_file: as_csv([MISTAKE_FIELDS, *rows])})
        if json:
            _print_json(confusion, comparison)
        else:
            click.echo(_as_text(confusion))
            if comparison:
                click.echo("\n" + _comparison_text(comparison, str(against)))


def _scored(evaluation: "Evaluation", given: dict[str, Any], listing: Path | None, name: str) -> "Confusion":
    """Score the test set, and write any `listing` of its images: after Ctrl-C, of those so far."""
    import numpy as np

    from lenet_cli.backends.choice import Hardware
    from lenet_cli.evaluation.confusion import Confusion
    from lenet_cli.evaluation.metrics import is_at_chance
    from lenet_cli.storage.outputs import write_outputs
    from lenet_cli.transfer.held_out import held_out_batches

    weights, test = evaluation.weights, evaluation.test
    confusion = Confusion.of(weights, test, np.zeros(len(test), np.intp), np.zeros(len(test), np.float32))
    lines: dict[int, bytes] = {}
    try:
        for batch in held_out_batches(weights, test, Hardware.of(given), tta=given.get("tta")):
            confusion.answers[batch.indices] = batch.answers
            confusion.confidence[batch.indices] = batch.confidence
            if not listing:
                continue
            for row, index in enumerate(batch.indices.tolist()):
                probabilities = [""] * weights.model.classes
                if batch.probabilities is not None:
                    probabilities = [f"{each:.6f}" for each in batch.probabilities[row].tolist()]
                cells = _cells(_row(confusion, index))
                lines[index] = as_csv([(*cells, *probabilities)])
    finally:
        if listing and lines:
            header = as_csv([(*MISTAKE_FIELDS, *weights.labels)])
            write_outputs({listing: b"".join([header, *(lines[index] for index in sorted(lines))])})
    if is_at_chance(len(confusion.mistakes()), test.labels, weights.model.classes):
        log.warning(
            f"the result is no better than guessing: {name} may be untrained, or for other images or "
            "classes; name its own data with the data flags"
        )
    return confusion


def _row(confusion: "Confusion", index: int) -> "Row":
    """Return the MISTAKE_FIELDS of one test image."""
    label = confusion.names[confusion.labels[index]]
    answer = confusion.names[confusion.answers[index]]
    return *confusion.test.origin(index), label, answer, float(confusion.confidence[index])


def _cells(row: "Row") -> tuple[object, ...]:
    file, image, label, answer, confidence = row
    return Path(file), image or "", label, answer, f"{confidence:.4f}"


def _print_json(confusion: "Confusion", comparison: "Comparison | None") -> None:
    """Print the results as one JSON object. The matrix may be huge, so it is printed a row at a time."""
    summary = confusion.summary()
    if comparison:
        summary = summary | {"against": comparison.summary()}
    click.echo(dumps(summary).removesuffix("}") + ', "confusion": [', nl=False)
    for index, row in enumerate(confusion.rows()):
        separator = ", " if index else ""
        click.echo(separator + dumps(row), nl=False)
    rows = [dict(zip(MISTAKE_FIELDS, _row(confusion, index), strict=True)) for index in confusion.mistakes()]
    click.echo(f'], "mistakes": {dumps(rows)}}}')


def _as_text(confusion: "Confusion") -> str:
    summary = confusion.summary()
    names = [row["label"] for row in summary["classes"]]
    classes = [["class", "images", "precision", "recall"], *map(_class_row, summary["classes"])]
    result = "There is no test error, since the network has trained on all of these images or on copies"
    if summary["test_images"]:
        result = result_line(summary["test_errors"], summary["test_images"])
        result += "\n" + interval_line(summary["test_interval"])
        result += "\n" + recalls_line(summary)
    parts = [result, table(classes)]
    if summary["thresholds"]:
        thresholds = map(_threshold_row, summary["thresholds"])
        parts.append(table([["min_confidence", "answered", "error"], *thresholds]))
    parts += _matrix_or_pairs(confusion, names)
    return "\n\n".join(parts)


def _matrix_or_pairs(confusion: "Confusion", names: list[str]) -> list[str]:
    """Return the confusion matrix as a paragraph, or the most confused pairs if it would be too wide."""
    if 3 * len(names) <= WIDEST_MATRIX:  # a column takes at least three characters
        rows = [[name, *map(str, counts)] for name, counts in zip(names, confusion.rows(), strict=True)]
        matrix = table([["", *names], *rows])
        if len(names) <= FEW_CLASSES or matrix.index("\n") <= WIDEST_MATRIX:
            return ["True class down, answer across:\n" + matrix]
    parts = []
    pairs = [[label, answer, str(count)] for label, answer, count in confusion.pairs(MOST_PAIRS)]
    if pairs:
        parts.append("The most confused pairs:\n" + table([["class", "answer", "images"], *pairs], left=2))
    return [*parts, f"The confusion matrix has {len(names)} columns; --json gives it."]


def _class_row(row: dict[str, Any]) -> list[str]:
    return [row["label"], str(row["images"]), _percent(row["precision"]), _percent(row["recall"])]


def _threshold_row(row: dict[str, Any]) -> list[str]:
    return [f"{row['min_confidence']:g}", f"{row['answered']:.1%}", _percent(row["error"])]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def _comparison_text(comparison: "Comparison", other: str) -> str:
    summary = comparison.summary()
    rows = [
        ["network", "error", "right alone"],
        ["this one", f"{summary['error']:.2%}", str(comparison.only_this_right)],
        [other, f"{summary['other_error']:.2%}", str(comparison.only_other_right)],
    ]
    verdict = "Chance could explain the difference"
    if summary["is_significant"]:
        better = "This network" if comparison.errors < comparison.other_errors else "The other network"
        verdict = f"{better} is better, by more than chance would explain"
    title = f"On the {comparison.images:,} images that are held out from both networks:"
    return f"{title}\n{table(rows)}\n{verdict} (McNemar's exact test, p = {comparison.p_value:.2g})"
