"""The pools that no convolution has fused: maximum and average, with any stride and padding."""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, blocks, where, zeros
from lenet_cli.backends.cpu.ops.layout import clear
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import MaxPool
from lenet_cli.model.layers.pool import Pool

LOWEST = -math.inf


class Pooling(NamedTuple):
    averages: bool
    winners: Integers | None  # like y, for the way back: the window's place of its first maximum
    height: int  # of a window
    width: int
    step: int
    padding: int
    lanes: int


def bind(resources: Resources, operands: Operands) -> Op:
    layer, x, y = operands.nodes[0].layer, channels_last(operands.x), channels_last(operands.y)
    height, width, step, padding = x.shape[1], x.shape[2], 1, 0  # the global average
    if isinstance(layer, Pool):
        height, width, step, padding = layer.size, layer.size, layer.step, layer.padding
    averages = not isinstance(layer, MaxPool)
    winners = None if averages or operands.dx is None else resources.zeros(y.shape, np.int32)
    pooling = Pooling(averages, winners, height, width, step, padding, resources.unit.lanes)
    forward = [resources.by_image(pool, x, y, pooling)]
    if operands.dx is None:
        return Op(forward)
    dy, dx = channels_last(operands.dy), channels_last(operands.dx)
    return Op(forward, [resources.by_image(unpool, dy, dx, pooling)])


def pool(piece: Piece, x: Floats, y: Floats, pooling: Pooling) -> None:
    """Both are (images, rows, columns, channels)."""
    (_, rows, columns, channels), area = y.shape, pooling.height * pooling.width
    for image in range(piece.first, piece.last):
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            for part in blocks(channels, 4 * pooling.lanes):
                result = zeros(y[image, row, column, part].shape) + (0 if pooling.averages else LOWEST)
                winner = zeros(result.shape, np.int32)
                for place in range(area):
                    down, across, is_inside = _locate(x, pooling, row, column, place)
                    if is_inside:
                        values = x[image, down, across, part]
                        if pooling.averages:
                            result = result + values * (1 / area)
                        else:
                            stays = values <= result
                            result, winner = where(stays, result, values), where(stays, winner, place)
                y[image, row, column, part] = result
                if pooling.winners is not None:
                    pooling.winners[image, row, column, part] = winner


def unpool(piece: Piece, dy: Floats, dx: Floats, pooling: Pooling) -> None:
    (_, rows, columns, channels), area = dy.shape, pooling.height * pooling.width
    for image in range(piece.first, piece.last):
        clear(dx[image], pooling.lanes)
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            for place in range(area):
                down, across, is_inside = _locate(dx, pooling, row, column, place)
                if is_inside:
                    for part in blocks(channels, pooling.lanes):
                        if pooling.winners is None:
                            dx[image, down, across, part] += dy[image, row, column, part] * (1 / area)
                        else:
                            won = pooling.winners[image, row, column, part] == np.int32(place)
                            dx[image, down, across, part] += dy[image, row, column, part] * won


def _locate(x: Floats, pooling: Pooling, row: int, column: int, place: int) -> tuple[int, int, bool]:
    """The row and column of a place in a window, and whether that is not padding."""
    down = row * pooling.step + place // pooling.width - pooling.padding
    across = column * pooling.step + place % pooling.width - pooling.padding
    is_inside = pooling.padding == 0 or (
        down >= 0 and down < x.shape[1] and across >= 0 and across < x.shape[2]
    )
    return down, across, is_inside
