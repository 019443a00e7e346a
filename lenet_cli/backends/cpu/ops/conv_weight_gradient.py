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
from lenet_cli.backends.cpu.ops.windows import Output, Probe, has_ink, ink_probe
from lenet_cli.backends.cpu.stage import Stage
from lenet_cli.backends.cpu.workshop import CACHE_FLOATS, Workshop, round_up
from lenet_cli.model.layers.base import Array


def bind(shop: Workshop, site: Site, x: Array, dy: Array, output: Output) -> list[Stage]:
    """`x` includes its border of zeros."""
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
    band = max(8, CACHE_FLOATS // (4 * vectors * lanes))  # cells whose gradients stay in cache together
    lists = (
        shop.scratch(band, dtype=np.int32),
        shop.scratch(band, vectors * lanes),
        shop.scratch(band, vectors * lanes, dtype=np.int32),
    )
    tiles = ink_probe(x, size + output.pooled), Tile(taps, width), width
    summing = shop.by_image(
        sum_weight_gradient, x, dy, output, candidates, *lists, sums, bias_sums, *tiles, keeps_sums=True
    )

    (block, lane), (tap_block, tap) = _blocked(filters, width), _blocked(run, taps)
    order = numbered(sums[0])[block[:, None], :, tap_block, tap, lane[:, None]]  # filter, tap, kernel row
    order = order.reshape(filters, size, channels, size).transpose(0, 2, 3, 1)
    return [
        summing,
        collect(shop, sums, order, d_weights),
        collect(shop, bias_sums, numbered(d_bias), d_bias),
    ]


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
    offsets: Any,
    gains: Any,
    winners: Any,
    sums: Any,
    bias_sums: Any,
    probe: Probe,
    zero: Vectors,
    width: int,
) -> None:
    _, blocks, size, tap_blocks, taps, pitch = sums.shape
    (_, rows, columns, filters), band = dy.shape, gains.shape[1]
    channels, line, bias_sum = x.shape[3], x.shape[2] * x.shape[3], at(bias_sums, task)
    stride = 2 if output.pooled else 1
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

        for band_start in range(0, rows * columns, band):
            for block in range(blocks):
                start, count = min(block * width, filters - width), 0
                # List the cells that saw any ink, with aligned copies of what every tap will read.
                for cell in range(band_start, min(band_start + band, rows * columns)):
                    top, left = stride * (cell // columns), stride * (cell % columns)
                    gradient, winner = (
                        at(dy, image, 0, cell, start),
                        at(output.winners, image, 0, cell, start),
                    )
                    for f in range(width):
                        at(gains, task, count)[f], at(winners, task, count)[f] = gradient[f], winner[f]
                    at(offsets, task)[count] = top * line + left * channels
                    count += has_ink(x, image, top, left, probe)
                for down in range(size):
                    for tap_block in range(tap_blocks):
                        tap = down * line + min(tap_block * taps, size * channels - taps)
                        so_far = at(sums, task, block, down, tap_block)
                        total = load(zero, so_far, pitch) if image > first or band_start else zero
                        for entry in range(count):
                            place = at(offsets, task)[entry] + tap
                            if output.pooled:
                                seen = pick(
                                    zero, at(candidates, task, 0, 0, place), 4, at(winners, task, entry)
                                )
                            else:
                                seen = spread(zero, at(x, image, 0, 0, place), 1)
                            total += seen * load(zero, at(gains, task, entry), 0)
                        store(total, so_far, pitch)
