"""A layer that multiplies many rows by one matrix of weights: a dense layer, or a convolution's patches.

The activation, the scale and a block's sum are applied to each panel of sums while that is in cache.
"""

from collections.abc import Sequence
from typing import NamedTuple

from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks
from lenet_cli.backends.cpu.ops.activations import Series, behind_gelu, gelu
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, rectified
from lenet_cli.backends.cpu.ops.layout import adding_up, clear
from lenet_cli.backends.cpu.ops.matmul import Factor
from lenet_cli.backends.cpu.ops.outer_products import summing_outer_products
from lenet_cli.backends.cpu.ops.pairs import by_rows, if_pairs_pay, own, room_for_rows
from lenet_cli.backends.cpu.ops.patches import are_patches, gather_rows
from lenet_cli.backends.cpu.ops.prepared import UNCHANGED, Prepared, multiply_panel, preparing
from lenet_cli.backends.cpu.ops.resources import Resources, round_up
from lenet_cli.backends.cpu.runtime.stage import Stage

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
    kept: Floats | None = None  # sums + bias, if the backward pass cannot tell them from `y`


class Room(NamedTuple):
    """Each task's."""

    inputs: Floats | None  # (a group, the depth in whole vectors), unless they are paired from where they lie
    pairs: Factor | None
    sums: Floats  # (a group, a panel's filters)


def multiplying_rows(resources: Resources, x: Floats, weights: Floats, finish: Finish) -> list[Stage]:
    """(rows, depth) times (depth, filters). Every image has as many rows."""
    resources, depth = if_pairs_pay(resources, *weights.shape), len(weights)
    group = min(LARGEST_GROUP, max(1, GROUP_VALUES // (depth * GROUP_STEP)) * GROUP_STEP)
    if len(finish.y) == 1:  # a whole tile of rows would be wasted work
        group = 1
    stages, prepared = preparing(resources, weights[:, None, None], UNCHANGED, group)
    needs_copy = not resources.mixed or are_patches(x) or depth < resources.padded(depth)
    room = Room(
        resources.per_task(group, resources.padded(depth)) if needs_copy else None,
        room_for_rows(resources, group, depth),
        resources.per_task(group, prepared.values.shape[3]),
    )
    places = len(finish.y) // resources.batch
    return [*stages, resources.by_part(multiply_places, places, x, prepared, finish, room, grain=group)]


def carrying_back(
    resources: Resources,
    x: Floats,
    finish: Finish,
    dy: Floats,
    d_shortcut: Floats | None,
    gradients: Sequence[Floats],
) -> tuple[list[Stage], Floats]:
    """Return the stages that fill the `gradients` of the weights, bias and scale; and that of the sums."""
    d_weights, d_bias, *d_scale = gradients
    stages = []
    if finish.relu or finish.kept is not None:
        sums = resources.zeros((resources.batch, len(d_bias))) if d_scale else None
        arguments = finish, dy, d_shortcut, sums, len(dy) // resources.batch, resources.unit.lanes
        stages.append(resources.by_image(carry_through_finish, *arguments))
        stages += [adding_up(resources, sums, each) for each in d_scale if sums is not None]
    d_sums = dy if finish.kept is None else finish.kept
    stages += summing_outer_products(resources, d_sums, x, d_weights, d_bias)
    return stages, d_sums


def multiply_places(piece: Piece, x: Floats, weights: Prepared, finish: Finish, room: Room) -> None:
    """The items are rows."""
    depth, (_, group, width), lanes = weights.channels, room.sums.shape, weights.unit.lanes
    sums = room.sums[piece.task]
    for start in range(piece.first, piece.last, group):
        count = min(group, piece.last - start)
        left = x[start : start + count] if room.inputs is None else room.inputs[piece.task]
        if room.inputs is not None:
            gather_rows(x, start, count, (0, depth), left, lanes)
        factor = by_rows(left, count, depth, weights.balance, own(room.pairs, piece.task), lanes)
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
    piece: Piece,
    finish: Finish,
    dy: Floats,
    d_shortcut: Floats | None,
    d_scales: Floats | None,  # (images, filters): each image's gradient of the scale
    places: int,
    lanes: int,
) -> None:
    """Leave the gradient of the sums in `finish.kept`, or else in `dy`."""
    seen = finish.y if finish.kept is None else finish.kept
    d_sums = dy if finish.kept is None else finish.kept
    for image in range(piece.first, piece.last):
        if d_scales is not None:
            clear(d_scales[image], lanes)
        for row in range(image * places, (image + 1) * places):
            for part in blocks(dy.shape[1], 2 * lanes):
                gradient = dy[row, part].copy()
                values = rectified(seen[row, part].copy(), finish.relu)
                if d_shortcut is not None:
                    d_shortcut[row, part] = gradient
                if d_scales is not None and finish.scale is not None:
                    d_scales[image, part] += gradient * gelu(values, finish.gelu)
                    gradient = gradient * finish.scale[part]
                gradient = behind_gelu(gradient, values, finish.gelu)
                d_sums[row, part] = behind_relu(gradient, values, finish.relu)
