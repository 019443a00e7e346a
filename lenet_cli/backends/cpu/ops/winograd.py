"""3x3 and 5x5 convolutions of many channels, forward and backward, in Winograd's domain.

A tile is 4x4 outputs. For a 5x5 kernel, its 8x8 inputs and the kernel are each transformed to 64 values,
and the outputs are a transform of their products: 64 multiplications a channel in place of 400. At each of
the 64 positions that is one small matrix product, tiles x channels x filters, and each gradient is another.
Tiles are taken a group at a time, so that what lies between the transforms stays in cache.
"""

from typing import Any, NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import (
    Address,
    Matrix,
    Tile,
    Vectors,
    at,
    helper,
    load,
    mix,
    spread,
    store,
)
from lenet_cli.backends.cpu.ops.layout import collect, copy_out_of_frame, numbered, pack
from lenet_cli.backends.cpu.ops.toom_cook import POINTS, SIDE, transforms
from lenet_cli.backends.cpu.ops.windows import Output, finish_window, window_width
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, channels_last, round_up
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Array, Shape

GROUP = 16  # tiles that share one pass over the transformed kernels
MIN_CHANNELS = 8  # with fewer, the transforms cost more than they save


class Axis(NamedTuple):
    """The channels or the filters, as the axis that runs along vectors."""

    length: int
    pitch: int  # of a row in our own buffers: whole blocks and whole vectors
    width: int  # of a block
    rows: int  # of a product's tile
    tile: Vectors
    one_row: Vectors
    halfway: Any  # for each task, a block between the two passes of a transform
    group: Any  # for each task, (positions, GROUP * pitch) and a spare cache line against aliasing


def pays(layer: Conv, shape: Shape) -> bool:
    filters, *sides = layer.output_shape(shape)
    return layer.size in POINTS and min(shape[0], filters) >= MIN_CHANNELS and min(sides) >= SIDE


def bind(
    shop: Workshop, site: Site, x: Array, border: int, output: Output
) -> tuple[list[Stage], list[Stage]]:
    """The forward and the backward stages. `x` includes its border of zeros."""
    weights = site.parameters[0]
    size = weights.shape[2]
    span, matrices = SIDE + size - 1, transforms(size)
    filters, channels = (_axis(shop, length, span) for length in weights.shape[:2])

    def transformed_kernels(order: Array, axis: Axis) -> tuple[list[Stage], Array]:
        packing, packed = pack(shop, weights, order)
        kernels = shop.zeros((span * span, len(order), axis.pitch))
        return [
            packing,
            Stage(transform_kernels, len(order), (packed, kernels, matrices.kernel, axis)),
        ], kernels

    forward, kernels = transformed_kernels(numbered(weights).transpose(1, 2, 3, 0), filters)
    cells, axes = shop.scratch(SIDE, SIDE, filters.pitch), (span, channels, filters)
    window = Tile(4, filters.width)
    tiles = x, output, cells, *axes, matrices.input
    forward.append(shop.by_image(convolve, *tiles, matrices.output.T, kernels, window))
    if site.dy is None:
        return forward, []

    d_weights, d_bias = site.gradients
    backward: list[Stage] = []
    flipped, dx, cropping = kernels, x, []  # stand-ins, for a first layer
    if site.dx is not None:
        backward, flipped = transformed_kernels(numbered(weights).transpose(0, 2, 3, 1), channels)
        dx = shop.zeros(x.shape) if border else channels_last(site.dx)
        cropping = [shop.by_image(copy_out_of_frame, dx, channels_last(site.dx), border)] if border else []
    sums = shop.scratch(span * span, round_up(channels.length, filters.rows), filters.pitch)
    taps, bias_sums = shop.scratch(channels.length, size, size, filters.length), shop.scratch(filters.pitch)
    to_weights = channels_last(site.dy), matrices.output, matrices.kernel.T, sums, taps, bias_sums
    to_inputs = site.dx is not None, flipped, matrices.input.T, shop.scratch(span, span, channels.length), dx
    return forward, [
        *backward,
        shop.by_image(carry_back, *tiles, *to_weights, *to_inputs, keeps_sums=True),
        *cropping,
        collect(shop, taps, numbered(taps[0]).transpose(3, 0, 1, 2), d_weights),
        collect(shop, bias_sums, numbered(d_bias), d_bias),
    ]


