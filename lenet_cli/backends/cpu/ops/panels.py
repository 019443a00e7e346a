"""A product of large matrices, as a stage.

The kernel copies a narrow panel of the right matrix to where it stays in the first-level cache, and runs
down the left matrix in tiles. An item is a block of columns, in one share of the rows and of the depth.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks, prefetch, unrolled, zeros
from lenet_cli.backends.cpu.ops.elementwise import rectified
from lenet_cli.backends.cpu.ops.matmul import add_products
from lenet_cli.backends.cpu.ops.resources import (
    CACHE_LINE,
    FIRST_LEVEL_CACHE,
    Resources,
    ceil_divide,
    round_up,
)
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

SMALL = 8192  # a right matrix of so few floats is not worth a barrier: each thread multiplies its own images
FETCHING_TILES = 16  # of each panel


class Product(NamedTuple):
    """out.sum(axis=1) = relu(left @ right + bias). With a bias or a ReLU, `out` has one part."""

    left: Floats  # (rows, depth); or (depth, rows), if `transposed`
    right: Floats  # (depth, columns)
    out: Floats  # (rows, parts, columns): each part is the sum over its share of the depth
    transposed: bool = False
    bias: Floats | None = None  # (columns,)
    relu: bool = False


class Tiling(NamedTuple):
    panels: Floats  # (tasks, some of the depth, the width of a tile)
    height: int  # of a tile
    row_shares: np.int64
    lanes: int


class Share(NamedTuple):
    first: int
    last: int


def multiplying(
    resources: Resources, product: Product, role: Role = Role.IN_TURN, split_rows: bool = False
) -> Stage:
    """Threads split the parts, if there are several, and else the columns, unless told to `split_rows`."""
    (lanes, registers), (rows, parts, columns) = resources.unit, product.out.shape
    width, height = min(3 * lanes, resources.padded(columns)), registers // 4
    items = parts * ceil_divide(columns, width)
    row_shares = min(
        resources.tasks if split_rows else ceil_divide(2 * resources.tasks, items),
        ceil_divide(rows, 2 * height),
    )
    tiling = Tiling(
        resources.per_task(FIRST_LEVEL_CACHE // width // 8 * 8, width), height, np.int64(row_shares), lanes
    )
    if role is Role.IN_TURN and parts == 1 and product.right.size <= SMALL:
        return resources.by_image(multiply_rows, product, tiling, grain=4 * height)
    return Stage(multiply, row_shares * items, (product, tiling), role)


def multiply(piece: Piece, product: Product, tiling: Tiling) -> None:
    (height, parts, columns), width = product.out.shape, tiling.panels.shape[2]
    across = ceil_divide(columns, width)
    for share in range(piece.first // across, ceil_divide(piece.last, across)):
        row_share, part = divmod(share, parts)
        rows = _share(height, row_share, int(tiling.row_shares), tiling.height)
        depth = _share(len(product.right), part, parts, 1)
        for block in blocks(columns, width):
            if piece.first <= share * across + block.start // width < piece.last:
                _multiply_block(product, tiling, tiling.panels[piece.task], part, rows, depth, block)


def multiply_rows(piece: Piece, product: Product, tiling: Tiling) -> None:
    """Here the items are rows."""
    rows, depth = Share(piece.first, piece.last), Share(0, len(product.right))
    for block in blocks(product.out.shape[2], tiling.panels.shape[2]):
        _multiply_block(product, tiling, tiling.panels[piece.task], 0, rows, depth, block)


def _share(total: int, index: int, count: int, multiple: int) -> Share:
    size = round_up(ceil_divide(total, count), multiple)
    return Share(min(index * size, total), min((index + 1) * size, total))


def _multiply_block(
    product: Product, tiling: Tiling, buffer: Floats, part: int, rows: Share, depth: Share, block: slice
) -> None:
    left = product.left.T if product.transposed else product.left
    right, out = product.right[:, block], product.out[:, part, block]
    whole = rows.last - (rows.last - rows.first) % tiling.height
    for start in range(depth.first, depth.last, len(buffer)):
        count = min(len(buffer), depth.last - start)
        panel = buffer[:count, : round_up(out.shape[1], tiling.lanes)]
        _pack(right[start : start + count], panel[:, : out.shape[1]])
        for height, tops in ((tiling.height, Share(rows.first, whole)), (1, Share(whole, rows.last))):
            for top in range(tops.first, tops.last, height):
                place = out[top : top + height]
                _fetch_for_next_block(right, place, start, count, (top - rows.first) // tiling.height)
                total = add_products(zeros((height, panel.shape[1])), left[top : top + height, start:], panel)
                total = total[:, : out.shape[1]]
                if start > depth.first:
                    total += place
                elif product.bias is not None:
                    total += product.bias[block]
                place[:] = rectified(total, product.relu) if start + count == depth.last else total


def _fetch_for_next_block(right: Floats, place: Floats, start: int, count: int, tile: int) -> None:
    """Its results beside `place`; and a share of its weights, if they follow this block's in memory."""
    depth, width = right.shape
    for row in place:
        for offset in unrolled(ceil_divide(width, CACHE_LINE)):
            prefetch(row, width + (offset + 1) * CACHE_LINE - 1)
    if right.strides[0] < right.strides[1] and tile < FETCHING_TILES:
        first, share = (depth + start) * width, count * width // FETCHING_TILES
        for offset in range(first + tile * share, first + (tile + 1) * share, CACHE_LINE):
            prefetch(right, offset)


def _pack(right: Floats, panel: Floats) -> None:
    """Four rows at a time, which is how the compiler transposes best."""
    whole = len(right) - len(right) % 4
    for row in range(0, whole, 4):
        panel[row : row + 4] = right[row : row + 4]
    for row in range(whole, len(right)):
        panel[row] = right[row]
