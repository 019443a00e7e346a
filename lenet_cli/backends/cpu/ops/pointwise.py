"""Convolutions whose patches do not overlap, such as 1x1: one matrix product, with a row for each place.

The activation, the scale and a block's sum are applied to each panel of sums while that is in cache.
"""

from typing import NamedTuple

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks
from lenet_cli.backends.cpu.ops.activations import Series, behind_gelu, gelu, gelu_series
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, rectified
from lenet_cli.backends.cpu.ops.layout import adding_up, clear, copying
from lenet_cli.backends.cpu.ops.matmul import Factor
from lenet_cli.backends.cpu.ops.pairs import by_rows, if_pairs_pay, own, room_for_rows
from lenet_cli.backends.cpu.ops.panels import Product, multiplying
from lenet_cli.backends.cpu.ops.prepared import UNCHANGED, Prepared, multiply_panel, preparing
from lenet_cli.backends.cpu.ops.resources import Resources, by_place, ceil_divide, round_up
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, ReLU
from lenet_cli.model.model import Node
from lenet_cli.system.arrays import Array

NARROWEST = 8  # of the product's sides
GROUP_STEP, LARGEST_GROUP = 24, 96  # rows that share a pass over the weights
GROUP_VALUES = 150_000  # of their inputs, which stay in the second-level cache


class Finish(NamedTuple):
    """y = activation(sums + bias) * scale + shortcut. Activations are (rows, filters)."""

    y: Floats
    bias: Floats | None = None
    relu: bool = False
    gelu: Series = ()
    scale: Floats | None = None
    shortcut: Floats | None = None
    kept: Floats | None = None  # sums + bias, for the backward pass, which leaves their gradient there


class Room(NamedTuple):
    """Each task's."""

    inputs: Floats | None  # (a group, the depth in whole vectors), unless they are paired from where they lie
    pairs: Factor | None
    sums: Floats  # (a group, a panel's filters)


def suits(node: Node) -> bool:
    layer, (channels, height, width) = node.layer, node.input_shape
    assert isinstance(layer, Conv)
    tiles_evenly = layer.size == layer.stride and not (
        layer.padding or height % layer.size or width % layer.size
    )
    return tiles_evenly and min(layer.filters, channels * layer.size**2) >= NARROWEST


def bind(resources: Resources, operands: Operands) -> Op:
    (kernels, bias, *scale), y, dy = operands.parameters, _rows(operands.y), _rows(operands.dy)
    weights, size = kernels.reshape(len(bias), -1), kernels.shape[2]
    x, forward = _as_rows(resources, operands.x, size, True)
    shortcut, d_shortcut = (
        _rows(each[1]) if each[1:] else None for each in (operands.inputs, operands.d_inputs)
    )
    kept = None if dy is None else resources.zeros(y.shape)
    finish = Finish(
        y, bias, operands.has(ReLU), gelu_series(operands), scale[0] if scale else None, shortcut, kept
    )
    forward += multiplying_rows(resources, x, weights.T, finish)
    if kept is None:
        return Op(forward)

    (d_kernels, *d_vectors), sums = operands.gradients, resources.zeros((resources.batch, 2, len(bias)))
    places, lanes = len(y) // resources.batch, resources.unit.lanes
    to_weights = Product(kept, x, d_kernels.reshape(len(bias), 1, -1), transposed=True)
    backward = [
        resources.by_image(carry_through_finish, finish, dy, d_shortcut, sums, places, lanes),
        multiplying(resources, to_weights, Role.GRADIENT, split_rows=True),
        *(adding_up(resources, sums[:, which], each) for which, each in enumerate(d_vectors)),
    ]
    if operands.dx is not None:
        dx, scattering = _as_rows(resources, operands.dx, size, False)
        backward += multiplying_rows(resources, kept, weights, Finish(dx)) + scattering
    return Op(forward, backward)


def _rows(activation: Array) -> Array:
    return None if activation is None else by_place(activation).reshape(-1, activation.shape[1])


