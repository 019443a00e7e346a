"""What becomes of a convolution's sums: bias, ReLU and 2x2 max-pooling. And the way back through them.

A window is four vectors of filters, for the places of a 2x2 square in reading order. With pooling, only the
maximum and its place leave the registers.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.cpu.compiler.language import Floats, Tile, unrolled, where, zeros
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
    """`row` and `column` count windows. Whatever lies outside the output is dropped."""
    _, rows, columns, _ = output.y.shape
    if not output.pooled:
        for place in unrolled(4):
            down, across = 2 * row + place // 2, 2 * column + place % 2
            if down < rows and across < columns:
                output.y[image, down, across, filters] = activated(output, window[place], filters)
    elif row < rows and column < columns:
        a, b, c, d = window
        upper, lower = where(b > a, b, a), where(d > c, d, c)
        if output.winners is not None:
            winner = where(lower > upper, where(d > c, np.float32(3), 2), where(b > a, np.float32(1), 0))
            output.winners[image, row, column, filters] = winner
        output.y[image, row, column, filters] = activated(output, where(lower > upper, lower, upper), filters)


def cell_gradient(output: Output, dy: Floats, image: int, row: int, column: int, filters: slice) -> Tile:
    """`dy` at one cell of the output, carried back through the ReLU."""
    return behind_relu(dy[image, row, column, filters], output.y[image, row, column, filters], output.relu)


def window_gradient(
    output: Output, dy: Floats, image: int, row: int, column: int, filters: slice
) -> list[Tile]:
    """Of a window's sums. It is zero outside the output, and where the pool chose another place."""
    _, rows, columns, _ = dy.shape
    nothing = zeros(dy[image, 0, 0, filters].shape)
    if not output.pooled:
        cells = [(2 * row + place // 2, 2 * column + place % 2) for place in range(4)]
        return [
            cell_gradient(output, dy, image, down, across, filters)
            if down < rows and across < columns
            else nothing
            for down, across in cells
        ]
    gradient, winner = nothing, zeros(nothing.shape, np.int32)
    if row < rows and column < columns:
        gradient = cell_gradient(output, dy, image, row, column, filters)
        winner = output.winners[image, row, column, filters].astype(np.int32)
    return [where(winner == place, gradient, 0) for place in range(4)]
