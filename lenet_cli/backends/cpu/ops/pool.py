"""Max-pooling on its own, for the pools that no convolution has fused."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, blocks, where, zeros
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import MaxPool


class Pooling(NamedTuple):
    winners: Integers  # like y: which of a window's places, in reading order, was the first maximum
    size: int
    lanes: int


def bind(resources: Resources, operands: Operands) -> Op:
    layer, y = operands.nodes[0].layer, channels_last(operands.y)
    assert isinstance(layer, MaxPool)
    pooling = Pooling(resources.zeros(y.shape, np.int32), layer.size, resources.unit.lanes)
    forward = [resources.by_image(find_maxima, channels_last(operands.x), y, pooling)]
    if operands.dx is None:
        return Op(forward)
    return Op(
        forward,
        [resources.by_image(credit_winners, channels_last(operands.dy), channels_last(operands.dx), pooling)],
    )


def find_maxima(piece: Piece, x: Floats, y: Floats, pooling: Pooling) -> None:
    """Both are (images, rows, columns, channels)."""
    (_, rows, columns, channels), size = y.shape, pooling.size
    for image in range(piece.first, piece.last):
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            for part in blocks(channels, pooling.lanes):
                window = x[image, row * size : row * size + size, column * size : column * size + size, part]
                best, winner = window[0, 0].copy(), zeros(window.shape[2:], np.int32)
                for place in range(1, size * size):
                    values = window[place // size, place % size]
                    best, winner = where(values > best, values, best), where(values > best, place, winner)
                y[image, row, column, part], pooling.winners[image, row, column, part] = best, winner


def credit_winners(piece: Piece, dy: Floats, dx: Floats, pooling: Pooling) -> None:
    """Rows and columns that fill no window keep the zeros that they were allocated with."""
    (_, rows, columns, channels), size = dy.shape, pooling.size
    for image in range(piece.first, piece.last):
        for cell in range(rows * columns):
            row, column = divmod(cell, columns)
            for part in blocks(channels, pooling.lanes):
                window = dx[image, row * size : row * size + size, column * size : column * size + size, part]
                for place in range(size * size):
                    won = pooling.winners[image, row, column, part] == np.int32(place)
                    window[place // size, place % size] = where(won, dy[image, row, column, part], 0)
