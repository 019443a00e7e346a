"""3x3 and 5x5 convolutions of many channels, forward and backward, in Winograd's domain.

A tile is 4x4 outputs. For a 5x5 kernel, its 8x8 inputs and the kernel are each transformed to 64 values,
and the outputs are a transform of their products: 64 multiplications a channel in place of 400. At each of
the 64 positions that is one small matrix product, tiles x channels x filters, and each gradient is another.
Tiles are taken a group at a time, so that what lies between the transforms stays in cache.
"""

import math
from typing import NamedTuple

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit, prefetch
from lenet_cli.backends.cpu.ops.conv_output import Output, sides_before_pooling
from lenet_cli.backends.cpu.ops.layout import adding_up, clear
from lenet_cli.backends.cpu.ops.matmul import matmul
from lenet_cli.backends.cpu.ops.resources import CACHE_LINE, Resources, ceil_divide, channels_last
from lenet_cli.backends.cpu.ops.toom_cook import Transforms, transforms
from lenet_cli.backends.cpu.ops.winograd_transforms import (
    Band,
    gather_input_gradient,
    gather_kernel_gradient,
    gather_outputs,
    transform_inputs,
    transform_kernels,
    transform_output_gradient,
)
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Shape

SIDES = {3: (4, 6), 5: (4,)}  # of a tile's outputs, by the kernel's size
GROUP = 16  # tiles that share one pass over the transformed kernels
MIN_CHANNELS = 4  # with fewer, the transforms cost more than they save
FETCH=1

class Tiling(NamedTuple):
    side: int
    down: int  # bands in an image
    across: int  # tiles in a band
    border: int
    matrices: Transforms
    unit: VectorUnit


class Buffers(NamedTuple):
    """Channels and filters are padded to whole vectors."""

    halfway: Floats  # (tasks, span, columns with the border, channels)
    inputs: Floats  # (tasks, span, span, a group's tiles, channels), and then their gradient
    products: Floats  # (tasks, span, span, a group's tiles, filters), or their gradient


class Gradients(NamedTuple):
    dy: Floats  # (images, rows, columns, filters)
    kernel_sums: Floats  # (tasks, span, span, channels, filters)
    bias_sums: Floats  # (tasks, filters)
    # These are None where no earlier layer needs a gradient.
    dx: Floats | None = None  # (images, rows, columns, channels)
    kernels: Floats | None = None  # (span, span, filters, channels)
    halfway: Floats | None = None  # as in Buffers


def pays(layer: Conv, shape: Shape) -> bool:
    filters, *sides = layer.output_shape(shape)
    return layer.size in SIDES and min(shape[0], filters) >= MIN_CHANNELS and min(sides) >= 3


