"""Weights that are made ready for many products: transformed, cut into panels, and perhaps paired.

They are (channels, size, size, filters), and each position in Winograd's domain is a right factor. For a
gradient, channels and filters swap their parts.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import (
    Floats,
    Piece,
    VectorUnit,
    blocks,
    scratch,
)
from lenet_cli.backends.cpu.ops.balance import measuring_balance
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
    balance: Array  # (channels in whole vectors,): what each was divided by, if they are paired
    channels: int
    unit: VectorUnit


def preparing(
    resources: Resources, weights: Floats, matrix: Matrix, rows: int
) -> tuple[list[Stage], Prepared]:
    """Return the stages that prepare the weights for left factors of so many rows, and their result."""
    channels, filters, unit = len(weights), resources.padded(weights.shape[3]), resources.product_unit
    width = min(filters, tile_width(unit, rows, filters))
    positions, panels = span_of(matrix) ** 2, ceil_divide(filters, width)
    if not resources.mixed:
        values = spaced(resources.shared, positions, panels, channels, width)
        share = ceil_divide(channels, resources.tasks)
        arguments = weights, None, values, matrix, unit.lanes
        stage = Stage(transform_weights, channels, arguments, Role.PREPARES, share)
        return [stage], Prepared(values, None, None, channels, unit)
    pairs = spaced(resources.shared, positions, panels, ceil_divide(channels, 2), width).view(np.int32)
    balance = resources.zeros((resources.padded(channels),))
    prepared = Prepared(pairs, resources.zeros((positions, panels, width)), balance, channels, unit)
    floats = spaced(resources.per_task, positions, 1, channels, width)
    pairing = Stage(pair_weights, panels, (weights, floats, prepared, matrix), Role.PREPARES)
    return [*measuring_balance(resources, weights, balance), pairing], prepared


def transform_weights(
    piece: Piece, weights: Floats, balance: Floats | None, values: Floats, matrix: Matrix, lanes: int
) -> None:
    """The items are channels."""
    (_, size, _, filters), span = weights.shape, span_of(matrix)
    whole = piece.first
    if span == 1:  # four rows at a time, which is how the compiler transposes best
        whole = piece.last - (piece.last - piece.first) % 4
        for part in blocks(filters, lanes):
            panel, first = divmod(part.start, values.shape[3])
            for channel in range(piece.first, whole, 4):
                rows = weights[channel : channel + 4, 0, 0, part].copy()
                if balance is not None:
                    rows *= 1 / balance[channel : channel + 4, None]
                values[0, panel, channel : channel + 4, first : first + rows.shape[1]] = rows
    for channel in range(whole, piece.last):
        for part in blocks(filters, lanes):
            taps = _taps(weights[channel, :, :, part])
            halfway = scratch((span, size, lanes))[:, :, : taps.shape[2]]
            for column in range(size):
                some = taps[:, column] if balance is None else taps[:, column] * (1 / balance[channel])
                halfway[:, column] = apply(matrix, some)
            panel, first = divmod(part.start, values.shape[3])
            places = values[:, panel, channel, first : first + taps.shape[2]]
            for row in range(span):
                places[row * span : row * span + span] = apply(matrix, halfway[row])


def _taps(taps: Floats) -> Floats:
    """Return (size, size, filters) taps. If they lie together, transposing them in registers is quicker."""
    size, _, filters = taps.shape
    if taps.strides[2] != size * size * taps.strides[1] or size > 3:
        return taps
    by_filter = taps.transpose(2, 0, 1).reshape(-1).copy()
    transposed = scratch(taps.shape)
    transposed[:] = by_filter.reshape(filters, size, size).transpose(1, 2, 0)
    return transposed


def pair_weights(piece: Piece, weights: Floats, floats: Floats, prepared: Prepared, matrix: Matrix) -> None:
    """The items are panels. In `floats`, each task has room for one."""
    own, width, lanes = floats[piece.task], floats.shape[4], prepared.unit.lanes
    for part in blocks(weights.shape[3], width):
        if piece.first <= part.start // width < piece.last:
            some = weights[:, :, :, part]
            transform_weights(Piece(0, prepared.channels, 0), some, prepared.balance, own, matrix, lanes)
            for position in range(len(own)):  # a short panel's padding stays zero
                panel = _panel(prepared, position, part.start // width)
                by_columns(own[position, 0, :, : some.shape[3]], panel, lanes)


def multiply(
    left: Floats, used: int, room: Factor | None, right: Prepared, position: int, out: Floats
) -> None:
    """The first `used` rows of out = left @ right[position]. Both have rows of whole vectors."""
    factor = by_rows(left, used, right.channels, right.balance, room, right.unit.lanes)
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
