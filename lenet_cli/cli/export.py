"""`lenet-train export`: a saved network in another program's format."""

import logging
from typing import TYPE_CHECKING, Any

import click

from lenet_cli.cli.command import Command, option, quiet_option, shared
from lenet_cli.cli.stored import load_stored, load_test_set, stored_options
from lenet_cli.cli.terminal import result_line
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import HARDWARE, SOURCES, checked

if TYPE_CHECKING:
    from lenet_cli.model.weights import Weights

log = logging.getLogger(__name__)

EPILOG = """\
A C header includes one test image, and --int8 measures the test set, so they take the data flags.

Examples:
  lenet-train export lenet.onnx
  lenet-train export lenet.safetensors --checkpoint=run.safetensors
  lenet-train export lenet.h --int8
"""


@click.command(cls=Command, epilog=EPILOG)
@click.argument("out")
@stored_options
@option("int8", bool, "In a C header, round the weights to bytes, and print the test error that gives.")
@quiet_option
@shared(*SOURCES, *HARDWARE)
def command(out: str, int8: bool | None, **flags: Any) -> None:
    """Write the network to OUT, whose suffix is .onnx, .safetensors or .h."""
    from lenet_cli.storage.checkpoint import is_checkpoint
    from lenet_cli.system.atomic import require_writable, write_files
    from lenet_cli.system.paths import user_path

    given, path = checked(flags), user_path(out)
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".safetensors", ".h"):
        raise LenetError(f"{out}: the suffix names no format; end the name in .onnx, .safetensors or .h")
    if int8 and suffix != ".h":
        raise LenetError(f"--int8 is for C headers, and {out} is none; end the name in .h")
    if is_checkpoint(path):
        raise LenetError(f"{out} is a checkpoint, which the export would replace; choose another name")
    require_writable(path)
    if suffix == ".h":
        content = _header(given, path.stem, bool(int8))
    elif suffix == ".onnx":
        from lenet_cli.exports.onnx_graph import to_onnx

        content = to_onnx(_weights(given))
    else:
        from lenet_cli.exports.torch_tensors import to_safetensors

        content = to_safetensors(_weights(given))
    write_files({path: content})
    log.info("Wrote %s", out)


def _weights(given: dict[str, Any]) -> "Weights":
    """Data flags tell bare files their image size."""
    return load_test_set(given)[0] if given.keys() & set(SOURCES) else load_stored(given)


def _header(given: dict[str, Any], name: str, int8: bool) -> bytes:
    from lenet_cli.exports.c_header import rounded, to_header
    from lenet_cli.inference.scoring import class_probabilities

    weights, test = load_test_set(given)
    if int8:
        for title, version in (("In float32", weights), ("In int8", rounded(weights))):
            answers = class_probabilities(version, test.images, *(given.get(name) for name in HARDWARE))
            errors = int((answers.argmax(axis=1) != test.labels).sum())
            click.echo(result_line(errors, len(test), title))
    return to_header(weights, name, test.images[0], int(test.labels[0]), int8)
