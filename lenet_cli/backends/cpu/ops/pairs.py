"""Matrices rounded to 16-bit integers, for products in mixed precision.

An int32 holds two values that are half of the depth apart, and one instruction multiplies both. Each row of
a left factor, and each column of a right one, is scaled to the same length. That keeps about 12 bits of a
typical value, and since no dot product exceeds the product of the lengths, no sum can overflow.

A channel may be far larger than the others and have far smaller weights, and would then drown them. So each
channel is multiplied by the length of its weights, which is its `balance`, and the weights are divided by it.
"""

from dataclasses import replace

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Tile, blocks, unrolled, zeros
from lenet_cli.backends.cpu.ops.elementary import ROUNDER
from lenet_cli.backends.cpu.ops.matmul import Factor
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide

LENGTH = 32700  # a little under the largest int16
LEAST_SQUARE = 1e-30  # so that zeros have a scale, and no sum is denormal
BREAK_EVEN = 15  # products for each value that is rounded


def if_pairs_pay(resources: Resources, channels: int, filters: int) -> Resources:
    return replace(
        resources, mixed=resources.mixed and channels * filters >= BREAK_EVEN * (channels + filters)
    )


def room_for_rows(resources: Resources, rows: int, depth: int) -> Factor | None:
    """For each task; in float32, none. A row has a spare vector at its end."""
    width = resources.padded(ceil_divide(depth, 2)) + resources.unit.lanes
    return _room(resources, resources.padded(rows), width, resources.padded(rows))


def room_for_columns(resources: Resources, depth: int, columns: int) -> Factor | None:
    return _room(resources, ceil_divide(depth, 2), resources.pitch(columns), resources.padded(columns))


def _room(resources: Resources, rows: int, columns: int, units: int) -> Factor | None:
    if not resources.mixed:
        return None
    return Factor(resources.per_task(rows, columns, dtype=np.int32), resources.per_task(units))


def own(room: Factor | None, task: int) -> Factor | None:
    return None if room is None else Factor(room.values[task], room.units[task])


def by_columns(matrix: Floats, room: Factor | None, lanes: int) -> Factor:
    """(depth, columns) as a right factor. It is paired if there is `room` for that."""
    if room is None:
        return Factor(matrix)
    depth, columns = matrix.shape
    half = (depth + 1) // 2
    for part in blocks(columns, 8 * lanes):
        squares = zeros(room.units[part].shape) + LEAST_SQUARE
        for row in range(depth):
            squares += matrix[row, part] * matrix[row, part]
        room.units[part] = np.sqrt(squares) * (1 / LENGTH)
        scales = 1 / room.units[part]
        for row in range(depth // 2):
            room.values[row, part] = _paired(matrix[row, part] * scales, matrix[half + row, part] * scales)
        if depth % 2:
            room.values[half - 1, part] = _paired(matrix[half - 1, part] * scales, zeros(scales.shape))
    return Factor(room.values[:half, :columns], room.units[:columns])


def by_rows(
    matrix: Floats, used: int, depth: int, balance: Floats, room: Factor | None, lanes: int
) -> Factor:
    """Its first `used` rows as a left factor. Each has `depth` values, and then zeros up to whole vectors."""
    if room is None:
        return Factor(matrix)
    half, squares = (depth + 1) // 2, room.values[:, room.values.shape[1] - lanes :]
    for row in range(used):
        total = zeros((lanes,)) + LEAST_SQUARE
        for part in blocks(matrix.shape[1], lanes):
            balanced = matrix[row, part] * balance[part]
            total += balanced * balanced
        squares[row] = total.view(np.int32)
    for top in range(0, used, lanes):  # adds up the lanes of many rows at once
        total = zeros((lanes,))
        for quarter in unrolled(lanes // 4):
            a, b, c, d = squares[top : top + lanes].T[4 * quarter : 4 * quarter + 4].copy().view(np.float32)
            total += a + b + (c + d)
        room.units[top : top + lanes] = np.sqrt(total) * (1 / LENGTH)
    for row in range(used):
        low, high, scale = matrix[row, :half], matrix[row, half : half + half], 1 / room.units[row]
        for part in blocks(half, 4 * lanes):
            first = low[part] * balance[part] * scale
            second = high[part] * balance[half:][part] * scale
            room.values[row, part] = _paired(first, second)
    return Factor(room.values[:, :half], room.units)


def _paired(low: Tile, high: Tile) -> Tile:
    return (low + ROUNDER).view(np.int32) & 0xFFFF | (high + ROUNDER).view(np.int32) << 16