def _as_rows(resources: Resources, activation: Array, size: int, is_read: bool) -> tuple[Floats, list[Stage]]:
    """Its patches in the order of a kernel, and the stage that copies between them and the activation."""
    if size == 1:
        return _rows(activation), []
    images, channels, height, width = activation.shape
    split = activation.reshape(images, channels, height // size, size, width // size, size)
    patches = split.transpose(0, 2, 4, 1, 3, 5)
    rows = resources.zeros(patches.shape)
    source, target = (each.swapaxes(3, 4) for each in ((patches, rows) if is_read else (rows, patches)))
    return rows.reshape(-1, channels * size**2), [copying(resources, source, target, Role.BY_IMAGE)]


def multiplying_rows(resources: Resources, x: Floats, weights: Floats, finish: Finish) -> list[Stage]:
    """(rows, depth) times (depth, filters). Every image has as many rows."""
    resources, depth = if_pairs_pay(resources, *weights.shape), len(weights)
    group = min(LARGEST_GROUP, max(1, GROUP_VALUES // (depth * GROUP_STEP)) * GROUP_STEP)
    stage, prepared = preparing(resources, weights[:, None, None], UNCHANGED, group)
    needs_copy = not resources.mixed or depth < resources.padded(depth)
    room = Room(
        resources.per_task(group, resources.padded(depth)) if needs_copy else None,
        room_for_rows(resources, group, depth),
        resources.per_task(group, prepared.values.shape[3]),
    )
    places = len(x) // resources.batch
    grain = ceil_divide(group, places)
    return [stage, resources.by_image(multiply_places, x, places, prepared, finish, room, grain=grain)]


def multiply_places(
    piece: Piece, x: Floats, places: int, weights: Prepared, finish: Finish, room: Room
) -> None:
    depth, (_, group, width), lanes = x.shape[1], room.sums.shape, weights.unit.lanes
    sums = room.sums[piece.task]
    for start in range(piece.first * places, piece.last * places, group):
        count = min(group, piece.last * places - start)
        inputs = x[start : start + count]
        if room.inputs is not None:
            for row in range(count):
                for part in blocks(depth, 4 * lanes):
                    room.inputs[piece.task, row, part] = inputs[row, part]
        left = inputs if room.inputs is None else room.inputs[piece.task]
        factor = by_rows(left, count, depth, own(room.pairs, piece.task), lanes)
        for part in blocks(finish.y.shape[1], width):
            used = finish.y[0, part].shape[0]
            multiply_panel(factor, count, weights, 0, part.start // width, sums[:, : round_up(used, lanes)])
            for row in range(count):
                _finish(finish, sums[row, :used].copy(), start + row, part)


def _finish(finish: Finish, sums: Tile, row: int, part: slice) -> None:
    values = sums if finish.bias is None else sums + finish.bias[part]
    if finish.kept is not None:
        finish.kept[row, part] = values
    values = gelu(rectified(values, finish.relu), finish.gelu)
    values = values if finish.scale is None else values * finish.scale[part]
    finish.y[row, part] = values if finish.shortcut is None else values + finish.shortcut[row, part]


def carry_through_finish(
    piece: Piece, finish: Finish, dy: Floats, d_shortcut: Floats | None, sums: Floats, places: int, lanes: int
) -> None:
    """`sums` gets each image's gradients of the bias and the scale."""
    kept: Array = finish.kept
    for image in range(piece.first, piece.last):
        clear(sums[image], lanes)
        for row in range(image * places, (image + 1) * places):
            for part in blocks(dy.shape[1], 2 * lanes):
                gradient, values = dy[row, part].copy(), rectified(kept[row, part].copy(), finish.relu)
                if d_shortcut is not None:
                    d_shortcut[row, part] = gradient
                if finish.scale is not None:
                    sums[image, 1, part] += gradient * gelu(values, finish.gelu)
                    gradient = gradient * finish.scale[part]
                gradient = behind_relu(behind_gelu(gradient, values, finish.gelu), values, finish.relu)
                sums[image, 0, part] += gradient
                kept[row, part] = gradient
