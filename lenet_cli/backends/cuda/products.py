"""Matrix products by our own kernel: choosing its tiles, and binding it to its factors."""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cuda.branches import SCRATCH_FLOATS, Call
from lenet_cli.backends.cuda.device import Device
from lenet_cli.backends.cuda.matrices import Axis, Matrix
from lenet_cli.backends.cuda.sums import Output, add_parts
from lenet_cli.system.arrays import Array

_THREADS = 256  # its layout needs eight warps, whatever the size of other blocks
_MULTIPROCESSORS = 132  # of an H100. The card is not asked, so that every card adds in the same order.
_SECTOR = 8  # floats that the card's caches move at once
# Overhangs that hide any element. They are in different bytes, so that their sum does too.
_NO_LINE, _NO_TERM = 0x80, 0x8000


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int
    step_microseconds: float  # that one block keeps a multiprocessor busy in a step


# The times here and in `_microseconds` were fitted to 258 products on an H100.
TILES = (
    Tile(16, 16, 64, 0.31),
    Tile(32, 32, 64, 0.64),
    Tile(32, 128, 16, 0.52),
    Tile(64, 64, 32, 0.94),
    Tile(64, 128, 16, 0.91),
)


class Tiling(NamedTuple):
    """How a product is shared out. A tile's steps are cut into parts, with a block for each."""

    tile: Tile
    tiles_down: int
    tiles_across: int
    steps: int
    part_steps: int

    @property
    def parts(self) -> int:
        return math.ceil(self.steps / self.part_steps)

    @property
    def blocks(self) -> int:
        return self.tiles_down * self.tiles_across * self.parts


def multiply(device: Device, a: Matrix, b: Matrix, output: Output, scratch: Array) -> list[Call]:
    """Bind the product of `a` and `b`. `scratch` is that of the stream on which it will run."""
    height, width = a.rows.size, b.columns.size
    tiling = choose_tiling(height, width, depth=a.columns.size)
    if tiling.parts == 1:
        return [_bind(device, tiling, a, b, output)]
    partial = Output(scratch, height, width, area=width)
    return [_bind(device, tiling, a, b, partial), add_parts(device, scratch, tiling.parts, output)]


def choose_tiling(height: int, width: int, depth: int) -> Tiling:
    """Return the tiling that should be fastest. Nothing is timed, so every run chooses alike."""
    tilings = [tiling for tile in TILES for tiling in tilings_for(tile, height, width, depth)]
    return min(tilings, key=lambda tiling: _microseconds(tiling, height * width))


def tilings_for(tile: Tile, height: int, width: int, depth: int) -> list[Tiling]:
    """Return the tiling with whole sums, and those that cut them to fill the card one to four times."""
    down, across = math.ceil(height / tile.rows), math.ceil(width / tile.columns)
    steps = math.ceil(depth / tile.depth)
    most_parts = SCRATCH_FLOATS // (height * width)
    filling = [min(most_parts, times * _MULTIPROCESSORS // (down * across)) for times in range(1, 5)]
    return [Tiling(tile, down, across, steps, math.ceil(steps / max(1, parts))) for parts in (1, *filling)]


def _microseconds(tiling: Tiling, outputs: int) -> float:
    crowding = math.ceil(tiling.blocks / _MULTIPROCESSORS)
    step = crowding * tiling.tile.step_microseconds + 0.11
    multiplying = (tiling.part_steps + 1) * step  # storing the tile takes about as long as a step
    adding = 1.6 + 1.8e-6 * tiling.parts * outputs if tiling.parts > 1 else 0
    return multiplying + adding


def constants_of(tile: Tile) -> dict[str, int]:
    return {"ROWS": tile.rows, "COLUMNS": tile.columns, "DEPTH": tile.depth, "THREADS": _THREADS}


def _bind(device: Device, tiling: Tiling, a: Matrix, b: Matrix, output: Output) -> Call:
    tile = tiling.tile
    terms = (tiling.steps + 1) * tile.depth  # the kernel looks one step ahead
    first = _factor(device, a, tiling.tiles_down * tile.rows, terms)
    second = _factor(device, b.T, tiling.tiles_across * tile.columns, terms)
    sharing = tiling.tiles_across, tiling.steps, tiling.part_steps
    arguments = *first, *second, *sharing, *output.arguments
    return device.kernel("multiply", tiling.blocks * _THREADS, *arguments, **constants_of(tile))


def _factor(device: Device, matrix: Matrix, lines: int, terms: int) -> tuple[Array, Array, Array, bool]:
    """Return the kernel's arguments for a factor whose columns are the terms of the sums."""
    along_depth = _scatter(matrix.columns) < _scatter(matrix.rows)
    line_table = _table(device, matrix.rows, _NO_LINE, lines)
    term_table = _table(device, matrix.columns, _NO_TERM, terms)
    return matrix.array, line_table, term_table, along_depth


def _scatter(axis: Axis) -> float:
    """Return the sectors for each value, if neighbouring threads read along this axis."""
    first = axis.offsets[: math.isqrt(_THREADS)]
    return len(set(first // _SECTOR)) / len(first)


def _table(device: Device, axis: Axis, hiding: int, length: int) -> Array:
    """Upload an axis, padded to `length` with entries whose overhang is `hiding`."""
    table = np.empty((length, 2), np.uint32)
    table[: axis.size, 0] = axis.offsets  # a negative one wraps round, and so does the kernel's sum
    table[: axis.size, 1] = axis.overhangs
    table[axis.size :] = 0, hiding
    return device.upload(table)
