"""Which export a file's name asks for."""

from pathlib import Path

from lenet_cli.exports.integer.reference import Program
from lenet_cli.exports.integer.source import header_path, to_c
from lenet_cli.exports.page.source import to_page
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError

IN_INTEGERS = ".c", ".html"
_SUFFIXES = ".onnx", ".safetensors", ".h", *IN_INTEGERS


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise LenetError(f"{path}: the suffix names no format; end the name in one of {', '.join(_SUFFIXES)}")
    return suffix


def files_of(path: Path) -> list[Path]:
    return [path, header_path(path)] if format_of(path) == ".c" else [path]


def in_integers(program: Program, weights: Weights, path: Path, sample: Array) -> dict[Path, bytes]:
    if format_of(path) == ".c":
        return to_c(program, weights, path, sample)
    return {path: to_page(program, weights, path.stem)}


def converted(weights: Weights, suffix: str) -> bytes:
    """In one of the formats that need no images."""
    if suffix == ".onnx":
        from lenet_cli.exports.onnx_graph import to_onnx as convert
    else:
        from lenet_cli.storage.torch_file import to_safetensors as convert
    return convert(weights)
