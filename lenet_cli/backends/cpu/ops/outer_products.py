"""The gradient of a matrix of weights: the sum, over many rows, of a gradient's row times an input's row.

An item is one block of the matrix, in one share of the rows. It takes the rows a few at a time, and first
copies them to where they stay in cache. In mixed precision that copy also rounds them.
"""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit, blocks, zeros
from lenet_cli.backends.cpu.ops.layout import adding_up, copy_values
from lenet_cli.backends.cpu.ops.matmul import Factor, matmul
from lenet_cli.backends.cpu.ops.pairs import by_columns, if_pairs_pay, room_for_columns
from lenet_cli.backends.cpu.ops.patches import are_patches, gather_rows
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide, even_size, round_up
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

LARGEST_BLOCK = 384  # on each side, so that its sums stay in the second-level cache
DEPTH = 96  # rows, or pairs of rows, that are taken at once
SHARE = 512  # rows that are worth a sum of their own
SMALL = 8192  # weights, of which each image can have a sum of its own


class Sums(NamedTuple):
    weights: Floats  # (shares, filters, channels)
    bias: Floats  # (shares, filters)


class Room(NamedTuple):
    """Each task's."""

    gradients: Factor  # (DEPTH, a block's filters)
    inputs: Factor  # (DEPTH, a block's channels)
    block: Floats  # (filters, channels): its sums so far
    patches: Floats | None  # (2 * DEPTH, all channels), if the inputs have to be gathered


class Item(NamedTuple):
    first: int  # of the rows
    last: int
    filters: slice
    channels: slice
    task: int


def summing_outer_products(
    resources: Resources, dy: Floats, x: Floats, d_weights: Floats, d_bias: Floats
) -> list[Stage]:
    """d_weights = dy.T @ x, and d_bias = dy.sum(axis=0). Every image has as many rows.

    For patches, `d_weights` is a view (filters, kernel row, kernel column, channel).
    """
    shape = len(d_weights), d_weights[0].size
    resources = if_pairs_pay(resources, *shape)
    height, width = (resources.padded(even_size(side, LARGEST_BLOCK)) for side in shape)
    block_count = ceil_divide(shape[0], height) * ceil_divide(shape[1], width)
    patches = resources.per_task(2 * DEPTH, resources.pitch(shape[1])) if are_patches(x) else None
    room = Room(_room(resources, height), _room(resources, width), resources.per_task(height, width), patches)
    rows_per_image = len(dy) // resources.batch
    if block_count == 1 and d_weights.size <= SMALL and rows_per_image >= SHARE:
        # Each image is summed at once, while its rows are still in cache.
        shares, role = resources.batch, Role.BY_IMAGE
    else:
        # With so many shares, every task gets the same number of items.
        even = resources.tasks // math.gcd(resources.tasks, block_count)
        shares, role = max(1, min(even, len(dy) // SHARE)), Role.GRADIENT

    sums, totals = Sums(d_weights[None], d_bias[None]), []
    if shares > 1 or are_patches(x):
        sums = Sums(resources.zeros((shares, *shape)), resources.apart(shares, len(d_bias)))
        parts = sums.weights.reshape(shares, *d_weights.shape)
        totals = [adding_up(resources, parts, d_weights), adding_up(resources, sums.bias, d_bias)]
    arguments = dy, x, sums, room, resources.product_unit
    return [Stage(sum_outer_products, shares * block_count, arguments, role), *totals]


def _room(resources: Resources, columns: int) -> Factor:
    paired = room_for_columns(resources, 2 * DEPTH, columns)
    return paired or Factor(resources.per_task(DEPTH, resources.pitch(columns)))


def sum_outer_products(piece: Piece, dy: Floats, x: Floats, sums: Sums, room: Room, unit: VectorUnit) -> None:
    (shares, filters, channels), (_, height, width) = sums.weights.shape, room.block.shape
    down, across = ceil_divide(filters, height), ceil_divide(channels, width)
    for item in range(piece.first, piece.last):
        share, place = divmod(item, down * across)
        first, last = share * len(dy) // shares, (share + 1) * len(dy) // shares
        for rows in blocks(filters, height):
            for columns in blocks(channels, width):
                if rows.start // height * across + columns.start // width == place:
                    own = Sums(sums.weights[share, rows, columns], sums.bias[share, rows])
                    _sum_block(Item(first, last, rows, columns, piece.task), dy, x, own, room, unit)


def _sum_block(item: Item, dy: Floats, x: Floats, sums: Sums, room: Room, unit: VectorUnit) -> None:
    (filters, channels), lanes = sums.weights.shape, unit.lanes
    block = room.block[item.task, :filters, : round_up(channels, lanes)]
    depth = DEPTH if room.inputs.units is None else 2 * DEPTH
    for start in range(item.first, item.last, depth):
        count, adds = min(depth, item.last - start), start > item.first
        inputs = x[start : start + count] if room.patches is None else room.patches[item.task, :count]
        if room.patches is not None:
            gather_rows(x, start, count, (item.channels.start, item.channels.start + channels), inputs, lanes)
        gradients = dy[start : start + count, item.filters]
        left = _packed(gradients, room.gradients, item.task, lanes)
        right = _packed(inputs[:, item.channels], room.inputs, item.task, lanes)
        matmul(Factor(left.values.T, left.units), right, block, unit, accumulate=adds)
        if item.channels.start == 0:
            add_rows(gradients, sums.bias, adds, 4 * lanes)
    for row in range(filters):
        copy_values(block[row, :channels], sums.weights[row], lanes)


def _packed(rows: Floats, room: Factor, task: int, lanes: int) -> Factor:
    """Return a copy as a right factor, with its rows filled up to whole vectors."""
    values = room.values[task]
    if room.units is None:
        for row in range(len(rows)):
            copy_values(rows[row], values[row], lanes)
        return Factor(values[: len(rows)])
    pairs = by_columns(rows, Factor(values, room.units[task]), lanes)
    return Factor(values[: len(pairs.values)], room.units[task])


def add_rows(rows: Floats, total: Floats, adds: bool, width: int) -> None:
    """Write the sum of the rows to `total`, or add it, `width` values at a time. The rows may be longer."""
    for part in blocks(len(total), width):
        sums = total[part].copy() if adds else zeros(total[part].shape, np.float32)
        for row in range(len(rows)):
            sums += rows[row, part]
        total[part] = sums
