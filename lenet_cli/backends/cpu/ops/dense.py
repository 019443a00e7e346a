"""The dense layer with ReLU fused. It reads the weights where they lie, (units, inputs), and packs nothing.

Forward, a tile holds the partial dot products of a few images with a few units. Backward, it is some rows
of a gradient times a block of inputs. Skipping the zeros behind a ReLU does not pay: few units are dead for
a whole batch, and a row on its own needs a load for every multiply-add.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Steps, Tile, Vectors, at, load, spread, store, sums
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.ops.layout import collect, numbered, reorder
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.base import Array


def bind(shop: Workshop, site: Site) -> Op:
    weights, bias = site.parameters
    batch, channels = site.x.shape[:2]
    units, inputs = weights.shape
    x, dx = channels_last(site.x), None if site.dx is None else channels_last(site.dx)
    flatten, unflatten = [], []
    if 1 < channels < inputs:  # the weights expect channels first
        order, stored, x = numbered(x[0]).transpose(2, 0, 1), x, shop.zeros((batch, inputs))
        flatten = [reorder(shop, stored, order, x)]
        if dx is not None:
            stored, dx = dx, shop.zeros(x.shape)
            unflatten = [reorder(shop, dx, order.argsort(axis=None), stored)]
    x = x.reshape(batch, inputs)

    tile_images, tile_units = (4, 6) if shop.target.registers >= 32 else (3, 4)
    tile_images, tile_units = min(tile_images, batch), min(tile_units, units)
    pairs = list(np.ndindex(tile_images, tile_units))
    image_steps, unit_steps = (
        tuple(inputs * index for index in column) for column in zip(*pairs, strict=True)
    )
    tiles = -(-batch // tile_images) * -(-units // tile_units)
    shape = Tile(len(pairs), shop.target.lanes), shop.target.lanes, tile_images, tile_units
    operands = x, weights, bias, site.y.reshape(batch, units), site.has(ReLU)
    forward = [*flatten, Stage(dot_products, tiles, (*operands, *shape, image_steps, unit_steps))]
    if site.dy is None:
        return Op(forward)

    dy, (d_weights, d_bias) = site.dy.reshape(batch, units), site.gradients
    to_parameters = _product(shop, dy.T, x, d_weights, shop.tasks), collect(shop, dy, numbered(bias), d_bias)
    backward = [*mask_by_relu(shop, site), *(replace(stage, can_wait=True) for stage in to_parameters)]
    if dx is not None:
        groups = max(1, shop.tasks // 2)  # here tasks mostly split the columns, and so the weights
        backward += [_product(shop, dy, weights, dx.reshape(x.shape), groups), *unflatten]
    return Op(forward, backward)


def _product(shop: Workshop, left: Array, right: Array, product: Array, groups: int) -> Stage:
    """product = left @ right, with its rows in `groups`. `left` may be a transposed view."""
    (height, columns), registers = product.shape, shop.target.registers
    rows, width = min(height, registers // 4), shop.block_width(columns, 3)
    steps = (left.shape[1], 1) if left.flags.c_contiguous else (1, height)
    bands, blocks = -(-height // rows), -(-columns // width)
    groups = min(groups, bands)
    operands = left.ravel("K"), *steps, right, product, shop.constant([groups], np.int64)
    return Stage(outer_products, groups * blocks, (*operands, Tile(rows, width), rows, width))


def dot_products(
    first: int,
    last: int,
    _: int,
    x: Any,
    weights: Any,
    bias: Any,
    y: Any,
    relu: bool,
    zero: Vectors,
    lanes: int,
    tile_images: int,
    tile_units: int,
    image_steps: Steps,
    unit_steps: Steps,
) -> None:
    """At an edge a tile shifts back over its neighbour, maybe another task's. Both store the same bits."""
    batch, inputs, units = len(x), x.shape[1], y.shape[1]
    whole = inputs - inputs % lanes
    for tile in range(first, last):
        unit_block, image_block = divmod(tile, -(-batch // tile_images))
        image = min(image_block * tile_images, batch - tile_images)
        unit = min(unit_block * tile_units, units - tile_units)
        total = zero
        for i in range(0, whole, lanes):
            total += load(zero, at(x, image, i), image_steps) * load(zero, at(weights, unit, i), unit_steps)
        products = sums(total)
        for down in range(tile_images):
            values, results = at(x, image + down), at(y, image + down, unit)
            for across in range(tile_units):
                result = products[down * tile_units + across] + at(bias, unit)[across]
                for i in range(whole, inputs):
                    result += values[i] * at(weights, unit + across)[i]
                results[across] = np.float32(0) if relu and result < 0 else result


def outer_products(
    first: int,
    last: int,
    _: int,
    left: Any,
    row_step: int,
    step: int,
    right: Any,
    product: Any,
    groups: Any,
    zero: Vectors,
    rows: int,
    width: int,
) -> None:
    """An item is a group of rows and a block of columns, which stays in cache. Edges shift back, as above."""
    height, columns = product.shape
    bands = -(-height // rows)
    for item in range(first, last):
        group, block = divmod(item, -(-columns // width))
        start = min(block * width, columns - width)
        for band in range(bands * group // groups[0], bands * (group + 1) // groups[0]):
            top, total = min(band * rows, height - rows), zero
            for index in range(len(right)):
                factors = spread(zero, at(left, top * row_step + index * step), row_step)
                total += factors * load(zero, at(right, index, start), 0)
            store(total, at(product, top, start), columns)
