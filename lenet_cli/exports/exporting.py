"""Writing a network in the format that a file's name asks for. The command and the API both call this."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lenet_cli.backends.choice import Hardware
from lenet_cli.data.pixels import Images
from lenet_cli.data.sources import Sources
from lenet_cli.exports import c_header
from lenet_cli.exports.images import ExportImages
from lenet_cli.exports.integer.plan import IntegerPlan
from lenet_cli.exports.integer.rounding import quantise
from lenet_cli.exports.integer.sizes import Sizes
from lenet_cli.exports.integer.source import header_path, to_c
from lenet_cli.exports.page.source import require_pictures, to_page
from lenet_cli.exports.rounding_cost import (
    RoundingCost,
    answers_in_floats,
    answers_in_integers,
    rounding_cost,
)
from lenet_cli.model.model import Model
from lenet_cli.storage.outputs import check_outputs, write_outputs
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.torch_file import to_safetensors
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


class Export(NamedTuple):
    """The files of an export, and what to tell the user about them."""

    files: dict[Path, bytes]
    cost: RoundingCost | None = None  # set if the format rounds the weights
    size: str | None = None  # a phrase about its size, if it is a whole program
    arithmetic: str = "integers"  # the name of the arithmetic that the cost was measured in


class _Job(NamedTuple):
    start: StartingPoint
    path: Path
    images: ExportImages
    int8: bool
    hardware: Hardware


def export_network(
    start: StartingPoint,
    path: Path,
    sources: Sources,
    *,
    images: Images | None = None,
    int8: bool = False,
    hardware: Hardware | None = None,
    other_inputs: Sequence[Path] = (),
) -> Export:
    """Write a network to `path`. Formats that round need training `images`, or find them by `sources`.

    `int8` rounds the weights of a C header. `other_inputs` are files that the caller has read.
    """
    suffix = path.suffix.lower()
    if suffix not in _FORMATS:
        raise LenetError(f"{path}: the suffix names no format; end the name in one of {', '.join(_FORMATS)}")
    if int8 and suffix not in (".h", ".c", ".html"):
        raise LenetError(f"{flag('int8')} is for C headers, and {path} is none; end the name in .h")
    outputs = [path, header_path(path)] if suffix == ".c" else [path]
    check_outputs(outputs, [*other_inputs, *start.inputs, *sources.paths])

    job = _Job(start, path, ExportImages(start, sources, images), int8, hardware or Hardware())
    export = _FORMATS[suffix](job)
    if sources.has_data_flags and not job.images.inputs:
        log.warning("the data flags are not used, since this export needs no images; leave them out")
    check_outputs(outputs, job.images.inputs)
    write_outputs(export.files)
    return export


def _onnx(job: _Job) -> Export:
    from lenet_cli.exports.onnx_graph import to_onnx

    return Export({job.path: to_onnx(job.images.network())})


def _safetensors(job: _Job) -> Export:
    return Export({job.path: to_safetensors(job.images.network())})


def _header(job: _Job) -> Export:
    cost = None
    if job.int8:
        test = job.images.held_out()
        images = test.images if test else job.images.for_calibration()
        weights = job.images.network()
        before = answers_in_floats(weights, images, job.hardware)
        after = answers_in_floats(c_header.rounded(weights), images, job.hardware)
        cost = rounding_cost(before, after, test.labels if test else None)
    image, label = job.images.for_self_test()
    header = c_header.to_header(job.images.network(), job.path.stem, image, label, int8=job.int8)
    return Export({job.path: header}, cost, arithmetic="int8")


def _program(job: _Job) -> Export:
    """Export a whole program in integers: as C, or as a page."""
    is_page = job.path.suffix.lower() == ".html"
    if job.start.weights:
        _require_exportable(job.start.weights.model, is_page=is_page)
    calibration = job.images.for_calibration()
    test = job.images.held_out()
    weights = job.images.network()
    program = quantise(weights, calibration)
    if is_page:
        files = {job.path: to_page(program, weights, job.path.stem)}
        size = f"{len(files[job.path]):,} bytes"
    else:
        files = to_c(program, weights, job.path, job.images.for_self_test().image)
        size = str(Sizes.of(program.plan))

    images = test.images if test else calibration
    before = answers_in_floats(weights, images, job.hardware)
    after = answers_in_integers(program, weights.model, images)
    return Export(files, rounding_cost(before, after, test.labels if test else None), size)


def _require_exportable(model: Model, *, is_page: bool) -> None:
    """Refuse a network that cannot become a program, without waiting for its data."""
    IntegerPlan.of(model)  # which refuses layers that have no integer form
    if is_page:
        require_pictures(model)


_FORMATS = {".onnx": _onnx, ".safetensors": _safetensors, ".h": _header, ".c": _program, ".html": _program}
