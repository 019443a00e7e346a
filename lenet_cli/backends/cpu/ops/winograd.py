"""3x3 and 5x5 convolutions of many channels, forward and backward, in Winograd's domain.

For a 5x5 kernel a tile is 4x4 outputs. Its 8x8 inputs and the kernel are each transformed to 64 values, and
the outputs are a transform of their products: 64 multiplications a channel in place of 400. At each of the
64 positions that is one small matrix product, tiles x channels x filters, and each gradient is another.
Tiles are taken a group at a time, so that what lies between the transforms stays in cache.
"""

import math
from typing import NamedTuple

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit, blocks, prefetch
from lenet_cli.backends.cpu.ops.conv_output import Output, sides_before_pooling
from lenet_cli.backends.cpu.ops.layout import adding_up, clear, clear_images
from lenet_cli.backends.cpu.ops.matmul import matmul, tile_width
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
from lenet_cli.system.arrays import Array

SIDES = {(3, 1): (4, 6), (5, 1): (4,), (3, 2): (4,)}  # of a tile's outputs, by the kernel's size and stride
GROUP = 16  # tiles that share one pass over the transformed kernels
NARROW, NARROW_GROUP = 16, 6  # up to this many channels and filters, a group that stays in cache wins
WIDE, WIDE_GROUP = 128 * 128, 32  # from this many channels times filters, a pass over the kernels costs more
MIN_CHANNELS = 4  # with fewer, the transforms cost more than they save


class Tiling(NamedTuple):
    side: int
    step: int  # from one tile's inputs to the next's
    span: int  # the side of a tile's inputs, and of all that is in the domain
    down: int  # bands in an image
    across: int  # tiles in a band
    group: int  # bands in a group
    border: int
    matrices: Transforms
    unit: VectorUnit


class Buffers(NamedTuple):
    """Here and below, a last axis of channels or filters is padded to whole vectors."""

    halfway: Floats  # (tasks, span, columns with the border, channels)
    inputs: Floats  # (tasks, a group's tiles, span, span, channels), and then their gradient
    products: Floats  # (tasks, a group's tiles, span, span, filters), or their gradient


class ToWeights(NamedTuple):
    """Each task sums the gradient of its own images."""

    sums: Floats  # (tasks, span * span, channels, filters)
    taps: Floats  # (tasks, channels, size, size, filters): the sums, out of the domain
    bias: Floats  # (tasks, filters)


class ToInputs(NamedTuple):
    kernels: Floats  # (span * span, panels, filters, a panel's channels)
    halfway: Floats  # as in Buffers
    dx: Floats  # like x
    adds: bool  # to what dx holds


def pays(layer: Conv, shape: Shape) -> bool:
    filters, *sides = layer.output_shape(shape)
    return (layer.size, layer.stride) in SIDES and min(shape[0], filters) >= MIN_CHANNELS and min(sides) >= 3


def fewest_products(layer: Conv, rows: int, columns: int) -> tuple[int, int]:
    """For each channel and filter, to cover so many outputs; and the side of the tiles that do it."""
    return min(
        (ceil_divide(rows, side) * ceil_divide(columns, side) * _span(layer, side) ** 2, side)
        for side in SIDES[layer.size, layer.stride]
    )


def _span(layer: Conv, outputs: int) -> int:
    return layer.stride * (outputs - 1) + layer.size


