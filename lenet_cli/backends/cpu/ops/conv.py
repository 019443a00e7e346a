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
from lenet_cli.backends.cpu.ops.windows import Output, finish_window, window_corner, window_count
from lenet_cli.backends.cpu.workshop import Workshop, channels_last, round_up
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU


def bind(shop: Workshop, site: Site) -> Op:
    layer = site.nodes[0].layer
    assert isinstance(layer, Conv)
    weights, bias = site.parameters
    x, y = channels_last(site.x), channels_last(site.y)
    framing = []
    if border := layer.padding:
        framed = shop.zeros((shop.batch, x.shape[1] + 2 * border, x.shape[2] + 2 * border, x.shape[3]))
        framing, x = [shop.by_image(copy_into_frame, x, framed, border)], framed
    pooled = site.has(MaxPool)
    winners = shop.zeros(y.shape, np.int32)
    output = Output(y, winners, bias, pooled, site.has(ReLU))

    # Each row of a tile needs its vectors, and the block of weights one set more.
    width = shop.block_width(layer.filters, min(4, (shop.target.registers - 1) // 5))
    starts = np.minimum(np.arange(0, layer.filters, width), layer.filters - width)
    blocks = numbered(weights)[starts[:, None] + np.arange(width)].transpose(0, 3, 4, 2, 1)
    spare = round_up(width, shop.target.lanes) - width
    order = np.pad(blocks, [(0, 0)] * 4 + [(0, spare)], constant_values=PADDING)
    packing, packed = pack(shop, weights, order)  # (block, kernel row, kernel column, channel, filter)

    if winograd.pays(layer, site.nodes[0].input_shape):
        transforming, product = winograd.bind(shop, x, packed, width, output)
        prepare = [packing, transforming]
    else:
        product, prepare = shop.by_image(convolve, x, packed, Tile(4, width), width, output), [packing]
    forward = [*prepare, *framing, product]
    if site.dy is None:
        return Op(forward)

    dy = channels_last(site.dy)
    summing, collecting = conv_weight_gradient.bind(shop, site, x, dy, output)
    backward = [*mask_by_relu(shop, site), summing]
    if site.dx is not None:
        repacking, spreading = conv_input_gradient.bind(shop, site, x, dy, border, output)
        backward = [repacking, *backward, spreading]
    return Op(forward, backward + collecting)


def convolve(
    first: int, last: int, _: int, x: Any, packed: Any, zero: Vectors, width: int, output: Output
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
                for row in range(size):
                    for tap in range(size * channels):  # a patch's row is contiguous
                        inputs = spread(zero, at(x, image, top + row, left, tap), places)
                        total += inputs * load(zero, at(packed, block, row, 0, tap), 0)
                finish_window(output, total, image, top, left, min(block * width, filters - width))
