"""Which export a file's name asks for."""

from pathlib import Path

from lenet_cli.exports.integer.source import header_path
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".onnx", ".safetensors", ".c", ".h"):
        raise LenetError(f"{path}: the suffix names no format; end the name in .onnx, .safetensors, .c or .h")
    return suffix


def files_of(path: Path) -> list[Path]:
    return [path, header_path(path)] if format_of(path) == ".c" else [path]


def converted(weights: Weights, suffix: str) -> bytes:
    """In one of the formats that need no images."""
    if suffix == ".onnx":
        from lenet_cli.exports.onnx_graph import to_onnx as convert
    else:
        from lenet_cli.storage.torch_file import to_safetensors as convert
    return convert(weights)
