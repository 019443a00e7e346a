"""Convolution as it is defined, for few channels and unusual shapes: the op, and its forward kernel.

A tile is some neighbouring outputs times a block of filters.
"""

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import (
    Floats,
    Integers,
    Piece,
    Tile,
    VectorUnit,
    blocks,
    unrolled,
    zeros,
)
from lenet_cli.backends.cpu.ops import conv_input_gradient, conv_weight_gradient
from lenet_cli.backends.cpu.ops.conv_output import Output, activated, store_window
from lenet_cli.backends.cpu.ops.layout import copying
from lenet_cli.backends.cpu.ops.matmul import tile_height, tile_width
from lenet_cli.backends.cpu.ops.pairs import BREAK_EVEN
from lenet_cli.backends.cpu.ops.patches import patches_of
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide, channels_last, even_size, round_up
from lenet_cli.backends.cpu.ops.rows import Finish, carrying_back, multiplying_rows
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv


def bind(resources: Resources, operands: Operands, layer: Conv, output: Output) -> Op:
    weights, x, lanes = operands.parameters[0], channels_last(operands.x), resources.unit.lanes
    size, border, forward, inked = layer.size, layer.padding, [], None
    if border:
        x, inside = resources.framed(x.shape, border)
        forward.append(copying(resources, channels_last(operands.x), inside, Role.BY_IMAGE))
    if output.pooled and x.shape[3] == layer.stride == 1:
        inked = resources.zeros((*output.y.shape[:2], 2 * output.y.shape[2]), np.int32)
        forward.append(resources.by_image(find_ink, x[..., 0], inked, size + 1, lanes))
    patches, backward = patches_of(x, size, layer.stride), []
    if not output.pooled and _gathering_pays(resources, weights):
        product = _as_product(resources, operands, patches, output)
        forward, backward = forward + product.forward, product.backward
    else:
        forward += _convolving(resources, patches, weights, output, inked)
        if operands.dy is not None:
            backward = conv_weight_gradient.bind(resources, operands, patches, inked, output)
    if operands.dy is not None and operands.dx is not None:
        backward += conv_input_gradient.bind(resources, operands, border, layer.stride, output)
    return Op(forward, backward)


def _gathering_pays(resources: Resources, weights: Floats) -> bool:
    """Tell whether products in 16 bits save more than it costs to copy each patch."""
    filters, taps = len(weights), weights[0].size
    return resources.mixed and filters * taps >= 2 * BREAK_EVEN * (filters + taps)


def _as_product(resources: Resources, operands: Operands, patches: Floats, output: Output) -> Op:
    """Multiply the patches as the rows of a matrix, which can be done in mixed precision."""
    weights, filters = operands.parameters[0].transpose(0, 2, 3, 1), len(output.bias)
    packed = resources.zeros(weights.shape)
    finish = Finish(output.y.reshape(-1, filters), output.bias, output.relu)
    forward = [copying(resources, weights, packed, Role.PACKS)]
    forward += multiplying_rows(resources, patches, packed.reshape(filters, -1).T, finish)
    if operands.dy is None:
        return Op(forward)
    dy, (d_weights, d_bias) = channels_last(operands.dy).reshape(-1, filters), operands.gradients
    backward, _ = carrying_back(
        resources, patches, finish, dy, None, (d_weights.transpose(0, 2, 3, 1), d_bias)
    )
    return Op(forward, backward)


def _convolving(
    resources: Resources, patches: Floats, weights: Floats, output: Output, inked: Integers | None
) -> list[Stage]:
    filters, channels, size, _ = weights.shape
    packed = resources.weight_rows(size, size, channels, filters)
    arguments = patches, packed.reshape(size, size * channels, -1), output, resources.unit
    packing = copying(resources, weights.transpose(2, 3, 1, 0), packed[..., :filters], Role.PREPARES)
    if output.pooled:
        return [packing, resources.by_image(convolve_and_pool, *arguments, inked)]
    return [packing, resources.by_part(convolve, output.y.shape[1], *arguments, grain=4)]


def find_ink(piece: Piece, x: Floats, inked: Integers, side: int, lanes: int) -> None:
    """Mark the squares of a grey image that are not all zero. Over a third of MNIST's are.

    `inked` is (images, rows of windows, columns): a window's square starts at twice its row and column.
    """
    _, rows, columns = inked.shape
    for image in range(piece.first, piece.last):
        for part in blocks(columns - 1, lanes):
            for row in range(rows):
                square = x[image, 2 * row : 2 * row + side, part.start :]
                found = zeros(inked[image, row, part].shape, np.int32)
                for down in range(side):
                    for right in unrolled(side):
                        found |= square[down, right : right + len(found)].copy().view(np.int32)
                inked[image, row, part] = found


def convolve(
    piece: Piece,
    patches: Floats,  # (images, rows, columns, kernel row, kernel column and channel)
    kernels: Floats,  # (kernel row, kernel column and channel, filters in whole vectors)
    output: Output,
    unit: VectorUnit,
) -> None:
    """The items are rows of outputs."""
    _, rows, columns, filters = output.y.shape
    for block in blocks(filters, tile_width(unit, columns, filters)):
        for item in range(piece.first, piece.last):
            image, row = divmod(item, rows)
            line = output.y[image, row, :, block]
            for run in blocks(columns, tile_height(unit, columns, line.shape[1])):
                seen = patches[image, row : row + 1, run]
                sums = _sums(seen, kernels, block, line.shape[1], unit.lanes)
                line[run] = activated(output, sums[0], block)


def convolve_and_pool(
    piece: Piece, patches: Floats, kernels: Floats, output: Output, unit: VectorUnit, inked: Integers | None
) -> None:
    """As `convolve`, with one pooling window as the tile. `inked` is from `find_ink`."""
    _, rows, columns, filters = output.y.shape
    for image in range(piece.first, piece.last):
        for block in blocks(filters, _window_width(unit, filters)):
            width = output.y[image, 0, 0, block].shape[0]
            for row in range(rows):
                for column in range(columns):
                    if inked is None or inked[image, row, 2 * column]:
                        seen = patches[image, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
                        (a, b), (c, d) = _sums(seen, kernels, block, width, unit.lanes)
                        store_window(output, [a, b, c, d], image, row, column, block)
                    else:
                        store_window(output, [zeros((width,))] * 4, image, row, column, block)


def _window_width(unit: VectorUnit, filters: int) -> int:
    """Each of a window's four places needs its vectors, and the weights one set more."""
    vectors = ceil_divide(filters, unit.lanes)
    return unit.lanes * even_size(vectors, (unit.registers - 1) // 5)


def _sums(patches: Floats, kernels: Floats, block: slice, width: int, lanes: int) -> Tile:
    """(rows, columns, width): these patches times a block of filters."""
    rows, columns, size, run = patches.shape
    weights = kernels[:, :, block.start : block.start + round_up(width, lanes)]
    total = zeros((rows, columns, weights.shape[2]))
    for down in range(size):
        for tap in range(run):
            total += patches[:, :, down, tap, None] * weights[down, tap]
    return total[:, :, :width]
