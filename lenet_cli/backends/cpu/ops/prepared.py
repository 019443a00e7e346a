"""Weights that are made ready for many products: transformed, cut into panels, and perhaps paired.

They are (channels, size, size, filters), and each position in Winograd's domain is a right factor. For a
gradient, channels and filters swap their parts.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit, blocks, scratch
from lenet_cli.backends.cpu.ops.matmul import Factor, matmul, tile_width
from lenet_cli.backends.cpu.ops.pairs import by_columns, by_rows
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide, spaced
from lenet_cli.backends.cpu.ops.toom_cook import Matrix, apply, span_of
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.system.arrays import Array

UNCHANGED = Matrix("kernel", 1, 1)
CACHED = 128 * 128  # the words of one position that are fetched ahead whole


class Prepared(NamedTuple):
    """Each panel of filters that a product takes at once lies in one piece, and so streams from memory."""

    values: Array  # (positions, panels, channels or their pairs, a panel's filters)
    units: Array  # (positions, panels, a panel's filters), as in Factor
    channels: int
    unit: VectorUnit


def preparing(resources: Resources, weights: Floats, matrix: Matrix, rows: int) -> tuple[Stage, Prepared]:
    """For left factors of so many rows."""
    channels, filters, unit = len(weights), resources.padded(weights.shape[3]), resources.product_unit
    width = min(filters, tile_width(unit, rows, filters))
    positions, panels = span_of(matrix) ** 2, ceil_divide(filters, width)
    if not resources.mixed:
        values = spaced(resources.shared, positions, panels, channels, width)
        share = ceil_divide(channels, resources.tasks)
        stage = Stage(
            transform_weights, channels, (weights, values, matrix, unit.lanes), Role.PREPARES, share
        )
        return stage, Prepared(values, None, channels, unit)
    pairs = spaced(resources.shared, positions, panels, ceil_divide(channels, 2), width).view(np.int32)
    prepared = Prepared(pairs, resources.zeros((positions, panels, width)), channels, unit)
    floats = spaced(resources.per_task, positions, 1, channels, width)
    return Stage(pair_weights, panels, (weights, floats, prepared, matrix), Role.PREPARES), prepared


def transform_weights(piece: Piece, weights: Floats, values: Floats, matrix: Matrix, lanes: int) -> None:
    (_, size, _, filters), span = weights.shape, span_of(matrix)
    for channel in range(piece.first, piece.last):
        for part in blocks(filters, lanes):
            taps = weights[channel, :, :, part]
            halfway = scratch((span, size, lanes))[:, :, : taps.shape[2]]
            for column in range(size):
                halfway[:, column] = apply(matrix, taps[:, column])
            panel, first = divmod(part.start, values.shape[3])
            places = values[:, panel, channel, first : first + taps.shape[2]]
            for row in range(span):
                places[row * span : row * span + span] = apply(matrix, halfway[row])


def pair_weights(piece: Piece, weights: Floats, floats: Floats, prepared: Prepared, matrix: Matrix) -> None:
    """The items are panels. In `floats`, each task has room for one."""
    own, width, lanes = floats[piece.task], floats.shape[4], prepared.unit.lanes
    for part in blocks(weights.shape[3], width):
        if piece.first <= part.start // width < piece.last:
            some = weights[:, :, :, part]
            transform_weights(Piece(0, prepared.channels, 0), some, own, matrix, lanes)
            for position in range(len(own)):  # a short panel's padding stays zero
                by_columns(
                    own[position, 0, :, : some.shape[3]],
                    _panel(prepared, position, part.start // width),
                    lanes,
                )


def multiply(
    left: Floats, used: int, room: Factor | None, right: Prepared, position: int, out: Floats
) -> None:
    """The first `used` rows of out = left @ right[position]. Both have rows of whole vectors."""
    factor = by_rows(left, used, right.channels, room, right.unit.lanes)
    width = right.values.shape[3]
    for part in blocks(out.shape[1], width):
        multiply_panel(factor, used, right, position, part.start // width, out[:, part])


def multiply_panel(left: Factor, used: int, right: Prepared, position: int, panel: int, out: Floats) -> None:
    """Fetched meanwhile: the next position, or, where that would not fit the cache, the next panel."""
    _, panels, depth, width = right.values.shape
    ahead = right.values.strides[0 if panels * depth * width <= CACHED else 1] // 4
    matmul(left, _panel(right, position, panel), out, right.unit, used=used, ahead=ahead)


def _panel(prepared: Prepared, position: int, panel: int) -> Factor:
    units = None if prepared.units is None else prepared.units[position, panel]
    return Factor(prepared.values[position, panel], units)
