"""`lenet-train export`: a saved network in another program's format."""

import logging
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
@shared(*DATA_FLAGS, *HARDWARE)
def command(out: str, int8: bool | None, **flags: Any) -> None:
    """Write the network to OUT, whose suffix is .onnx, .safetensors or .h."""
    from lenet_cli.storage.outputs import require_free
    from lenet_cli.system.atomic import write_file
    from lenet_cli.system.paths import user_path

    given, path = checked(flags), user_path(out)
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".safetensors", ".h"):
        raise LenetError(f"{out}: the suffix names no format; end the name in .onnx, .safetensors or .h")
    if int8 and suffix != ".h":
        raise LenetError(f"--int8 is for C headers, and {out} is none; end the name in .h")
    require_free(path, flag_files())
    if suffix == ".h":
        from lenet_cli.exports.c_header import to_header

        weights, test, _ = _with_data(given, path, measures=bool(int8))
        content = to_header(weights, path.stem, test.images[0], int(test.labels[0]), bool(int8))
    else:
        # Data flags tell bare files their image size.
        has_data = given.keys() & set(SOURCES)
        weights = _with_data(given, path, measures=False).weights if has_data else load_stored(given)
        if suffix == ".onnx":
            from lenet_cli.exports.onnx_graph import to_onnx as convert
        else:
            from lenet_cli.exports.torch_tensors import to_safetensors as convert
        content = convert(weights)
    lines = _errors_of_rounding(weights, test, given) if int8 else []
    write_file(path, content)
    log.info("Wrote %s", out)
    for line in lines:
        click.echo(line)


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
