"""A convolution's input gradient, touching only the places that won their pooling window.

Three quarters of a pool's gradient is zero. So each place lists the filters that won there, and adds up
only their kernels, a row of the kernel at a time. Without pooling, the zeros behind a ReLU are skipped.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Tile, Vectors, at, helper, load, store
from lenet_cli.backends.cpu.ops.layout import PADDING, numbered, pack
from lenet_cli.backends.cpu.ops.windows import Output
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, channels_last, round_up
from lenet_cli.model.layers.base import Array

MOST_VECTORS = 10  # in a row of sums: enough to hide the latency of a multiply-add


def bind(shop: Workshop, site: Site, x: Array, dy: Array, border: int, output: Output) -> list[Stage]:
    """`x` includes its border of zeros."""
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
    spreading = shop.by_image(
        spread_input_gradient,
        *(dy, output, packed, counts, offsets, gains, canvas, channels_last(site.dx)),
        *(size, border, Tile(1, width), width),
    )
    return [packing, spreading]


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
