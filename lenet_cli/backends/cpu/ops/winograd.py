"""3x3 and 5x5 convolutions of many channels, in Winograd's domain: the op, and its forward kernel.

For a 3x3 kernel a tile may be 6x6 outputs. Its 8x8 inputs and the kernel are each transformed to 64 values,
and the outputs are a transform of their products: 64 multiplications a channel in place of 324. At each of
the 64 positions that is one small matrix product, tiles x channels x filters, and each gradient is another.
Tiles are taken a group at a time, so that what lies between the transforms stays in cache.
"""

from dataclasses import replace

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece
from lenet_cli.backends.cpu.ops import winograd_gradients
from lenet_cli.backends.cpu.ops.conv_output import Output, sides_before_pooling
from lenet_cli.backends.cpu.ops.pairs import if_pairs_pay
from lenet_cli.backends.cpu.ops.prepared import Prepared, multiply, preparing
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last, round_up
from lenet_cli.backends.cpu.ops.winograd_tiles import (
    SIDES,
    Room,
    Tiling,
    at,
    band_of,
    fetch_next_group,
    own_room,
    room_for,
    tiling_of,
)
from lenet_cli.backends.cpu.ops.winograd_transforms import gather_outputs, transform_inputs
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Shape

MIN_CHANNELS = 4  # with fewer, the transforms cost more than they save


def pays(layer: Conv, shape: Shape) -> bool:
    filters, *sides = layer.output_shape(shape)
    return (layer.size, layer.stride) in SIDES and min(shape[0], filters) >= MIN_CHANNELS and min(sides) >= 3


def bind(resources: Resources, operands: Operands, layer: Conv, output: Output) -> Op:
    weights, x, sides = operands.parameters[0], channels_last(operands.x), sides_before_pooling(output)
    filters, channels = weights.shape[:2]
    resources = if_pairs_pay(resources, channels, filters)
    tiling = tiling_of(resources, layer, channels, sides, operands.training)
    keeps = operands.dy is not None and winograd_gradients.keeps_tiles(resources, tiling, channels, filters)
    inputs = room_for(resources, tiling, tiling.inputs, channels, keeps)
    outputs = room_for(resources, tiling, tiling.outputs, filters)
    forward, kernels = preparing(
        resources, weights.transpose(1, 2, 3, 0), tiling.kernel, tiling.group * tiling.across
    )
    ring = round_up(tiling.outputs.size, 2), sides[1], resources.padded(filters)
    arguments = (
        x,
        kernels,
        output,
        tiling,
        (inputs, outputs),
        resources.per_task(*ring) if output.pooled else None,
    )
    convolving = resources
    if output.pooled and tiling.outputs.size % 2:  # a pool's window may lie in two bands
        convolving = replace(resources, splits_images=False)
    forward.append(convolving.by_part(convolve, tiling.down, *arguments, grain=tiling.group))
    if operands.dy is None:
        return Op(forward)
    return Op(forward, winograd_gradients.bind(resources, operands, output, tiling, inputs))


def convolve(
    piece: Piece,
    x: Floats,  # (images, rows, columns, channels)
    kernels: Prepared,
    output: Output,
    tiling: Tiling,
    rooms: tuple[Room, Room],
    unpooled: Floats | None,  # for each task
) -> None:
    """The items are bands."""
    ring = None if unpooled is None else unpooled[piece.task]
    for start in range(piece.first, piece.last, tiling.group):
        count = min(tiling.group, piece.last - start)
        inputs, outputs = [own_room(room, tiling, piece.task, start) for room in rooms]
        for slot in range(count):
            transform_inputs(x, band_of(inputs, tiling, start, slot), tiling.inputs, inputs.halfway)
        for position in range(tiling.span**2):
            fetch_next_group(x, tiling, start, position)
            left, out = at(inputs.tiles, position), at(outputs.tiles, position)
            multiply(left, count * tiling.across, inputs.pairs, kernels, position, out)
        for slot in range(count):
            gather_outputs(
                output, band_of(outputs, tiling, start, slot), tiling.outputs, outputs.halfway, ring
            )
