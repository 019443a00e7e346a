"""The forward pass of a 5x5 convolution as Winograd's F(2x2, 5x5), on the points 0, 1, -1, 2, -2, infinity.

A window's 6x6 inputs and each 5x5 kernel are transformed to 36 values, and the window's outputs are a
transform of their products: 36 multiplications a channel in place of 100. Each of the 36 positions is a
small matrix product, windows x channels x filters.
"""

from typing import Any

from lenet_cli.backends.cpu.language import Tile, Vectors, at, helper, load, rows, spread, stack, store
from lenet_cli.backends.cpu.ops.windows import Output, finish_window, window_corner, window_count
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import Workshop, round_up
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Array, Shape

GROUP = 16  # windows that share one pass over the transformed kernels
MIN_CHANNELS = 6  # with fewer, the transforms cost more than they save


def pays(layer: Conv, shape: Shape) -> bool:
    return layer.size == 5 and shape[0] >= MIN_CHANNELS and min(layer.output_shape(shape)[1:]) >= 2


def bind(shop: Workshop, x: Array, packed: Array, width: int, output: Output) -> tuple[Stage, Stage]:
    """The stage that transforms the packed kernels, and the one that convolves."""
    blocks, _, _, channels, pitch = packed.shape
    lanes = shop.target.lanes
    kernels = shop.zeros((blocks, 36, channels, pitch))
    transforming = Stage(
        transform_kernels, blocks * channels, (packed, kernels, shop.scratch(6, 5, pitch), Tile(5, width))
    )
    depth = shop.block_width(channels, 2)
    halfway = shop.scratch(6, 6, round_up(depth, lanes))
    # A spare row keeps the 36 positions from falling into the same cache sets.
    inputs, products = shop.scratch(36, GROUP + 1, channels), shop.scratch(36, GROUP + 1, pitch)
    tiles = Tile(6, depth), depth, Tile(4, width), Tile(6, width), width
    return transforming, shop.by_image(convolve, x, kernels, halfway, inputs, products, *tiles, output)


def transform_kernels(
    first: int, last: int, task: int, packed: Any, kernels: Any, halfway: Any, five: Vectors
) -> None:
    _, _, _, channels, pitch = packed.shape
    for item in range(first, last):
        block, channel = item // channels, item % channels
        for column in range(5):
            taps = load(five, at(packed, block, 0, column, channel), 5 * channels * pitch)
            store(_kernel_transform(taps), at(halfway, task, 0, column), 5 * pitch)
        for row in range(6):
            taps = load(five, at(halfway, task, row), pitch)
            store(_kernel_transform(taps), at(kernels, block, 6 * row, channel), channels * pitch)


def convolve(
    first: int,
    last: int,
    task: int,
    x: Any,
    kernels: Any,
    halfway: Any,
    inputs: Any,
    products: Any,
    six_inputs: Vectors,
    depth: int,
    zero: Vectors,
    six_products: Vectors,
    width: int,
    output: Output,
) -> None:
    channels, pitch, windows = x.shape[3], kernels.shape[3], window_count(output)
    for group in range(first * windows, last * windows, GROUP):
        members = min(GROUP, last * windows - group)
        for member in range(members):
            image, window = divmod(group + member, windows)
            top, left = window_corner(output, window)
            for block in range(0, channels, depth):
                start = min(block, channels - depth)
                for column in range(6):
                    values = load(six_inputs, at(x, image, top, left + column, start), x.shape[2] * channels)
                    store(_input_transform(values), at(halfway, task, 0, column), 6 * halfway.shape[3])
                for row in range(6):
                    values = _input_transform(load(six_inputs, at(halfway, task, row), halfway.shape[3]))
                    store(values, at(inputs, task, 6 * row, member, start), (GROUP + 1) * channels)

        for block in range(len(kernels)):
            for position in range(36):
                for member in range(0, members, 4):
                    total = zero
                    for channel in range(channels):
                        factors = spread(zero, at(inputs, task, position, member, channel), channels)
                        total += factors * load(zero, at(kernels, block, position, channel), 0)
                    store(total, at(products, task, position, member), pitch)

            for member in range(members):
                for column in range(6):  # in place: each column's two results replace its first two values
                    place = at(products, task, column, member)
                    upper, lower = _output_transform(load(six_products, place, 6 * (GROUP + 1) * pitch))
                    store(stack(upper, lower), place, 6 * (GROUP + 1) * pitch)
                a, b = _output_transform(
                    load(six_products, at(products, task, 0, member), (GROUP + 1) * pitch)
                )
                c, d = _output_transform(
                    load(six_products, at(products, task, 6, member), (GROUP + 1) * pitch)
                )
                image, window = divmod(group + member, windows)
                top, left = window_corner(output, window)
                start = min(block * width, output.y.shape[3] - width)
                finish_window(output, stack(a, b, c, d), image, top, left, start)


@helper
def _kernel_transform(taps: Vectors) -> Vectors:
    g0, g1, g2, g3, g4 = rows(taps)
    even, odd = (g0 + g2 + g4) * (-1 / 6), (g1 + g3) * (-1 / 6)
    even2, odd2 = (g0 + g2 * 4 + g4 * 16) * (1 / 24), (g1 + g3 * 4) * (1 / 12)
    return stack(g0 * 0.25, even + odd, even - odd, even2 + odd2, even2 - odd2, g4)


@helper
def _input_transform(values: Vectors) -> Vectors:
    d0, d1, d2, d3, d4, d5 = rows(values)
    even, odd, even2, odd2 = d4 - d2 * 4, d3 - d1 * 4, d4 - d2, d3 - d1
    first, last = even2 + (d0 - d2) * 4, (d5 - d3) - odd2 * 4
    return stack(first, even + odd, even - odd, even2 + odd2 * 2, even2 - odd2 * 2, last)


@helper
def _output_transform(products: Vectors) -> tuple[Vectors, Vectors]:
    m0, m1, m2, m3, m4, m5 = rows(products)
    return m0 + (m1 + m2) + (m3 + m4), (m1 - m2) + (m3 - m4) * 2 + m5
