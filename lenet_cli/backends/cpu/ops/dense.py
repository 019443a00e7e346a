"""The dense layer with ReLU fused. It reads the weights where they lie, (units, inputs), and packs nothing.

Forward, a tile holds the partial dot products of a few images with a few units. Backward, both products
have the output's gradient on the left, and behind a ReLU most of that is zero: its other entries are
listed first, and only they are multiplied.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Steps, Tile, Vectors, at, load, store, sums
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.ops.layout import transpose
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, channels_last, round_up
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.base import Array

SLAB = 64  # rows of the right-hand matrix that are held in cache at a time


def bind(shop: Workshop, site: Site) -> Op:
    weights, bias = site.parameters
    batch, channels = site.x.shape[:2]
    units, inputs = weights.shape
    x, dx = (None if a is None else channels_last(a).reshape(batch, inputs) for a in (site.x, site.dx))
    flatten, unflatten = [], []
    if 1 < channels < inputs:  # the weights expect channels first
        stored, wanted = (batch, -1, channels), (batch, channels, -1)
        flat_x, flat_dx = shop.zeros(x.shape), None if dx is None else shop.zeros(x.shape)
        flatten = [shop.by_image(transpose, x.reshape(stored), flat_x.reshape(wanted))]
        if dx is not None:
            unflatten = [shop.by_image(transpose, flat_dx.reshape(wanted), dx.reshape(stored))]
        x, dx = flat_x, flat_dx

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
    backward = [*mask_by_relu(shop, site), *_sparse_product(shop, dy.T, x, d_weights, d_bias, shop.tasks)]
    if dx is not None:
        backward += _sparse_product(shop, dy, weights, dx, shop.zeros((batch,)), 1) + unflatten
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


def _sparse_product(
    shop: Workshop, left: Array, right: Array, product: Array, row_sums: Array, row_groups: int
) -> list[Stage]:
    """product = left @ right. `left` may be a transposed view."""
    (height, depth), lanes = left.shape, shop.target.lanes
    width = shop.block_width(right.shape[1], min(10, CACHE_FLOATS // (SLAB * lanes)))
    blocks, pitch, slabs = -(-right.shape[1] // width), round_up(width, lanes), -(-depth // SLAB)
    row_groups = min(height, max(row_groups, shop.tasks // np.gcd(blocks, shop.tasks)))
    lists = (
        shop.zeros((height, slabs), np.int32),
        shop.zeros((height, slabs, SLAB), np.int32),
        shop.zeros((height, slabs, SLAB)),
    )
    geometry = shop.constant([depth, *(step // left.itemsize for step in left.strides), pitch], np.int64)
    slab, partial = shop.scratch(SLAB, pitch), shop.zeros((shop.tasks * -(-height // row_groups), pitch))
    plan = shop.constant([row_groups, -(-height // row_groups)], np.int64)
    return [
        Stage(list_nonzeros, height, (left.ravel("K"), geometry, *lists, row_sums)),
        Stage(
            add_listed,
            row_groups * blocks,
            (*lists, right, product, slab, partial, plan, Tile(1, width), width),
        ),
    ]


def list_nonzeros(
    first: int,
    last: int,
    _: int,
    left: Any,
    geometry: Any,
    counts: Any,
    offsets: Any,
    gains: Any,
    row_sums: Any,
) -> None:
    depth, row_step, step, pitch = geometry[0], geometry[1], geometry[2], geometry[3]
    for row in range(first, last):
        total = np.float32(0)
        for slab in range(counts.shape[1]):
            values = at(left, row * row_step + slab * SLAB * step)
            offset, gain, count = at(offsets, row, slab), at(gains, row, slab), 0
            for index in range(min(SLAB, depth - slab * SLAB)):
                value = values[index * step]
                offset[count], gain[count] = index * pitch, value
                count += value != 0  # no branch to mispredict: a zero is overwritten by the next entry
                total += value
            at(counts, row)[slab] = count
        at(row_sums)[row] = total


def add_listed(
    first: int,
    last: int,
    task: int,
    counts: Any,
    offsets: Any,
    gains: Any,
    right: Any,
    product: Any,
    cached: Any,
    partial: Any,
    plan: Any,
    zero: Vectors,
    width: int,
) -> None:
    """An item is a group of rows and a block of columns. The block is copied, aligned, a slab at a time."""
    height, columns, slabs = len(product), product.shape[1], counts.shape[1]
    groups, room = plan[0], plan[1]
    for item in range(first, last):
        group, block = divmod(item, -(-columns // width))
        top, bottom = height * group // groups, height * (group + 1) // groups
        start = min(block * width, columns - width)
        for slab in range(slabs):
            for row in range(min(SLAB, len(right) - slab * SLAB)):
                store(load(zero, at(right, slab * SLAB + row, start), 0), at(cached, task, row), 0)
            for row in range(top, bottom):
                so_far = at(partial, task * room + row - top)
                total = load(zero, so_far, 0) if slab else zero
                offset, gain = at(offsets, row, slab), at(gains, row, slab)
                for entry in range(at(counts, row)[slab]):
                    total += load(zero, at(cached, task, 0, offset[entry]), 0) * gain[entry]
                store(total, at(product, row, start) if slab == slabs - 1 else so_far, 0)
