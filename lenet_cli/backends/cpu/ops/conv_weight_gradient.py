"""A convolution's weight and bias gradients. Each task sums over its own images, and the sums are then added.

A tile is a few taps of the kernel times a block of filters. Behind a pool, each filter saw only the input
at its winning place. So the four candidates of every tap are stored side by side, and one shuffle gives
each filter its own: a shuffle and a multiply-add in place of four multiply-adds.
"""

from typing import Any

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.language import Tile, Vectors, at, load, pick, spread, store
from lenet_cli.backends.cpu.ops.layout import collect, numbered
from lenet_cli.backends.cpu.ops.windows import Output
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, round_up
from lenet_cli.model.layers.base import Array


def bind(shop: Workshop, site: Site, x: Array, dy: Array, output: Output) -> tuple[Stage, list[Stage]]:
    """The stage that sums, and those that add the tasks' sums up. `x` includes its border of zeros."""
    d_weights, d_bias = site.gradients
    filters, channels, size, _ = d_weights.shape
    lanes, registers, run = shop.target.lanes, shop.target.registers, size * channels
    width = shop.block_width(filters, registers // 8)
    vectors = -(-width // lanes)
    # Beside the sums, registers hold the gradients, the winners and two values in passing.
    most_taps = min(run, (registers - 2) // vectors - 2, 10)
    taps = min(range(most_taps, most_taps // 2, -1), key=lambda count: round_up(run, count))
    sums = shop.scratch(-(-filters // width), size, -(-run // taps), taps, vectors * lanes)
    bias_sums = shop.scratch(round_up(filters, 16))
    candidates = shop.scratch(*x.shape[1:], 4)
    band = min(dy.shape[1], max(1, CACHE_FLOATS // (4 * width * dy.shape[2])))
    cells = band, dy.shape[2], vectors * lanes
    scratch = candidates, shop.scratch(*cells), shop.scratch(*cells, dtype=np.int32), sums, bias_sums
    summing = shop.by_image(sum_weight_gradient, x, dy, output, *scratch, Tile(taps, width), width)

    (block, lane), (tap_block, tap) = _blocked(filters, width), _blocked(run, taps)
    order = numbered(sums[0])[block[:, None], :, tap_block, tap, lane[:, None]]  # filter, tap, kernel row
    order = order.reshape(filters, size, channels, size).transpose(0, 2, 3, 1)
    return summing, [collect(shop, sums, order, d_weights), collect(shop, bias_sums, numbered(d_bias), d_bias)]


def _blocked(total: int, width: int) -> tuple[Array, Array]:
    """Each index's block, and its place there. The last block is shifted back to end at `total`."""
    blocks = np.arange(total) // width
    return blocks, np.arange(total) - np.minimum(blocks * width, total - width)


def sum_weight_gradient(
    first: int,
    last: int,
    task: int,
    x: Any,
    dy: Any,
    output: Output,
    candidates: Any,
    gains: Any,
    winners: Any,
    sums: Any,
    bias_sums: Any,
    zero: Vectors,
    width: int,
) -> None:
    _, blocks, size, tap_blocks, taps, pitch = sums.shape
    (_, rows, columns, filters), band = dy.shape, gains.shape[1]
    channels, line, bias_sum = x.shape[3], x.shape[2] * x.shape[3], at(bias_sums, task)
    for f in range(filters):
        bias_sum[f] = 0
    for image in range(first, last):
        for cell in range(rows * columns):
            gradient = at(dy, image, 0, cell)
            for f in range(filters):
                bias_sum[f] += gradient[f]
        if output.pooled:
            inputs, quads = at(x, image), at(candidates, task)
            for i in range((x.shape[1] - 1) * line - channels):
                quads[4 * i], quads[4 * i + 1] = inputs[i], inputs[i + channels]
                quads[4 * i + 2], quads[4 * i + 3] = inputs[i + line], inputs[i + line + channels]

        for top in range(0, rows, band):  # few enough rows for their gradients to stay in cache
            for block in range(blocks):
                start = min(block * width, filters - width)
                height = min(band, rows - top)
                for cell in range(height * columns):  # aligned copies, since they are read for every tap
                    gradient, winner = at(dy, image, top, cell, start), at(output.winners, image, top, cell, start)
                    for f in range(width):
                        at(gains, task, 0, cell)[f], at(winners, task, 0, cell)[f] = gradient[f], winner[f]
                for down in range(size):
                    for tap_block in range(tap_blocks):
                        tap = min(tap_block * taps, size * channels - taps)
                        so_far = at(sums, task, block, down, tap_block)
                        total = load(zero, so_far, pitch) if image > first or top else zero
                        for row in range(height):
                            for column in range(columns):
                                if output.pooled:
                                    four = at(candidates, task, 2 * (top + row) + down, 2 * column, tap)
                                    seen = pick(zero, four, 4, at(winners, task, row, column))
                                else:
                                    seen = spread(zero, at(x, image, top + row + down, column, tap), 1)
                                total += seen * load(zero, at(gains, task, row, column), 0)
                        store(total, so_far, pitch)
