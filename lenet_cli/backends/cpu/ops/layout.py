"""Kernels that only move or add floats. Their arguments are views, whose strides say where each goes."""

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

_GRAIN_FLOATS = 8192  # so that a piece is worth claiming


def copying(resources: Resources, source: Floats, target: Floats, role: Role) -> Stage:
    return adding_up(resources, source[None], target, role)


def adding_up(resources: Resources, parts: Floats, total: Floats, role: Role = Role.TOTALS) -> Stage:
    """total = parts.sum(axis=0). The items are along the first axis of `total`."""
    if total.ndim == 1:
        parts, total = parts[:, None], total[None]
    grain = 1 if role is Role.BY_IMAGE else max(1, _GRAIN_FLOATS // parts[:, 0].size)
    return Stage(add_up, len(total), (parts.swapaxes(0, 1), total, resources.unit.lanes), role, grain)


def add_up(piece: Piece, parts: Floats, total: Floats, lanes: int) -> None:
    """`parts` is (items, parts, ...), and `total` is (items, ...)."""
    for item in range(piece.first, piece.last):
        _add_up(parts[item], total[item], lanes)


def _add_up(parts: Floats, total: Floats, lanes: int) -> None:
    if len(total.shape) == 1:
        _add_up(parts[:, None], total[None], lanes)
    elif len(total.shape) > 2:
        for index in range(len(total)):
            _add_up(parts[:, index], total[index], lanes)
    else:
        for rows in blocks(len(total), 4):  # which the compiler transposes best
            for columns in blocks(total.shape[1], lanes):
                tile = parts[0, rows, columns].copy()
                for part in range(1, len(parts)):
                    tile += parts[part, rows, columns]
                total[rows, columns] = tile


def copy_values(source: Floats, target: Floats, lanes: int) -> None:
    """Copy a row, whose length is a constant, to the start of another."""
    for part in blocks(len(source), 4 * lanes):
        target[part] = source[part]


def clear_images(piece: Piece, images: Floats, lanes: int) -> None:
    for image in range(piece.first, piece.last):
        clear(images[image], lanes)


def clear(array: Floats, lanes: int) -> None:
    """Of a contiguous array whose shape is a constant."""
    flat = array.reshape(-1)
    for part in blocks(len(flat), lanes):
        flat[part] = 0
