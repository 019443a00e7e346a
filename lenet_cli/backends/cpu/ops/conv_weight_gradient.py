"""A direct convolution's weight and bias gradients. Each share of the images has a sum of its own.

Behind a pool, each filter saw only the patch at its winning place, so three quarters of the products are
zero. There the taps run along the vectors, and each filter adds its own winner's patch.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import (
    Floats,
    Integers,
    Piece,
    VectorUnit,
    blocks,
    stack,
    unrolled,
)
from lenet_cli.backends.cpu.ops.conv_output import Output, cell_gradient
from lenet_cli.backends.cpu.ops.layout import adding_up, clear
from lenet_cli.backends.cpu.ops.matmul import add_products, tile_height, tile_width
from lenet_cli.backends.cpu.ops.resources import FIRST_LEVEL_CACHE, Resources, ceil_divide, channels_last
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

SHARE = 256  # outputs that are worth a sum of their own
DEPTH = 160  # outputs that are summed before a tile goes back to memory


class Sums(NamedTuple):
    weights: Floats  # (shares, filters, taps) with pooling; without, (shares, kernel row, its taps, filters)
    bias: Floats  # (shares, filters)


class Queue(NamedTuple):
    """Windows that wait to be summed."""

    gradients: Floats  # (tasks, windows, filters)
    winners: Integers  # (tasks, windows, filters): where in `patches` each filter's winner starts
    patches: Floats  # (tasks, windows, 4 places, taps)


def bind(
    resources: Resources, operands: Operands, patches: Floats, inked: Integers | None, output: Output
) -> list[Stage]:
    """`patches` is (images, rows, columns, kernel row, kernel column and channel)."""
    (d_weights, d_bias), dy = operands.gradients, channels_last(operands.dy)
    filters, channels, size, _ = d_weights.shape
    width, taps = resources.padded(filters), size * size * channels
    shares = resources.shares(ceil_divide(SHARE, dy.shape[1] * dy.shape[2]))
    if not output.pooled:
        sums = Sums(resources.apart(shares, size, size * channels, width), resources.apart(shares, width))
        parts = sums.weights.reshape(-1, size, size, channels, width)[..., :filters].transpose(0, 4, 3, 1, 2)
        lines = resources.per_task(min(dy.shape[1], ceil_divide(DEPTH, dy.shape[2])), dy.shape[2], width)
        arguments = patches, output, dy, lines, sums, resources.unit
        summing = Stage(sum_all_patches, len(dy), arguments, Role.GRADIENT, shares=shares)
    else:
        sums = Sums(resources.apart(shares, filters, resources.padded(taps)), resources.apart(shares, width))
        parts = sums.weights[..., :taps].reshape(-1, filters, size, size, channels).transpose(0, 1, 4, 2, 3)
        windows = max(16, FIRST_LEVEL_CACHE // (4 * resources.padded(taps) + 2 * width))
        queue = Queue(
            resources.per_task(windows, width),
            resources.per_task(windows, width, dtype=np.uint32),
            resources.per_task(windows, 4, resources.padded(taps)),
        )
        queued = patches, inked, output, dy, queue, sums, resources.unit
        summing = Stage(sum_winning_patches, len(dy), queued, Role.GRADIENT, shares=shares)
    return [
        summing,
        adding_up(resources, parts, d_weights),
        adding_up(resources, sums.bias[:, :filters], d_bias),
    ]


def sum_all_patches(
    piece: Piece,
    patches: Floats,
    output: Output,
    dy: Floats,
    lines: Floats,  # (tasks, a few rows, columns, filters): of dy, carried back through the ReLU
    sums: Sums,
    unit: VectorUnit,
) -> None:
    (_, rows, columns, filters), gradients = dy.shape, lines[piece.task]
    sums = _cleared(sums, piece.share, unit.lanes)
    for image in range(piece.first, piece.last):
        for top in range(0, rows, len(gradients)):
            count = min(len(gradients), rows - top)
            for part in blocks(filters, 4 * unit.lanes):
                bias_sum = sums.bias[part].copy()
                for row in range(count):
                    for column in range(columns):
                        gradient = cell_gradient(output, dy, image, top + row, column, part)
                        gradients[row, column, part], bias_sum = gradient, bias_sum + gradient
                sums.bias[part] = bias_sum
            for down in range(patches.shape[3]):
                _add_rows(patches[image, top:, :, down], gradients[:count], sums.weights[down], unit)


def _cleared(sums: Sums, share: int, lanes: int) -> Sums:
    for each in sums:
        clear(each[share], lanes)
    return Sums(*[each[share] for each in sums])


def _add_rows(taps: Floats, gradients: Floats, sums: Floats, unit: VectorUnit) -> None:
    """The products of (rows, columns, taps) and (rows, columns, filters), summed to (taps, filters)."""
    for block in blocks(sums.shape[1], tile_width(unit, *sums.shape)):
        panel = sums[:, block]
        for run in blocks(len(sums), tile_height(unit, *panel.shape)):
            total = panel[run].copy()
            for row in range(len(gradients)):
                total = add_products(total, taps[row, :, run].T, gradients[row, :, block])
            panel[run] = total


def sum_winning_patches(
    piece: Piece,
    patches: Floats,
    inked: Integers | None,
    output: Output,
    dy: Floats,
    queue: Queue,
    sums: Sums,
    unit: VectorUnit,
) -> None:
    _, rows, columns, _ = dy.shape
    queue, sums = Queue(*[each[piece.task] for each in queue]), _cleared(sums, piece.share, unit.lanes)
    count = 0
    for line in range(piece.first * rows, piece.last * rows):
        image, row = divmod(line, rows)
        for column in range(columns):
            _enter_gradient(output, dy, (image, row, column), queue, count, sums.bias, unit.lanes)
            if inked is None or inked[image, row, 2 * column]:  # or else the next window takes its place
                seen = patches[image, 2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
                _flatten_patches(seen, queue.patches[count], unit.lanes)
                count += 1
            if count == len(queue.patches) or (line + 1 == piece.last * rows and column + 1 == columns):
                _sum_queue(queue, count, sums.weights, unit)
                count = 0


def _enter_gradient(
    output: Output,
    dy: Floats,
    cell: tuple[int, int, int],
    queue: Queue,
    slot: int,
    bias_sum: Floats,
    lanes: int,
) -> None:
    for part in blocks(dy.shape[3], 4 * lanes):
        gradient = cell_gradient(output, dy, *cell, part)
        bias_sum[part] += gradient
        queue.gradients[slot, part] = gradient
        queue.winners[slot, part] = output.winners[cell][part].astype(np.uint32) * queue.patches.shape[2]


def _flatten_patches(seen: Floats, flat: Floats, lanes: int) -> None:
    """From (2, 2, kernel row, its taps) to (4, taps)."""
    _, _, size, run = seen.shape
    for down in range(size):
        for part in blocks(run, lanes):
            for place in unrolled(4):
                flat[place, down * run :][part] = seen[place // 2, place % 2, down, part]


def _sum_queue(queue: Queue, count: int, sums: Floats, unit: VectorUnit) -> None:
    filters, taps = sums.shape
    for run in blocks(taps, 4 * unit.lanes):
        width = sums[0, run].shape[0]
        for block in blocks(filters, min(6, 12 * unit.lanes // width)):
            total = sums[block, run].copy()
            for window in range(count):
                patches = queue.patches[window].reshape(-1)[run.start :]
                winning = stack([patches[start : start + width] for start in queue.winners[window, block]])
                total += queue.gradients[window, block, None] * winning
            sums[block, run] = total
