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
    winners = (
        None if averages or operands.dx is None else resources.zeros(y.shape, _place_type(height * width))
    )
    pooling = Pooling(averages, winners, height, width, step, padding, resources.unit.lanes)
    forward = [resources.by_part(pool, y.shape[1], x, y, pooling, grain=4)]
    if operands.dx is None:
        return Op(forward)
    dy, dx = channels_last(operands.dy), channels_last(operands.dx)
    return Op(forward, [resources.by_image(unpool, dy, dx, pooling)])


def _place_type(area: int) -> type:
    return np.uint8 if area <= 256 else np.int32


def pool(piece: Piece, x: Floats, y: Floats, pooling: Pooling) -> None:
    """Both are (images, rows, columns, channels), and the items are rows of `y`."""
    (_, rows, columns, channels), area = y.shape, pooling.height * pooling.width
    for item in range(piece.first, piece.last):
        image, row = divmod(item, rows)
        for column in range(columns):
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
    # Where the windows cover each input just once, its gradient is written and not added up.
    are_apart = pooling.padding == 0 and (rows * columns == 1 or pooling.step == pooling.height)
    tile_evenly = are_apart and dx.shape[1:3] == (rows * pooling.height, columns * pooling.width)
    for image in range(piece.first, piece.last):
        if not tile_evenly:
            clear(dx[image], pooling.lanes)
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            for part in blocks(channels, 4 * pooling.lanes):
                gradient = dy[image, row, column, part] * (1 / area if pooling.averages else 1)
                winners = (
                    None
                    if pooling.winners is None
                    else pooling.winners[image, row, column, part].astype(np.int32)
                )
                for place in range(area):
                    down, across, is_inside = _locate(dx, pooling, row, column, place)
                    if is_inside:
                        share = gradient if winners is None else gradient * (winners == np.int32(place))
                        target = dx[image, down, across, part]
                        target[:] = share if tile_evenly else target + share


def _locate(x: Floats, pooling: Pooling, row: int, column: int, place: int) -> tuple[int, int, bool]:
    """The row and column of a place in a window, and whether that is not padding."""
    down = row * pooling.step + place // pooling.width - pooling.padding
    across = column * pooling.step + place % pooling.width - pooling.padding
    is_inside = pooling.padding == 0 or (
        down >= 0 and down < x.shape[1] and across >= 0 and across < x.shape[2]
    )
    return down, across, is_inside
