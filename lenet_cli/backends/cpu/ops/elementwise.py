"""Dropout, and the ReLU that other ops fuse."""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Integers, Piece, Tile, blocks, where
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Dropout
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array


class Mask(NamedTuple):
    """Drawing it again for the backward pass is cheaper than storing it."""

    keys: Integers  # (steps * batch,): each image's
    cursor: Integers  # (1,): the step
    counters: Integers  # (values,): each value's place in an image whose channels come first
    position: np.uint32  # of the layer
    threshold: np.uint32
    gain: np.float32


def flat(activation: Array) -> Array:
    """(images, values), in the order of memory."""
    return channels_last(activation).reshape(len(activation), -1)


def rectified(values: Tile, relu: bool) -> Tile:
    """A NaN passes through, so that divergence shows."""
    return where(values < 0, 0, values) if relu else values


def behind_relu(dy: Floats, y: Floats, relu: bool) -> Tile:
    """The gradient of a ReLU's input, from that of its output `y`.

    With `where`, LLVM would update `dy` by a masked store, which is very slow on AMD's processors.
    """
    return dy * (y > 0) if relu else dy.copy()


def bind_dropout(resources: Resources, operands: Operands) -> Op:
    node, lanes = operands.nodes[0], resources.unit.lanes
    assert isinstance(node.layer, Dropout)
    layer = node.layer if operands.training else Dropout(0.0)
    counters = resources.constant(
        flat(np.arange(operands.x[0].size).reshape(1, *node.input_shape))[0], np.uint32
    )
    numbers = np.uint32(node.position), np.uint32(layer.threshold), np.float32(1 / (1 - layer.rate))
    mask = Mask(operands.feed.rows.keys.ravel(), operands.feed.cursor, counters, *numbers)
    forward = [resources.by_image(drop, flat(operands.x), flat(operands.y), mask, lanes)]
    if operands.dx is None:
        return Op(forward)
    return Op(forward, [resources.by_image(drop, flat(operands.dy), flat(operands.dx), mask, lanes)])


def drop(piece: Piece, x: Floats, y: Floats, mask: Mask, lanes: int) -> None:
    """Both are (images, values)."""
    for image in range(piece.first, piece.last):
        key = draw(mask.keys[mask.cursor[0] * len(x) + image], mask.position)
        for part in blocks(x.shape[1], lanes):
            survives = draw(key, mask.counters[part]) >= mask.threshold
            y[image, part] = where(survives, x[image, part] * mask.gain, 0)
