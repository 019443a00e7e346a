"""What becomes of a convolution's sums: bias, ReLU and 2x2 max-pooling. And the way back through them.

A window is four vectors of filters, for the places of a 2x2 square in reading order. Only its maximum
and the place of that are stored.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Tile, where
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, rectified
from lenet_cli.system.arrays import Array


class Output(NamedTuple):
    y: Floats  # (images, rows, columns, filters)
    bias: Floats  # (filters,)
    relu: bool
    pooled: bool
    winners: Array  # like y, in bytes: the place of each window's first maximum, or None if not training


def sides_before_pooling(output: Output) -> tuple[int, int]:
    """Of the sums that are used."""
    scale = 2 if output.pooled else 1
    return scale * output.y.shape[1], scale * output.y.shape[2]


def activated(output: Output, sums: Tile, filters: slice) -> Tile:
    return rectified(sums + output.bias[filters], output.relu)


def store_window(
    output: Output, window: list[Tile], image: int, row: int, column: int, filters: slice
) -> None:
    a, b, c, d = window
    upper, lower = where(b > a, b, a), where(d > c, d, c)
    if output.winners is not None:
        winner = where(lower > upper, where(d > c, np.int32(3), 2), where(b > a, np.int32(1), 0))
        output.winners[image, row, column, filters] = winner
    output.y[image, row, column, filters] = activated(output, where(lower > upper, lower, upper), filters)


def cell_gradient(output: Output, dy: Floats, image: int, row: int, column: int, filters: slice) -> Tile:
    """`dy` at one cell of the output, carried back through the ReLU."""
    return behind_relu(dy[image, row, column, filters], output.y[image, row, column, filters], output.relu)


def sum_gradient(
    output: Output, dy: Floats, image: int, row: int, column: int, filters: slice, counts: bool = True
) -> Tile:
    """Of one of the sums. It is zero where the pool chose another place, or unless it `counts`."""
    if not output.pooled:
        return cell_gradient(output, dy, image, row, column, filters) * np.float32(counts)
    cell, place = (image, row >> 1, column >> 1), (row & 1) * 2 + (column & 1) if counts else -1
    won = output.winners[cell][filters].astype(np.int32) == np.int32(place)
    return where(won, cell_gradient(output, dy, *cell, filters), 0)