def _axis(shop: Workshop, length: int, span: int) -> Axis:
    lanes, registers = shop.target.lanes, shop.target.registers
    width = window_width(shop, length)
    rows = 8 if -(-width // lanes) * 9 < registers else 4
    pitch = round_up(round_up(length, width), max(lanes, 8))
    buffers = shop.scratch(span, span, round_up(width, lanes)), shop.scratch(span * span, GROUP * pitch + 16)
    return Axis(length, pitch, width, rows, Tile(rows, width), Tile(1, width), *buffers)


def transform_kernels(
    first: int, last: int, task: int, packed: Any, kernels: Any, matrix: Matrix, axis: Axis
) -> None:
    size, span, step = packed.shape[1], axis.halfway.shape[1], kernels.shape[1] * axis.pitch
    for row in range(first, last):
        source, target = (
            (at(packed, row), size * axis.length, axis.length),
            (at(kernels, 0, row), span * step, step),
        )
        _transform(matrix, size, span, axis, task, source, target)


def convolve(
    first: int,
    last: int,
    task: int,
    x: Any,
    output: Output,
    cells: Any,
    span: int,
    channels: Axis,
    filters: Axis,
    from_inputs: Matrix,
    to_outputs: Matrix,
    kernels: Any,
    window: Vectors,
) -> None:
    pitch, tiles = filters.pitch, _tile_count(output)
    for group in range(first * tiles, last * tiles, GROUP):
        members = min(GROUP, last * tiles - group)
        for member in range(members):
            _transform_inputs(x, output, group, member, from_inputs, span, channels, task)
        for position in range(span * span):
            _multiply_group(channels, filters, task, position, members, at(kernels, position))
        for member in range(members):
            image, top, left, _, _ = _locate(output, group + member)
            target = at(cells, task), SIDE * pitch, pitch
            _transform(to_outputs, span, SIDE, filters, task, _slot(filters, task, member, span), target)
            for corner in range(4):
                down, right = 2 * (corner >> 1), 2 * (corner & 1)
                for block in range(0, filters.length, filters.width):
                    start = min(block, filters.length - filters.width)
                    places = (0, pitch, SIDE * pitch, (SIDE + 1) * pitch)
                    total = load(window, at(cells, task, down, right, start), places)
                    finish_window(output, total, image, top + down, left + right, start)


def carry_back(
    first: int,
    last: int,
    task: int,
    x: Any,
    output: Output,
    cells: Any,
    span: int,
    channels: Axis,
    filters: Axis,
    from_inputs: Matrix,
    dy: Any,
    from_outputs: Matrix,
    to_kernels: Matrix,
    sums: Any,
    taps: Any,
    bias_sums: Any,
    needs_dx: bool,
    flipped: Any,
    to_inputs: Matrix,
    patches: Any,
    dx: Any,
) -> None:
    """Each task sums the weight gradient of its own images. Transforming `x` again beats storing it."""
    pitch, tiles, size, zero = filters.pitch, _tile_count(output), taps.shape[2], filters.tile
    for f in range(filters.length):
        bias_sums[task, f] = 0
    for element in range((last - first) * x.shape[1] * x.shape[2] * x.shape[3] if needs_dx else 0):
        at(dx, first)[element] = 0
    for group in range(first * tiles, last * tiles, GROUP):
        members = min(GROUP, last * tiles - group)
        for member in range(members):
            _transform_inputs(x, output, group, member, from_inputs, span, channels, task)
            _unpool(output, dy, group + member, cells, bias_sums, task)
            source = at(cells, task), SIDE * pitch, pitch
            _transform(from_outputs, SIDE, span, filters, task, source, _slot(filters, task, member, span))

        for position in range(span * span):
            for start in range(0, filters.length, filters.width):
                for channel in range(0, channels.length, filters.rows):
                    so_far = at(sums, task, position, channel, start)
                    total = load(zero, so_far, pitch) if group > first * tiles else zero
                    for member in range(members):
                        inputs = at(channels.group, task, position, member * channels.pitch + channel)
                        gradient = at(filters.group, task, position, member * pitch + start)
                        total += spread(zero, inputs, 1) * load(zero, gradient, 0)
                    store(total, so_far, pitch)
            if needs_dx:  # the inputs at this position have served, and their gradient takes their place
                _multiply_group(filters, channels, task, position, members, at(flipped, position))

        for member in range(members if needs_dx else 0):
            image, top, left, _, _ = _locate(output, group + member)
            patch = _patch(patches, task, 0, 0)
            _transform(to_inputs, span, span, channels, task, _slot(channels, task, member, span), patch)
            for row in range(span):
                addend, line = at(patches, task, row), at(dx, image, top + row, left)
                for element in range(span * channels.length):
                    line[element] += addend[element]

    step = sums.shape[2] * pitch
    for channel in range(channels.length):
        target = at(taps, task, channel), size * filters.length, filters.length
        _transform(
            to_kernels, span, size, filters, task, (at(sums, task, 0, channel), span * step, step), target
        )


Grid = tuple[Address, int, int]  # a square of vectors: its corner, and its steps down and to the right


@helper
def _patch(array: Any, image: int, top: int, left: int) -> Grid:
    return at(array, image, top, left), array.shape[2] * array.shape[3], array.shape[3]


@helper
def _slot(axis: Axis, task: int, member: int, span: int) -> Grid:
    return at(axis.group, task, 0, member * axis.pitch), span * axis.group.shape[2], axis.group.shape[2]


@helper
def _transform(
    matrix: Matrix, before: int, after: int, axis: Axis, task: int, source: Grid, target: Grid
) -> None:
    """Apply `matrix` along both axes of a grid, whose side changes from `before` to `after`."""
    halfway, pitch = axis.halfway, axis.halfway.shape[3]
    for block in range(0, axis.length, axis.width):
        start = min(block, axis.length - axis.width)
        for column in range(before):
            values = at(source[0], column * source[2] + start)
            mix(
                matrix,
                axis.one_row,
                values,
                source[1],
                at(halfway, task, 0, column),
                halfway.shape[2] * pitch,
            )
        for row in range(after):
            mix(
                matrix,
                axis.one_row,
                at(halfway, task, row),
                pitch,
                at(target[0], row * target[1] + start),
                target[2],
            )


@helper
def _transform_inputs(
    x: Any, output: Output, group: int, member: int, matrix: Matrix, span: int, channels: Axis, task: int
) -> None:
    image, top, left, _, _ = _locate(output, group + member)
    patch = _patch(x, image, top, left)
    _transform(matrix, span, span, channels, task, patch, _slot(channels, task, member, span))


@helper
def _multiply_group(
    source: Axis, target: Axis, task: int, position: int, members: int, kernels: Address
) -> None:
    zero = target.tile
    for start in range(0, target.length, target.width):
        for member in range(0, members, target.rows):
            total = zero
            for index in range(source.length):
                factors = at(source.group, task, position, member * source.pitch + index)
                row = at(kernels, index * target.pitch + start)
                total += spread(zero, factors, source.pitch) * load(zero, row, 0)
            store(total, at(target.group, task, position, member * target.pitch + start), target.pitch)


@helper
def _sides(output: Output) -> tuple[int, int]:
    """Of the outputs that are used, before pooling."""
    scale = 2 if output.pooled else 1
    return scale * output.y.shape[1], scale * output.y.shape[2]


@helper
def _tile_count(output: Output) -> int:
    rows, columns = _sides(output)
    return -(-rows // SIDE) * -(-columns // SIDE)


@helper
def _locate(output: Output, tile: int) -> tuple[int, int, int, int, int]:
    """A tile's image and corner, and the rows and columns that it repeats by shifting back at an edge."""
    rows, columns = _sides(output)
    image, place = divmod(tile, _tile_count(output))
    down, across = divmod(place, -(-columns // SIDE))
    top, left = min(SIDE * down, rows - SIDE), min(SIDE * across, columns - SIDE)
    return image, top, left, SIDE * down - top, SIDE * across - left


@helper
def _unpool(output: Output, dy: Any, tile: int, cells: Any, bias_sums: Any, task: int) -> None:
    """The gradient of a tile's outputs: zero where a pool chose another, or where the tile repeats one."""
    image, top, left, repeated_rows, repeated_columns = _locate(output, tile)
    shift, bias_sum = 1 if output.pooled else 0, at(bias_sums, task)
    for cell in range(SIDE * SIDE):
        row, column = divmod(cell, SIDE)
        place = (image, (top + row) >> shift, (left + column) >> shift)
        gradient, winners, target = at(dy, *place), at(output.winners, *place), at(cells, task, 0, cell)
        counts = row >= repeated_rows and column >= repeated_columns
        for f in range(dy.shape[3]):
            won = (winners[f] == np.int32(2 * (row & 1) + (column & 1))) | (not output.pooled)
            value = gradient[f]
            target[f] = value = value if won & counts else np.float32(0)
            bias_sum[f] += value
