"""`lenet-train export`: a saved network in another program's format."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, flag_files, option, quiet_option, shared
from lenet_cli.cli.stored import data_flags, stored_options, stored_start
from lenet_cli.cli.terminal import result_line
from lenet_cli.config.flags import DATA_FLAGS, HARDWARE, SOURCES, check_flags
from lenet_cli.system.errors import LenetError

if TYPE_CHECKING:
    from lenet_cli.data.dataset import Dataset
    from lenet_cli.exports.integer.reference import Program
    from lenet_cli.model.weights import Weights
    from lenet_cli.storage.starting_point import StartingPoint

log = logging.getLogger(__name__)

COSTLY_SHARE, COSTLY_IMAGES = 0.005, 2  # of the test set: to lose more than both to rounding gets a warning
EPILOG = """\
NAME.html is a page to draw on, which works offline. NAME.c is a whole program, with NAME_api.h.
Both compute in integers, and are calibrated on training images. NAME.h is only the weights, with
a test image. All three take the data flags.

Examples:
  lenet-train export lenet.onnx
  lenet-train export lenet.safetensors --checkpoint=run.safetensors
  lenet-train export digits.html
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
    """Write the network to OUT, whose suffix is .onnx, .safetensors, .html, .c or .h."""
    from lenet_cli.evaluation.setup import set_up_evaluation
    from lenet_cli.exports.formats import IN_INTEGERS, converted, files_of, format_of
    from lenet_cli.storage.outputs import check_outputs, write_outputs
    from lenet_cli.system.paths import user_path

    given, path = check_flags(flags), user_path(out)
    suffix, start = format_of(path), stored_start(given)
    if int8 and suffix not in (*IN_INTEGERS, ".h"):
        raise LenetError(f"--int8 is for C headers, and {out} is none; end the name in .h")
    check_outputs(files_of(path), [*flag_files(), *start.inputs])
    if suffix in IN_INTEGERS:
        _export_program(given, start, files_of(path))
        return
    if suffix != ".h" and not given.keys() & set(SOURCES):  # data flags tell bare files their image size
        weights = start.network()
        assert weights
    else:
        weights, test, layout = set_up_evaluation(start, data_flags(given), for_a_sample=not int8)
        check_outputs([path], layout.inputs())
    if suffix != ".h":
        write_outputs({path: converted(weights, suffix)})
        return
    from lenet_cli.exports.c_header import to_header

    lines = _errors_of_rounding(weights, test, given) if int8 else []
    write_outputs({path: to_header(weights, path.stem, test.images[0], int(test.labels[0]), bool(int8))})
    for line in lines:
        click.echo(line)


def calibrated(
    given: dict[str, Any], start: "StartingPoint", paths: list[Path]
) -> tuple["Program", "Weights", Any, "Dataset"]:
    """The integer program that is to be written to `paths`, its network, calibration images and test set."""
    from lenet_cli.evaluation.setup import set_up_evaluation
    from lenet_cli.exports.integer.calibration import calibration_images, training_set
    from lenet_cli.exports.integer.plan import Plan
    from lenet_cli.exports.integer.rounding import quantise
    from lenet_cli.storage.outputs import check_outputs

    if start.weights:
        Plan.of(start.weights.model)  # refuses a layer before any data is read
    # Naming another test set does not make a network forget its training set.
    for_training = {name: given[name] for name in given if not (start.metadata and name.startswith("test_"))}
    training, loaded = training_set(start, data_flags(for_training))
    weights, test, layout = set_up_evaluation(start, data_flags(given))
    check_outputs(paths, [*loaded.layout.inputs(), *layout.inputs()])
    if start.bare_files:
        weights = replace(
            weights, metadata=replace(weights.metadata, preparation=loaded.metadata.preparation)
        )
    images = calibration_images(weights, training, test)
    log.info(f"Calibrating on {len(images):,} images from {training.source}")
    return quantise(weights, images), weights, images, test


def _export_program(given: dict[str, Any], start: "StartingPoint", paths: list[Path]) -> None:
    from lenet_cli.exports.formats import format_of, in_integers
    from lenet_cli.exports.integer.sizes import Sizes
    from lenet_cli.model.forward import in_batches
    from lenet_cli.storage.outputs import write_outputs
    from lenet_cli.system.progress import progress

    program, weights, images, test = calibrated(given, start, paths)
    files = in_integers(program, weights, paths[0], images[0])
    before = _errors_in_floats(weights, test, given)
    answers: list[int] = []
    with progress("Testing in integers", "images", len(test)) as bar:
        for batch in in_batches(weights.model, test.images):
            answers += program.scores(batch).argmax(axis=1).tolist()
            bar.update(len(batch))
    write_outputs(files)
    after = int((test.labels != answers).sum())
    caveat = _caveat(weights, test)
    click.echo(result_line(before, len(test), f"In float32{caveat}"))
    click.echo(result_line(after, len(test), f"In integers{caveat}"))
    size = Sizes.of(program.plan) if format_of(paths[0]) == ".c" else f"{len(files[paths[0]]):,} bytes"
    click.echo(f"Size: {size}")
    if after - before > max(COSTLY_SHARE * len(test), COSTLY_IMAGES):
        log.warning(
            f"rounding to 8 bits raises the error by {100 * (after - before) / len(test):.2f} points; check "
            "that the training images are like the test images, or train with bn layers and --weight_decay"
        )


def _errors_of_rounding(weights: "Weights", test: "Dataset", given: dict[str, Any]) -> list[str]:
    from lenet_cli.exports.c_header import rounded

    caveat, versions = _caveat(weights, test), {"In float32": weights, "In int8": rounded(weights)}
    return [
        result_line(_errors_in_floats(version, test, given), len(test), title + caveat)
        for title, version in versions.items()
    ]


def _errors_in_floats(weights: "Weights", test: "Dataset", given: dict[str, Any]) -> int:
    """As an export computes: with one view, and in float32."""
    from lenet_cli.evaluation.scoring import best_answers

    plain = replace(weights, metadata=replace(weights.metadata, tta=False, precision="float32"))
    answers, _ = best_answers(plain, test.images, *(given.get(name) for name in HARDWARE))
    return int((answers != test.labels).sum())


def _caveat(weights: "Weights", test: "Dataset") -> str:
    """The cost of rounding shows on any images, even after a cross-validation has left no others."""
    from lenet_cli.system.arrays import among

    is_trained = test.is_all_copies or among(test.fingerprints, weights.manifest.trained).any()
    return ", on training images" * bool(is_trained and not test.is_published)
