"""Matrix products in register tiles: the inner loop of every convolution and dense layer.

A tile of sums stays in registers. Each step loads one row of the right matrix, and broadcasts one number of
the left for each row of the tile. Processors start two multiply-adds a cycle, each taking four, so a tile
needs at least 8 vectors to keep them busy; and it needs fewer loads than multiply-adds.
"""

import functools
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import (
    Floats,
    Tile,
    VectorUnit,
    blocks,
    pair_products,
    prefetch,
    zeros,
)
from lenet_cli.backends.cpu.ops.resources import ceil_divide, even_size
from lenet_cli.system.arrays import Array


class Factor(NamedTuple):
    values: Array  # floats; or with `units`, pairs of integers along the depth, as from pairs.py
    units: Array = None  # what a 1 stands for, in each row of a left factor or each column of a right one


def add_products(total: Tile, left: Floats, right: Floats, ahead: int = 0) -> Tile:
    """total + left @ right. Meanwhile, what lies `ahead` floats after `right` is fetched into the cache."""
    for k in range(len(right)):
        numbers = left[:, k, None]
        total += pair_products(numbers, right[k]) if total.dtype == np.int32 else numbers * right[k]
        if ahead:
            prefetch(right[k], ahead)
    return total


def matmul(
    left: Factor,
    right: Factor,
    out: Floats,
    unit: VectorUnit,
    *,
    accumulate: bool = False,
    used: int | None = None,
    ahead: int = 0,
) -> None:
    """out = left @ right, or out += left @ right. The shape of `out` is a constant.

    If only the first rows are `used`, the others may be skipped.
    """
    for columns in blocks(out.shape[1], tile_width(unit, *out.shape)):
        panel = right.values[:, columns]
        for rows in blocks(len(out), tile_height(unit, len(out), panel.shape[1])):
            if used is None or rows.start < used:
                place = out[rows, columns]
                total = add_products(zeros(place.shape, panel.dtype), left.values[rows], panel, ahead)
                if left.units is not None:
                    total = total.astype(np.float32) * left.units[rows, None] * right.units[columns]
                place[:] = total + place if accumulate else total


@functools.cache
def tile_height(unit: VectorUnit, height: int, width: int) -> int:
    """Beside the sums, registers hold a row of the right matrix and one broadcast number."""
    vectors = ceil_divide(width, unit.lanes)
    return even_size(height, min(12, (unit.registers - 1) // vectors - 1))


@functools.cache
def tile_width(unit: VectorUnit, height: int, width: int) -> int:
    """The one that takes the fewest cycles for a product of this shape."""

    def sizes(total: int, size: int) -> list[int]:
        return [block.stop - block.start for block in blocks(total, size)]

    def half_cycles(candidate: int) -> int:
        tiles = [
            (rows, ceil_divide(columns, unit.lanes))
            for columns in sizes(width, candidate)
            for rows in sizes(height, tile_height(unit, height, columns))
        ]
        return sum(max(rows * vectors, rows + vectors, 8) + 1 + (rows < 3) for rows, vectors in tiles)

    return min(range(4 * unit.lanes, 0, -unit.lanes), key=half_cycles)
