"""A matrix product that skips the zeros which a ReLU leaves in its left factor.

A tile is four rows of the product times a block of its columns. For each four rows, a first stage lists
the places where any of them is not zero. Listing single rows would skip more, but each load from the right
factor would then serve one multiply-add and not four, and that is slower at any usual density.
"""

import math
from typing import Any

import numpy as np

from lenet_cli.backends.cpu.language import Tile, Vectors, at, load, rows, spread, store
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, round_up
from lenet_cli.model.layers.base import Array

ROWS = 4
SLAB = 64  # rows of the right factor that are held in cache at a time


def bind(shop: Workshop, left: Array, right: Array, product: Array, row_sums: Array, parts: int) -> list[Stage]:
    """product = left @ right, with its rows in at least `parts` groups. `left` may be a transposed view."""
    (height, depth), lanes = left.shape, shop.target.lanes
    width = shop.block_width(right.shape[1], (shop.target.registers - 1) // (ROWS + 1))
    blocks, pitch = -(-right.shape[1] // width), round_up(width, lanes)
    bands, slabs = -(-height // ROWS), -(-depth // SLAB)
    groups = min(bands, max(parts, shop.tasks // math.gcd(blocks, shop.tasks)))
    room = -(-bands // groups)  # bands in the largest group
    lists = (
        shop.zeros((bands * slabs,), np.int32),
        shop.zeros((bands * slabs, SLAB), np.int32),
        shop.zeros((bands * slabs, SLAB, ROWS)),
    )
    strides = shop.constant([depth, *(step // left.itemsize for step in left.strides), pitch], np.int64)
    scratch = shop.scratch(SLAB, pitch), shop.zeros((shop.tasks * room, ROWS, pitch))
    tiles = shop.constant([groups, room], np.int64), Tile(ROWS, width), Tile(1, width), width
    return [
        Stage(list_nonzeros, bands, (left.ravel("K"), strides, *lists, row_sums)),
        Stage(add_listed, groups * blocks, (*lists, right, product, *scratch, *tiles)),
    ]


def list_nonzeros(
    first: int, last: int, _: int, left: Any, strides: Any, counts: Any, offsets: Any, gains: Any, row_sums: Any
) -> None:
    depth, row_step, step, pitch = strides[0], strides[1], strides[2], strides[3]
    height, slabs = len(row_sums), -(-depth // SLAB)
    for band in range(first, last):
        present = min(ROWS, height - band * ROWS)
        for row in range(present):
            values, total = at(left, (band * ROWS + row) * row_step), np.float32(0)
            for index in range(depth):
                total += values[index * step]
            at(row_sums, band * ROWS)[row] = total
        for slab in range(slabs):
            values, count = at(left, band * ROWS * row_step + slab * SLAB * step), 0
            for index in range(min(SLAB, depth - slab * SLAB)):
                gain, needed = at(gains, band * slabs + slab, count), False
                for row in range(ROWS):
                    gain[row] = value = values[min(row, present - 1) * row_step + index * step]
                    needed |= value != 0
                at(offsets, band * slabs + slab)[count] = index * pitch
                count += needed  # no branch to mispredict: the next entry overwrites a needless one
            at(counts, band * slabs)[slab] = count


def add_listed(
    first: int,
    last: int,
    task: int,
    counts: Any,
    offsets: Any,
    gains: Any,
    right: Any,
    product: Any,
    cached: Any,
    partial: Any,
    plan: Any,
    zero: Vectors,
    one_row: Vectors,
    width: int,
) -> None:
    """An item is a group of bands and a block of columns. The block is copied, aligned, a slab at a time."""
    height, columns, pitch = len(product), product.shape[1], cached.shape[2]
    groups, room, bands, slabs = plan[0], plan[1], -(-height // ROWS), -(-len(right) // SLAB)
    for item in range(first, last):
        group, block = divmod(item, -(-columns // width))
        top, start = bands * group // groups, min(block * width, columns - width)
        for slab in range(slabs):
            for row in range(min(SLAB, len(right) - slab * SLAB)):
                store(load(one_row, at(right, slab * SLAB + row, start), 0), at(cached, task, row), 0)
            for band in range(top, bands * (group + 1) // groups):
                so_far, entries = at(partial, task * room + band - top), band * slabs + slab
                total = load(zero, so_far, pitch) if slab else zero
                for entry in range(at(counts)[entries]):
                    factors = spread(zero, at(gains, entries, entry), 1)
                    total += factors * load(zero, at(cached, task, 0, at(offsets, entries)[entry]), 0)
                if slab < slabs - 1:
                    store(total, so_far, pitch)
                    continue
                for row in range(ROWS):
                    if band * ROWS + row < height:
                        store(rows(total)[row], at(product, band * ROWS + row, start), 0)
