"""Depthwise convolution with its ReLU, and the scale that no product has fused.

A tile is a run of outputs in one row, for one vector of channels. A row's columns are written out in the
code, so that no tap is spent on padding. The input's gradient is the same kernel, walking backwards.
"""

import functools
from typing import NamedTuple

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks, stack, unrolled, zeros
from lenet_cli.backends.cpu.ops.activations import rectifying_gradient
from lenet_cli.backends.cpu.ops.elementwise import rectified
from lenet_cli.backends.cpu.ops.layout import adding_up, clear, copying
from lenet_cli.backends.cpu.ops.outer_products import add_rows
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last, even_size
from lenet_cli.backends.cpu.runtime.stage import Role
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.conv import Sliding


class Walk(NamedTuple):
    size: int
    stride: int
    padding: int
    lanes: int
    backwards: bool = False  # from the outputs' gradient to the inputs'


def bind(resources: Resources, operands: Operands) -> Op:
    layer, (weights, *bias), (lanes, registers) = operands.nodes[0].layer, operands.parameters, resources.unit
    assert isinstance(layer, Sliding)
    x, walk = channels_last(operands.x), Walk(layer.size, layer.stride, layer.padding, lanes)
    channels, run = len(weights), 3 * registers // 8
    kernels = resources.weight_rows(layer.size, layer.size, channels)[..., :channels]
    y, relu = channels_last(operands.y), operands.has(ReLU)
    arguments = x, kernels, bias[0] if bias else None, relu, y, walk, run
    forward = [
        copying(resources, _taps_first(weights, layer.size), kernels, Role.PREPARES),
        resources.by_part(slide, y.shape[1], *arguments, grain=8),
    ]
    if operands.dy is None:
        return Op(forward)
    dy, (d_weights, *d_bias) = channels_last(operands.dy), operands.gradients
    tap_sums = resources.zeros((len(x), layer.size, layer.size, channels))
    bias_sums = resources.zeros((len(x), channels))
    backward = [rectifying_gradient(resources, operands.y, operands.dy)] if relu else []
    backward += [
        resources.by_image(sum_taps, x, dy, tap_sums, bias_sums if d_bias else None, walk),
        adding_up(resources, tap_sums, _taps_first(d_weights, layer.size)),
        *(adding_up(resources, bias_sums, each) for each in d_bias),
    ]
    if operands.dx is not None:
        dx, back = channels_last(operands.dx), walk._replace(backwards=True)
        backward.append(
            resources.by_part(slide, dx.shape[1], dy, kernels, None, False, dx, back, run, grain=8)
        )
    return Op(forward, backward)


def _taps_first(weights: Floats, size: int) -> Floats:
    return weights.reshape(-1, size, size).transpose(1, 2, 0)


def slide(
    piece: Piece,
    x: Floats,
    kernels: Floats,
    bias: Floats | None,
    relu: bool,
    y: Floats,
    walk: Walk,
    most: int,
) -> None:
    """Activations are (images, rows, columns, channels), and the items are rows of `y`."""
    (_, rows, columns, channels), (_, height, width, _) = y.shape, x.shape
    for item in range(piece.first, piece.last):
        image, row = divmod(item, rows)
        for part in blocks(channels, walk.lanes):
            for first, last in _runs(columns, most):
                sums = zeros(y[image, row, first:last, part].shape) + (0 if bias is None else bias[part])
                for down in range(walk.size):
                    source, is_there = _meets(row, down, height, walk)
                    if is_there:
                        line, taps = x[image, source, :, part], kernels[down, :, part]
                        sums = stack(
                            [
                                _add(total, line, taps, _taps_of(first + place, width, walk))
                                for place, total in enumerate(sums)
                            ]
                        )
                y[image, row, first:last, part] = rectified(sums, relu)


def sum_taps(piece: Piece, x: Floats, dy: Floats, d_taps: Floats, d_bias: Floats | None, walk: Walk) -> None:
    """Fill each image's gradients of the (size, size, channels) taps and of the bias."""
    (_, rows, columns, channels), (_, height, width, _) = dy.shape, x.shape
    for image in range(piece.first, piece.last):
        clear(d_taps[image], walk.lanes)
        for row in range(rows):
            for part in blocks(channels, walk.lanes):
                for down in range(walk.size):
                    source, is_there = _meets(row, down, height, walk)
                    if is_there:
                        seen, gradient = x[image, source, :, part], dy[image, row, :, part]
                        sums = [zeros(each.shape) for each in d_taps[image, down, :, part]]
                        for column in unrolled(columns):
                            sums = _add_column(
                                sums, seen, gradient[column].copy(), _taps_of(column, width, walk)
                            )
                        d_taps[image, down, :, part] += stack(sums)
            if d_bias is not None:
                add_rows(dy[image, row], d_bias[image], row > 0, 4 * walk.lanes)


def _add_column(
    sums: list[Tile], seen: Floats, gradient: Tile, met: tuple[tuple[int, int], ...]
) -> list[Tile]:
    """Add one output's gradient, times the input that each tap has `met`, to that tap's sum."""
    return [
        total if column is None else total + seen[column] * gradient
        for total, column in zip(sums, _by_tap(met, len(sums)), strict=True)
    ]


def _meets(place: int, tap: int, length: int, walk: Walk) -> tuple[int, bool]:
    """What a tap joins a row or a column to, and whether that is one of `length`."""
    if not walk.backwards:
        other = place * walk.stride + tap - walk.padding
        return other, 0 <= other < length
    other, between = divmod(place + walk.padding - tap, walk.stride)
    return other, between == 0 and 0 <= other < length


def _add(total: Tile, a: Floats, b: Floats, pairs: tuple[tuple[int, int], ...]) -> Tile:
    for in_a, in_b in pairs:
        total += a[in_a] * b[in_b]
    return total


@functools.cache
def _runs(columns: int, most: int) -> tuple[tuple[int, int], ...]:
    return tuple((run.start, run.stop) for run in blocks(columns, even_size(columns, most)))


@functools.cache
def _taps_of(column: int, width: int, walk: Walk) -> tuple[tuple[int, int], ...]:
    """Each column that it meets, with the tap."""
    found = ((*_meets(column, tap, width, walk), tap) for tap in range(walk.size))
    return tuple((other, tap) for other, is_there, tap in found if is_there)


@functools.cache
def _by_tap(met: tuple[tuple[int, int], ...], size: int) -> tuple[int | None, ...]:
    """Return the column that each tap meets, or None where that is padding."""
    columns = {tap: column for column, tap in met}
    return tuple(map(columns.get, range(size)))
