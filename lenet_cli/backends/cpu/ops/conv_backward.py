"""A convolution's gradients, touching only the places that won their pooling window.

Three quarters of a pool's gradient is zero. So both kernels go from winner to winner, each adding one
gradient times a run of contiguous floats to a row of registers. Without pooling every place is a winner.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Tile, Vectors, at, helper, load, store
from lenet_cli.backends.cpu.ops.elementwise import mask_by_relu
from lenet_cli.backends.cpu.ops.layout import PADDING, collect, numbered, pack
from lenet_cli.backends.cpu.ops.windows import Output
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, channels_last, round_up
from lenet_cli.model.layers.base import Array

MOST_VECTORS = 10  # in a row of sums: enough to hide the latency of a multiply-add


def bind(shop: Workshop, site: Site, x: Array, border: int, output: Output) -> list[Stage]:
    """`x` is the input inside its border of zeros."""
    dy = channels_last(site.dy)
    stages = mask_by_relu(shop, site)
    summing, collecting = _bind_weight_gradient(shop, site, x, dy, output)
    if site.dx is None:
        return [*stages, summing, *collecting]
    packing, spreading = _bind_input_gradient(shop, site, x, dy, border, output)
    return [packing, *stages, summing, spreading, *collecting]


def _bind_weight_gradient(
    shop: Workshop, site: Site, x: Array, dy: Array, output: Output
) -> tuple[Stage, list[Stage]]:
    d_weights, d_bias = site.gradients
    filters, channels, size, _ = d_weights.shape
    lanes, run = shop.target.lanes, size * channels
    pitch = round_up(run, lanes) if run > 2 * lanes else run  # aligned, unless that wastes much
    width = shop.block_width(round_up(size * pitch, lanes), MOST_VECTORS)
    columns, length = x.shape[2] - size + 1, round_up(size * pitch, width)
    strips = shop.scratch(round_up(columns * x.shape[1] * pitch + width, lanes))
    sums, bias_sums = shop.scratch(length // width, filters, width), shop.scratch(round_up(filters, 16))
    places = (4 if output.pooled else 1) * min(width, pitch)
    band = max(8, CACHE_FLOATS // places)
    offsets, gains = shop.scratch(filters, band, dtype=np.int32), shop.scratch(filters, band)
    piece = shop.block_width(run, MOST_VECTORS)
    summing = shop.by_image(
        sum_weight_gradient,
        *(x, dy, output, strips, offsets, gains, sums, bias_sums),
        *(size, pitch, Tile(1, piece), piece, Tile(1, width)),
    )
    patches = numbered(sums[0]).transpose(1, 0, 2).reshape(filters, length)[:, : size * pitch]
    order = patches.reshape(filters, size, pitch)[:, :, :run].reshape(filters, size, size, channels)
    return summing, [
        collect(shop, sums, order.transpose(0, 3, 1, 2), d_weights),
        collect(shop, bias_sums, numbered(d_bias), d_bias),
    ]


def sum_weight_gradient(
    first: int,
    last: int,
    task: int,
    x: Any,
    dy: Any,
    output: Output,
    strips: Any,
    offsets: Any,
    gains: Any,
    sums: Any,
    bias_sums: Any,
    size: int,
    pitch: int,
    piece: Vectors,
    piece_width: int,
    zero: Vectors,
) -> None:
    """Each task sums over its own images.

    An image is first cut into overlapping strips, one for each output column and as wide as the kernel.
    In a strip, a whole patch is contiguous.
    """
    height, run = x.shape[1], size * x.shape[3]
    _, blocks, filters, width = sums.shape
    band, cells = offsets.shape[2], dy.shape[1] * dy.shape[2]
    for f in range(filters):
        bias_sums[task, f] = 0
        for block in range(blocks):
            store(zero, at(sums, task, block, f), 0)
    for image in range(first, last):
        for column in range(x.shape[2] - size + 1):
            for row in range(height):
                for block in range(0, run, piece_width):
                    start = min(block, run - piece_width)
                    values = load(piece, at(x, image, row, column, start), 0)
                    store(values, at(strips, task, (column * height + row) * pitch + start), 0)

        for band_start in range(0, cells, band):  # few enough cells for their patches to stay in cache
            members = min(band, cells - band_start)
            for member in range(members):
                column, row = divmod(band_start + member, dy.shape[1])
                winners, gradient = at(output.winners, image, row, column), at(dy, image, row, column)
                for f in range(filters):
                    top, left = _place(output, row, column, winners[f])
                    offsets[task, f, member] = (left * height + top) * pitch
                    gains[task, f, member] = gradient[f]
                    bias_sums[task, f] += gradient[f]
            for block in range(blocks):
                for f in range(filters):
                    total = load(zero, at(sums, task, block, f), 0)
                    for member in range(members):
                        patch = load(zero, at(strips, task, offsets[task, f, member] + block * width), 0)
                        total += patch * gains[task, f, member]
                    store(total, at(sums, task, block, f), 0)


def _bind_input_gradient(
    shop: Workshop, site: Site, x: Array, dy: Array, border: int, output: Output
) -> tuple[Stage, Stage]:
    weights = site.parameters[0]
    filters, channels, size, _ = weights.shape
    lanes, run = shop.target.lanes, size * channels
    width = shop.block_width(run, min(MOST_VECTORS, max(5, CACHE_FLOATS // (filters * lanes))))
    order = numbered(weights).transpose(2, 0, 3, 1).reshape(size, filters, run)
    order = np.pad(order, [(0, 0), (0, 0), (0, round_up(run, width) - run)], constant_values=PADDING)
    order = order.reshape(size, filters, -1, width).transpose(0, 2, 1, 3)
    order = np.pad(order, [(0, 0)] * 3 + [(0, round_up(width, lanes) - width)], constant_values=PADDING)
    packing, packed = pack(shop, weights, order)  # (kernel row, block of that row, filter, floats)
    places = dy.shape[1] * dy.shape[2] * (4 if output.pooled else 1)
    counts = shop.scratch(round_up(places, 16), dtype=np.int32)
    offsets, gains = shop.scratch(places, filters, dtype=np.int32), shop.scratch(places, filters)
    canvas = shop.scratch(round_up(x[0].size + width, 16))  # a padded block may overhang
    return packing, shop.by_image(
        spread_input_gradient,
        *(dy, output, packed, counts, offsets, gains, canvas, channels_last(site.dx)),
        *(size, border, Tile(1, width), width),
    )


def spread_input_gradient(
    first: int,
    last: int,
    task: int,
    dy: Any,
    output: Output,
    packed: Any,
    counts: Any,
    offsets: Any,
    gains: Any,
    canvas: Any,
    dx: Any,
    size: int,
    border: int,
    zero: Vectors,
    width: int,
) -> None:
    """For each place, sum the kernels of the filters that won there, and add that to its patch once."""
    _, blocks, filters, pitch = packed.shape
    channels, places = dx.shape[3], offsets.shape[1]
    height = dy.shape[1] * (2 if output.pooled else 1)
    line = (dx.shape[2] + 2 * border) * channels
    count, sheet = at(counts, task), at(canvas, task)
    for image in range(first, last):
        for place in range(places):
            count[place] = 0
        for f in range(filters):
            for column in range(dy.shape[2]):
                for row in range(dy.shape[1]):
                    top, left = _place(output, row, column, output.winners[image, row, column, f])
                    place, value = left * height + top, dy[image, row, column, f]
                    at(offsets, task, place)[count[place]] = f * pitch
                    at(gains, task, place)[count[place]] = value
                    count[place] += value != 0

        for element in range(canvas.shape[1]):
            sheet[element] = 0
        for row in range(size):
            for block in range(blocks):
                for left in range(places // height):
                    for top in range(height):  # downwards, so that one store never overlaps the next load
                        place, total = left * height + top, zero
                        offset, gain = at(offsets, task, place), at(gains, task, place)
                        for entry in range(count[place]):
                            total += load(zero, at(packed, row, block, 0, offset[entry]), 0) * gain[entry]
                        patch = at(canvas, task, (top + row) * line + left * channels + block * width)
                        store(total + load(zero, patch, 0), patch, 0)

        for row in range(dx.shape[1]):
            source, target = at(canvas, task, (row + border) * line + border * channels), at(dx, image, row)
            for element in range(dx.shape[2] * channels):
                target[element] = source[element]


@helper
def _place(output: Output, row: int, column: int, winner: int) -> tuple[int, int]:
    """Where, before pooling, a cell of the output came from."""
    return (2 * row + (winner >> 1), 2 * column + (winner & 1)) if output.pooled else (row, column)
