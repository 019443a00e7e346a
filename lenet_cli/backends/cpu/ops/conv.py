"""Convolution with bias, ReLU and 2x2 max-pooling fused: the op, and its direct forward kernel.

Activations are channels-last, so a tile is the four outputs of a 2x2 window times a block of filters.
With pooling, only the maximum and its place leave the registers.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Tile, Vectors, at, load, spread
from lenet_cli.backends.cpu.ops import conv_input_gradient, conv_weight_gradient, winograd
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.ops.layout import PADDING, copy_into_frame, numbered, pack
from lenet_cli.backends.cpu.ops.windows import (
    Output,
    Probe,
    finish_window,
    has_ink,
    ink_probe,
    window_corner,
    window_count,
    window_width,
)
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last, round_up
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU
from lenet_cli.model.layers.base import Array


def bind(shop: Workshop, site: Site) -> Op:
    layer = site.nodes[0].layer
    assert isinstance(layer, Conv)
    x, y = channels_last(site.x), channels_last(site.y)
    framing = []
    if border := layer.padding:
        framed = shop.zeros((shop.batch, x.shape[1] + 2 * border, x.shape[2] + 2 * border, x.shape[3]))
        framing, x = [shop.by_image(copy_into_frame, x, framed, border)], framed
    pooled = site.has(MaxPool)
    winners = shop.zeros(y.shape, np.int32)
    output = Output(y, winners, site.parameters[1], pooled, site.has(ReLU))

    bind_products = winograd.bind if winograd.pays(layer, site.nodes[0].input_shape) else _bind_direct
    forward, backward = bind_products(shop, site, x, border, output)
    return Op(framing + forward, [] if site.dy is None else mask_by_relu(shop, site) + backward)


def _bind_direct(
    shop: Workshop, site: Site, x: Array, border: int, output: Output
) -> tuple[list[Stage], list[Stage]]:
    weights = site.parameters[0]
    size = weights.shape[2]
    width = window_width(shop, len(weights))
    starts = np.minimum(np.arange(0, len(weights), width), len(weights) - width)
    blocks = numbered(weights)[starts[:, None] + np.arange(width)].transpose(0, 3, 4, 2, 1)
    spare = round_up(width, shop.target.lanes) - width
    order = np.pad(blocks, [(0, 0)] * 4 + [(0, spare)], constant_values=PADDING)
    packing, packed = pack(shop, weights, order)  # (block, kernel row, kernel column, channel, filter)
    forward = [
        packing,
        shop.by_image(convolve, x, packed, Tile(4, width), width, ink_probe(x, size + 1), output),
    ]
    if site.dy is None:
        return forward, []
    dy = channels_last(site.dy)
    backward = conv_weight_gradient.bind(shop, site, x, dy, output)
    if site.dx is not None:
        backward = conv_input_gradient.bind(shop, site, x, dy, border, output) + backward
    return forward, backward


def convolve(
    first: int,
    last: int,
    _: int,
    x: Any,
    packed: Any,
    zero: Vectors,
    width: int,
    probe: Probe,
    output: Output,
) -> None:
    size, channels, filters = packed.shape[1], x.shape[3], output.y.shape[3]
    # Where the output is one row or one column, a window repeats it.
    down = x.shape[2] * channels if x.shape[1] > size else 0
    right = channels if x.shape[2] > size else 0
    places = (0, right, down, down + right)
    for image in range(first, last):
        for block in range(len(packed)):
            for window in range(window_count(output)):
                top, left = window_corner(output, window)
                total = zero
                for row in range(size if has_ink(x, image, top, left, probe) else 0):
                    for tap in range(size * channels):  # a patch's row is contiguous
                        inputs = spread(zero, at(x, image, top + row, left, tap), places)
                        total += inputs * load(zero, at(packed, block, row, 0, tap), 0)
                finish_window(output, total, image, top, left, min(block * width, filters - width))
