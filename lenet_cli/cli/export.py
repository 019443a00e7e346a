"""`lenet-train export`: a saved network in another program's format."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, option, quiet_option, shared
from lenet_cli.cli.stored import data_flags, load_stored, stored_options, stored_start
from lenet_cli.cli.terminal import result_line
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import DATA_FLAGS, HARDWARE, SOURCES, checked

if TYPE_CHECKING:
    from lenet_cli.datasets.dataset import Dataset
    from lenet_cli.inference.evaluation import Evaluation
    from lenet_cli.model.weights import Weights

log = logging.getLogger(__name__)

COSTLY_SHARE, COSTLY_IMAGES = 0.005, 2  # of the test set: to lose more than both to rounding gets a warning
EPILOG = """\
NAME.c is a whole program in integers, with NAME_api.h; NAME.h is only the weights. Both take the
data flags: the program is calibrated on training images, and the header includes a test image.

Examples:
  lenet-train export lenet.onnx
  lenet-train export lenet.safetensors --checkpoint=run.safetensors
  lenet-train export digits.c
  lenet-train export lenet.h --int8
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("out")
@stored_options
@option("int8", bool, "In a C header, round the weights to bytes, and print the test error that gives.")
@quiet_option
@shared(*DATA_FLAGS, *HARDWARE)
def command(out: str, int8: bool | None, **flags: Any) -> None:
    """Write the network to OUT, whose suffix is .onnx, .safetensors, .c or .h."""
    from lenet_cli.exports.formats import converted, format_of
    from lenet_cli.storage.outputs import require_free
    from lenet_cli.system.atomic import write_file
    from lenet_cli.system.paths import user_path

    given, path = checked(flags), user_path(out)
    suffix = format_of(path)
    if int8 and suffix not in (".c", ".h"):
        raise LenetError(f"--int8 is for C headers, and {out} is none; end the name in .h")
    require_free(path, flag_files())
    if suffix == ".c":
        _export_program(given, path)
        return
    if suffix == ".h":
        from lenet_cli.exports.c_header import to_header

        weights, test, _ = _with_data(given, path, measures=bool(int8))
        content = to_header(weights, path.stem, test.images[0], int(test.labels[0]), bool(int8))
    else:
        # Data flags tell bare files their image size.
        has_data = given.keys() & set(SOURCES)
        weights = _with_data(given, path, measures=False).weights if has_data else load_stored(given)
        content = converted(weights, suffix)
    lines = _errors_of_rounding(weights, test, given) if int8 else []
    write_file(path, content)
    log.info("Wrote %s", out)
    for line in lines:
        click.echo(line)


def _export_program(given: dict[str, Any], path: Path) -> None:
    from lenet_cli.exports.integer.plan import Plan
    from lenet_cli.exports.integer.rounding import quantise
    from lenet_cli.exports.integer.source import header_path, require_ours, to_c
    from lenet_cli.inference.calibration import calibration_images, training_set
    from lenet_cli.inference.evaluation import set_up_evaluation
    from lenet_cli.inference.scoring import best_answers
    from lenet_cli.model.forward import in_batches
    from lenet_cli.storage.outputs import require_distinct, require_free
    from lenet_cli.system.atomic import write_files
    from lenet_cli.system.progress import Progress

    start, paths = stored_start(given), [path, header_path(path)]
    require_ours(paths)
    if start.weights:
        Plan.of(start.weights.model)  # refuses a layer before any data is read
    sources = data_flags(given, start)
    # Naming another test set does not make a checkpoint forget its training set.
    for_training = data_flags({name: given[name] for name in given if not name.startswith("test_")}, start)
    training, training_layout = training_set(start, for_training if start.checkpoint else sources)
    weights, test, layout = set_up_evaluation(start, sources)
    require_distinct(paths)
    for each in paths:
        require_free(each, [*flag_files(), *training_layout.inputs(), *layout.inputs()])
    if start.bare_files:
        weights = replace(weights, record=replace(weights.record, preparation=training.preparation))
    images = calibration_images(weights, training, test)
    log.info(f"Calibrating on {len(images):,} images from {training.source}")
    program = quantise(weights, images)

    in_floats, _ = best_answers(weights, test.images, *(given.get(name) for name in HARDWARE))
    in_integers: list[int] = []
    progress = Progress("Testing in integers", "images", len(test))
    for batch in in_batches(weights.model, test.images):
        in_integers += program.scores(batch).argmax(axis=1).tolist()
        progress.reach(len(in_integers))
    write_files(to_c(program, weights, path, images[0]))
    log.info("Wrote %s and %s", *paths)
    before, after = (int((test.labels != answers).sum()) for answers in (in_floats, in_integers))
    click.echo(result_line(before, len(test), "In float32"))
    click.echo(result_line(after, len(test), "In integers"))
    click.echo(f"Size: {program.plan.sizes}")
    if after - before > max(COSTLY_SHARE * len(test), COSTLY_IMAGES):
        log.warning(
            f"rounding to 8 bits raises the error by {100 * (after - before) / len(test):.2f} points; check "
            "that the training images are like the test images, or train with bn layers and --weight_decay"
        )


def _with_data(given: dict[str, Any], out: Path, measures: bool) -> "Evaluation":
    from lenet_cli.inference.evaluation import set_up_evaluation
    from lenet_cli.storage.outputs import require_no_input

    start = stored_start(given)
    evaluation = set_up_evaluation(start, data_flags(given, start), for_a_sample=not measures)
    require_no_input(out, evaluation.layout.inputs())
    return evaluation


def _errors_of_rounding(weights: "Weights", test: "Dataset", given: dict[str, Any]) -> list[str]:
    from lenet_cli.exports.c_header import rounded
    from lenet_cli.inference.scoring import best_answers

    lines = []
    for title, version in (("In float32", weights), ("In int8", rounded(weights))):
        answers, _ = best_answers(version, test.images, *(given.get(name) for name in HARDWARE))
        lines.append(result_line(int((answers != test.labels).sum()), len(test), title))
    return lines