def bind(resources: Resources, site: Site, border: int, output: Output) -> Op:
    weights, x, lanes = site.parameters[0], channels_last(site.x), resources.unit.lanes
    filters, channels, size, _ = weights.shape
    sides = sides_before_pooling(output)
    side = min(SIDES[size], key=lambda side: math.prod(ceil_divide(each, side) * (side + size - 1) for each in sides))
    span, matrices = side + size - 1, transforms(side, size)
    down, across = (ceil_divide(each, side) for each in sides)
    tiling = Tiling(side, down, across, border, matrices, resources.unit)
    bands = ceil_divide(GROUP, across)

    def spaced(count: int, *shape: int) -> Floats:
        """For each task. A spare cache line keeps these `count` from falling on the same cache sets."""
        return resources.per_task(count, math.prod(shape) + CACHE_LINE)[..., :-CACHE_LINE].reshape(-1, count, *shape)

    def in_domain(rows, columns):
        return spaced(span * span, rows, resources.padded(columns)).reshape(-1, span, span, rows, resources.padded(columns))

    def transformed(view: Floats) -> tuple[Stage, Floats]:
        kernels = in_domain(len(view), view.shape[3])[0]
        return Stage(transform_kernels, len(view), (view, kernels, matrices.kernel, lanes), Role.PREPARES, 2), kernels

    halfway = span, side * across + size - 1, resources.padded(channels)
    buffers = Buffers(resources.per_task(*halfway), *(spaced(bands * across, span, span, resources.padded(n)) for n in (channels, filters)))
    preparing, kernels = transformed(weights.transpose(1, 2, 3, 0))
    forward = [preparing, resources.by_image(convolve, x, kernels, output, tiling, buffers, grain=max(1, bands // down))]
    if site.dy is None:
        return Op(forward)

    d_weights, d_bias = site.gradients
    gradients = Gradients(channels_last(site.dy), in_domain(channels, filters), resources.per_task(resources.padded(filters)))
    if site.dx is not None:
        preparing, kernels = transformed(weights.transpose(0, 2, 3, 1))
        forward.append(preparing)
        gradients = gradients._replace(dx=channels_last(site.dx), kernels=kernels, halfway=resources.per_task(*halfway))
    gathering = gradients.kernel_sums, d_weights.transpose(1, 2, 3, 0), matrices.kernel, lanes
    return Op(
        forward,
        [
            resources.by_image(carry_back, x, output, gradients, tiling, buffers, keeps_sums=True),
            Stage(gather_kernel_gradient, channels, gathering, Role.GRADIENT),
            adding_up(resources, gradients.bias_sums[:, :filters], d_bias),
        ],
    )


def convolve(
    piece: Piece,
    x: Floats,  # (images, rows, columns, channels)
    kernels: Floats,  # (span, span, channels, filters)
    output: Output,
    tiling: Tiling,
    buffers: Buffers,
) -> None:
    halfway, inputs, products = [buffer[piece.task] for buffer in buffers]
    span, lanes, group = inputs.shape[1], tiling.unit.lanes, len(inputs) // tiling.across
    for start in range(piece.first * tiling.down, piece.last * tiling.down, group):
        count = min(group, piece.last * tiling.down - start)
        for slot in range(count):
            transform_inputs(x, tiling.border, _band(tiling, inputs, start, slot), halfway, tiling.matrices.input, lanes)
        for row in range(span):
            for column in range(span):
                _fetch_next(x, tiling, start + group, group, row * span + column, span * span)
                matmul(inputs[:, row, column], kernels[row, column], products[:, row, column], tiling.unit, used=count * tiling.across, ahead=_size(kernels))
        for slot in range(count):
            gather_outputs(_band(tiling, products, start, slot), output, tiling.matrices.output, lanes)


def carry_back(piece: Piece, x: Floats, output: Output, gradients: Gradients, tiling: Tiling, buffers: Buffers) -> None:
    """Each task sums the weight gradient of its own images. Transforming `x` again beats storing it."""
    halfway, inputs, products = [buffer[piece.task] for buffer in buffers]
    span, lanes, group = inputs.shape[1], tiling.unit.lanes, len(inputs) // tiling.across
    sums, bias_sum, matrices = gradients.kernel_sums[piece.task], gradients.bias_sums[piece.task], tiling.matrices
    clear(bias_sum, lanes)
    for start in range(piece.first * tiling.down, piece.last * tiling.down, group):
        count = min(group, piece.last * tiling.down - start)
        for slot in range(count):
            transform_inputs(x, tiling.border, _band(tiling, inputs, start, slot), halfway, matrices.input, lanes)
            transform_output_gradient(output, gradients.dy, _band(tiling, products, start, slot), bias_sum, matrices.output, lanes)
        for row in range(span):
            for column in range(span):
                _fetch_next(x, tiling, start + group, group, row * span + column, span * span)
                _fetch_next(gradients.dy, tiling, start + group, group, row * span + column, span * span)
                if FETCH == 2 and gradients.dx is not None:
                    _fetch_next(gradients.dx, tiling, start, group, row * span + column, span * span)
                seen, d_products = inputs[:, row, column], products[:, row, column]
                used, begun = count * tiling.across, start > piece.first * tiling.down
                matmul(seen[:used, : x.shape[3]].T, d_products[:used], sums[row, column], tiling.unit, accumulate=begun)
                if gradients.kernels is not None:  # the inputs have served, and their gradient takes their place
                    matmul(d_products, gradients.kernels[row, column], seen, tiling.unit, used=count * tiling.across, ahead=_size(gradients.kernels))
        if gradients.dx is not None and gradients.halfway is not None:
            for slot in range(count):
                band = _band(tiling, inputs, start, slot)
                gather_input_gradient(gradients.dx, tiling.border, band, gradients.halfway[piece.task], matrices.input, lanes)


def _band(tiling: Tiling, group: Floats, start: int, slot: int) -> Band:
    image, row = divmod(start + slot, tiling.down)
    return Band(image, row, tiling.side, group[slot * tiling.across : slot * tiling.across + tiling.across])


def _fetch_next(array, tiling, start, bands, share, shares):
    if FETCH:
        size = array.shape[1] * array.shape[2] * array.shape[3]
        lines = ceil_divide(size * bands, tiling.down * shares * CACHE_LINE)
        for line in range(lines):
            prefetch(array, size * start // tiling.down + (share * lines + line) * CACHE_LINE)


def _size(kernels: Floats) -> int:
    """The floats from one position to the next."""
    return kernels.shape[2] * kernels.shape[3] + CACHE_LINE