def bind(resources: Resources, operands: Operands, layer: Conv, output: Output) -> Op:
    weights, x = operands.parameters[0], channels_last(operands.x)
    filters, channels = weights.shape[:2]
    group = (
        NARROW_GROUP
        if max(channels, filters) <= NARROW
        else GROUP
        if channels * filters < WIDE
        else WIDE_GROUP
    )
    tiling = _tiling(layer, group, output, resources.unit)
    tiles, span = tiling.group * tiling.across, tiling.span
    buffers = Buffers(
        resources.per_task(span, _span(layer, tiling.side * tiling.across), resources.padded(channels)),
        _spaced(resources, tiles, span, span, channels),
        _spaced(resources, tiles, span, span, filters),
    )
    preparing, kernels = _transformed(resources, tiling, weights.transpose(1, 2, 3, 0))
    grain = max(1, tiling.group // tiling.down)
    forward = [preparing, resources.by_image(convolve, x, kernels, output, tiling, buffers, grain=grain)]
    return Op(forward, [] if operands.dy is None else _backward(resources, operands, output, tiling, buffers))


def _tiling(layer: Conv, group: int, output: Output, unit: VectorUnit) -> Tiling:
    sides = sides_before_pooling(output)
    _, side = fewest_products(layer, *sides)
    down, across = (ceil_divide(each, side) for each in sides)
    step, span, matrices = side * layer.stride, _span(layer, side), transforms(side, layer.size, layer.stride)
    return Tiling(side, step, span, down, across, ceil_divide(group, across), layer.padding, matrices, unit)


def _backward(
    resources: Resources, operands: Operands, output: Output, tiling: Tiling, buffers: Buffers
) -> list[Stage]:
    (d_weights, d_bias), x, dy = operands.gradients, channels_last(operands.x), channels_last(operands.dy)
    (filters, channels, size, _), stages, to_inputs = d_weights.shape, [], None
    if operands.dx is not None:
        preparing, kernels = _transformed(resources, tiling, operands.parameters[0].transpose(0, 2, 3, 1))
        stages.append(preparing)
        dx = channels_last(operands.dx)
        to_inputs = ToInputs(kernels, resources.per_task(*buffers.halfway.shape[1:]), dx, operands.adds_to_dx)
        rows, columns = (
            tiling.step * (tiles - 1) + tiling.span - tiling.border for tiles in (tiling.down, tiling.across)
        )
        # A pool or a stride may drop an edge, which no tile writes.
        if (rows < dx.shape[1] or columns < dx.shape[2]) and not operands.adds_to_dx:
            stages.append(resources.by_image(clear_images, dx, resources.unit.lanes))
    to_weights = ToWeights(
        _spaced(resources, tiling.span**2, channels, filters),
        resources.per_task(channels, size, size, resources.padded(filters)),
        resources.per_task(resources.padded(filters)),
    )
    parts = to_weights.taps.reshape(resources.tasks, channels * size * size, -1)[..., :filters].swapaxes(1, 2)
    return [
        *stages,
        resources.by_image(
            carry_back, x, output, dy, to_weights, to_inputs, tiling, buffers, keeps_sums=True
        ),
        adding_up(resources, parts, d_weights.reshape(filters, -1)),
        adding_up(resources, to_weights.bias[:, :filters], d_bias),
    ]


def _spaced(resources: Resources, count: int, *shape: int) -> Array:
    """(tasks, count, *shape). A spare cache line keeps the `count` from falling on the same cache sets."""
    shape = *shape[:-1], resources.padded(shape[-1])
    lines = count, math.prod(shape) + CACHE_LINE
    memory = resources.per_task(*lines)
    return memory[..., :-CACHE_LINE].reshape(*memory.shape[:-1], *shape)


def _transformed(resources: Resources, tiling: Tiling, weights: Floats) -> tuple[Stage, Floats]:
    """Each panel of filters that a product takes at once lies in one piece, and so streams from memory."""
    filters = resources.padded(weights.shape[3])
    width = min(filters, tile_width(resources.unit, tiling.group * tiling.across, filters))
    shape = ceil_divide(filters, width), len(weights), width
    # A spare cache line keeps the positions from falling on the same cache sets.
    memory = resources.zeros((tiling.span**2, math.prod(shape) + CACHE_LINE))
    kernels = memory[:, :-CACHE_LINE].reshape(-1, *shape)
    arguments = weights, kernels, tiling.matrices.kernel, resources.unit.lanes
    share = ceil_divide(len(weights), resources.tasks)
    return Stage(transform_kernels, len(weights), arguments, Role.PREPARES, share), kernels


def convolve(
    piece: Piece,
    x: Floats,  # (images, rows, columns, channels)
    kernels: Floats,  # (span * span, panels, channels, a panel's filters)
    output: Output,
    tiling: Tiling,
    buffers: Buffers,
) -> None:
    halfway, inputs, products = [buffer[piece.task] for buffer in buffers]
    matrices, lanes = tiling.matrices, tiling.unit.lanes
    for start in range(piece.first * tiling.down, piece.last * tiling.down, tiling.group):
        count = min(tiling.group, piece.last * tiling.down - start)
        for slot in range(count):
            transform_inputs(x, _band(tiling, inputs, start, slot), halfway, matrices.input, lanes)
        for position in range(tiling.span**2):
            _fetch_next_group(x, tiling, start, position)
            _multiply(tiling, inputs, kernels, products, position, count)
        for slot in range(count):
            gather_outputs(_band(tiling, products, start, slot), output, matrices.output, lanes)


def carry_back(
    piece: Piece,
    x: Floats,
    output: Output,
    dy: Floats,  # like output.y
    to_weights: ToWeights,
    to_inputs: ToInputs | None,
    tiling: Tiling,
    buffers: Buffers,
) -> None:
    """Transforming `x` again beats storing it."""
    halfway, inputs, d_products = [buffer[piece.task] for buffer in buffers]
    sums, taps, bias_sum = [buffer[piece.task] for buffer in to_weights]
    (from_inputs, from_kernels, from_outputs), lanes = tiling.matrices, tiling.unit.lanes
    first, last = piece.first * tiling.down, piece.last * tiling.down
    clear(bias_sum, lanes)
    for start in range(first, last, tiling.group):
        count = min(tiling.group, last - start)
        for slot in range(count):
            band, d_band = _band(tiling, inputs, start, slot), _band(tiling, d_products, start, slot)
            transform_inputs(x, band, halfway, from_inputs, lanes)
            transform_output_gradient(output, dy, d_band, bias_sum, from_outputs, lanes)

        for position in range(tiling.span**2):
            _fetch_next_group(x, tiling, start, position)
            _fetch_next_group(dy, tiling, start, position)
            seen, gradient = [_at(group[: count * tiling.across], position) for group in (inputs, d_products)]
            matmul(seen.T, gradient, sums[position], tiling.unit, accumulate=start > first)
            if to_inputs is not None:  # the inputs have served, and their gradient takes their place
                _multiply(tiling, d_products, to_inputs.kernels, inputs, position, count)

        if to_inputs is not None:
            for slot in range(count):
                band = _band(tiling, inputs, start, slot)
                gather_input_gradient(
                    to_inputs.dx, to_inputs.adds, band, to_inputs.halfway[piece.task], from_inputs, lanes
                )
    gather_kernel_gradient(sums, taps, from_kernels, lanes)


def _band(tiling: Tiling, group: Floats, start: int, slot: int) -> Band:
    """`start` counts bands through the whole batch."""
    (image, row), first = divmod(start + slot, tiling.down), slot * tiling.across
    return Band(image, row, tiling.side, tiling.step, tiling.border, group[first : first + tiling.across])


def _at(group: Floats, position: int) -> Floats:
    """(tiles, channels or filters)."""
    return group[:, position // group.shape[1], position % group.shape[1]]


def _multiply(
    tiling: Tiling, group: Floats, kernels: Floats, results: Floats, position: int, bands: int
) -> None:
    left, out = _at(group, position), _at(results, position)
    _, panels, channels, width = kernels.shape
    # Fetched meanwhile: the next position's kernels, or, where those would not fit the cache, the next panel.
    ahead = kernels.strides[0 if panels * channels * width <= WIDE else 1] // 4
    for part in blocks(out.shape[1], width):
        panel = kernels[position, part.start // width, :, : out[:, part].shape[1]]
        matmul(left, panel, out[:, part], tiling.unit, used=bands * tiling.across, ahead=ahead)


def _fetch_next_group(activation: Floats, tiling: Tiling, start: int, position: int) -> None:
    """A little at each position, so that memory works while the products are taken."""
    _, rows, columns, channels = activation.shape
    band = rows * columns * channels // tiling.down
    lines = ceil_divide(band * tiling.group, tiling.span**2 * CACHE_LINE)
    for line in range(position * lines, (position + 1) * lines):
        prefetch(activation, (start + tiling.group) * band + line * CACHE_LINE)
