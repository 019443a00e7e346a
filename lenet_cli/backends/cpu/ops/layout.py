"""Kernels that only move floats. Their arguments are views, whose strides say where each float goes."""

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, zeros
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

_GRAIN_FLOATS = 4096  # so that a piece is worth claiming


def copying(resources: Resources, source: Floats, target: Floats, role: Role) -> Stage:
    grain = max(1, _GRAIN_FLOATS // target[0].size)
    return Stage(copy_items, len(target), (source, target, resources.unit.lanes), role, grain)


def adding_up(resources: Resources, parts: Floats, gradient: Floats) -> Stage:
    """gradient = parts.sum(axis=0)."""
    if gradient.ndim == 1:
        parts, gradient = parts[:, None], gradient[None]
    grain = max(1, _GRAIN_FLOATS // parts[:, 0].size)
    return Stage(add_up_items, len(gradient), (parts, gradient, resources.unit.lanes), Role.GRADIENT, grain)


def copy_items(piece: Piece, source: Floats, target: Floats, lanes: int) -> None:
    for item in range(piece.first, piece.last):
        _copy(source[item], target[item], lanes)


def add_up_items(piece: Piece, parts: Floats, total: Floats, lanes: int) -> None:
    for item in range(piece.first, piece.last):
        _add_up(parts[:, item], total[item], lanes)


def _copy(source: Floats, target: Floats, lanes: int) -> None:
    if len(target.shape) > 1:
        for index in range(len(target)):
            _copy(source[index], target[index], lanes)
    else:
        for part in blocks(len(target), lanes):
            target[part] = source[part]


def _add_up(parts: Floats, target: Floats, lanes: int) -> None:
    if len(target.shape) > 1:
        for index in range(len(target)):
            _add_up(parts[:, index], target[index], lanes)
    else:
        for part in blocks(len(target), 4 * lanes):
            total = zeros(target[part].shape)
            for index in range(len(parts)):
                total += parts[index, part]
            target[part] = total


def clear(array: Floats, lanes: int) -> None:
    """Of a contiguous array whose shape is a constant."""
    flat = array.reshape(-1)
    for part in blocks(len(flat), lanes):
        flat[part] = 0
