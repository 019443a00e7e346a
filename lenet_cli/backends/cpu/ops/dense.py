"""The dense layer with ReLU fused. It reads the weights where they lie, (units, inputs), and packs nothing.

Forward, a tile holds the partial dot products of a few images with a few units. Backward, both products
have the output's gradient on the left, and skip what a ReLU has zeroed there.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Steps, Tile, Vectors, at, load, store, sums
from lenet_cli.backends.cpu.ops import sparse_product
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.ops.layout import transpose
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, channels_last, round_up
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
        stored, x = x.reshape(batch, -1, channels), shop.zeros((batch, channels, inputs // channels))
        flatten = [shop.by_image(transpose, stored, x)]
        if dx is not None:
            stored, dx = dx.reshape(stored.shape), shop.zeros(x.shape)
            unflatten = [shop.by_image(transpose, dx, stored)]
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
    forward = [*flatten, Stage(multiply, tiles, (*operands, *shape, image_steps, unit_steps))]
    if site.dy is None:
        return Op(forward)

    dy, (d_weights, d_bias) = site.dy.reshape(batch, units), site.gradients
    backward = [*mask_by_relu(shop, site), *sparse_product.bind(shop, dy.T, x, d_weights, d_bias, shop.tasks)]
    if dx is not None:
        backward += sparse_product.bind(shop, dy, weights, dx.reshape(x.shape), shop.zeros((batch,)), 1) + unflatten
    return Op(forward, backward)


def multiply(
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
    """A tile at an edge shifts back over its neighbour, and stores the same values there."""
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
