"""A convolution's gradients in Winograd's domain.

That of the kernels is a sum over all tiles, and is taken in one of two ways. Where tiles are many, each share
of the images has sums of its own, and its inputs are transformed again. Where they are few beside the tasks
and the kernels, all are kept, and the threads split the positions: that work does not grow with the threads.
"""

from typing import NamedTuple

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit
from lenet_cli.backends.cpu.ops.conv_output import Output
from lenet_cli.backends.cpu.ops.layout import adding_up, clear_images
from lenet_cli.backends.cpu.ops.matmul import Factor, matmul
from lenet_cli.backends.cpu.ops.outer_products import add_rows
from lenet_cli.backends.cpu.ops.pairs import by_columns, own, room_for_columns
from lenet_cli.backends.cpu.ops.prepared import Prepared, multiply, preparing
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide, channels_last, even_size, spaced
from lenet_cli.backends.cpu.ops.winograd_tiles import (
    Room,
    Tiling,
    at,
    band_of,
    fetch_next_group,
    own_room,
    room_for,
)
from lenet_cli.backends.cpu.ops.winograd_transforms import (
    gather_input_gradient,
    gather_kernel_gradient,
    transform_inputs,
    transform_output_gradient,
)
from lenet_cli.backends.cpu.runtime.stage import Role, Stage

KEPT = 2  # times the memory of the tasks' sums, which kept tiles may take
SHARE = 64  # tiles that are worth a sum of their own
DEPTH = 128  # kept tiles that are summed at once
BIAS_POSITION = 0  # the point 1, where a polynomial is the sum of its coefficients


class ToInputs(NamedTuple):
    kernels: Prepared
    halfway: Floats
    dx: Floats  # like x
    adds: bool  # to what dx holds


class Summing(NamedTuple):
    pairs: tuple[Factor | None, ...]  # room for the two factors
    unit: VectorUnit


class Shares(NamedTuple):
    sums: Floats  # (tasks, span * span, channels, filters)
    taps: Floats  # (shares, channels, size, size, filters): a share's sums, out of the domain
    bias: Floats  # (shares, filters)
    summing: Summing


def keeps_tiles(resources: Resources, tiling: Tiling, channels: int, filters: int) -> bool:
    tiles = resources.batch * tiling.down * tiling.across
    return tiles * (channels + filters) < KEPT * resources.tasks * channels * filters


def bind(resources: Resources, operands: Operands, output: Output, tiling: Tiling, seen: Room) -> list[Stage]:
    """`seen` is the forward pass's room for the inputs."""
    d_taps, d_bias = operands.gradients[0].transpose(1, 2, 3, 0), operands.gradients[1]
    (channels, *_, filters), tiles = d_taps.shape, resources.batch * tiling.down * tiling.across
    inputs = room_for(resources, tiling, tiling.inputs, channels) if seen.is_kept else seen
    outputs = room_for(resources, tiling, tiling.outputs, filters, seen.is_kept)
    stages, to_inputs = ([], None) if operands.dx is None else _to_inputs(resources, operands, tiling, seen)
    common = (
        channels_last(operands.x),
        output,
        channels_last(operands.dy),
        tiling,
        (inputs, outputs),
        to_inputs,
    )
    depth = even_size(tiles, DEPTH) if seen.is_kept else tiling.group * tiling.across
    if seen.is_kept:
        # With channels along the vectors, the sums go into the kernels' gradient as it lies in memory.
        summing = _summing(resources, depth, filters, channels)
        sums = spaced(resources.shared, tiling.span**2, filters, resources.padded(channels))
        kept = outputs.tiles[:tiles], seen.tiles[:tiles]
        gathering = sums, d_taps.swapaxes(0, 3), tiling.kernel, resources.unit.lanes
        return [
            *stages,
            resources.by_image(carry_back, *common, None, grain=tiling.grain),
            Stage(sum_kept_tiles, len(sums), (kept, sums, d_bias[None], summing, depth), Role.GRADIENT),
            Stage(gather_kernel_gradient, filters, gathering, Role.TOTALS, grain=2),
        ]
    summing = _summing(resources, depth, channels, filters)
    shape = tiling.span**2, channels, resources.padded(filters)
    shares = resources.shares(ceil_divide(SHARE, tiling.down * tiling.across))
    taps, bias = resources.apart(shares, *d_taps.shape), resources.apart(shares, filters)
    to_weights = Shares(spaced(resources.per_task, *shape), taps, bias, summing)
    return [
        *stages,
        resources.by_image(carry_back, *common, to_weights, shares=shares),
        adding_up(
            resources, taps.reshape(shares, channels, -1, filters), d_taps.reshape(channels, -1, filters)
        ),
        adding_up(resources, bias, d_bias),
    ]


def _summing(resources: Resources, depth: int, *widths: int) -> Summing:
    return Summing(tuple(room_for_columns(resources, depth, each) for each in widths), resources.product_unit)


def _to_inputs(
    resources: Resources, operands: Operands, tiling: Tiling, seen: Room
) -> tuple[list[Stage], ToInputs]:
    swapped, dx, side = (
        operands.parameters[0].transpose(0, 2, 3, 1),
        channels_last(operands.dx),
        tiling.inputs,
    )
    stages, kernels = preparing(resources, swapped, tiling.kernel, tiling.group * tiling.across)
    to_inputs = ToInputs(kernels, resources.per_task(*seen.halfway.shape[1:]), dx, operands.adds_to_dx)
    rows, columns = (side.step * (n - 1) + side.size - side.border for n in (tiling.down, tiling.across))
    # A pool or a stride may drop an edge, which no tile writes.
    if (rows < dx.shape[1] or columns < dx.shape[2]) and not operands.adds_to_dx:
        return [*stages, resources.by_image(clear_images, dx, side.lanes)], to_inputs
    return stages, to_inputs


def carry_back(
    piece: Piece,
    x: Floats,
    output: Output,
    dy: Floats,  # like output.y
    tiling: Tiling,
    rooms: tuple[Room, Room],
    to_inputs: ToInputs | None,
    to_weights: Shares | None,  # unless the tiles are kept
) -> None:
    first, last, task = piece.first * tiling.down, piece.last * tiling.down, piece.task
    for start in range(first, last, tiling.group):
        count = min(tiling.group, last - start)
        inputs, outputs = [own_room(room, tiling, task, start) for room in rooms]
        for slot in range(count):
            band = band_of(outputs, tiling, start, slot)
            transform_output_gradient(output, dy, band, tiling.outputs, outputs.halfway)
            if to_weights is not None:
                transform_inputs(x, band_of(inputs, tiling, start, slot), tiling.inputs, inputs.halfway)

        for position in range(tiling.span**2):
            seen, gradient, used = (
                at(inputs.tiles, position),
                at(outputs.tiles, position),
                count * tiling.across,
            )
            fetch_next_group(dy, tiling, start, position)
            if to_weights is not None:
                fetch_next_group(x, tiling, start, position)
                sums, adds = to_weights.sums[task, position], start > first
                _sum_products(seen[:used], gradient[:used], sums, adds, to_weights.summing, task)
                if position == BIAS_POSITION:
                    add_rows(gradient[:used], to_weights.bias[piece.share], adds, tiling.inputs.lanes)
            if to_inputs is not None:  # the inputs have served, and their gradient takes their place
                multiply(gradient, used, outputs.pairs, to_inputs.kernels, position, seen)

        if to_inputs is not None:
            for slot in range(count):
                band, halfway = band_of(inputs, tiling, start, slot), to_inputs.halfway[task]
                gather_input_gradient(to_inputs.dx, to_inputs.adds, band, tiling.inputs, halfway)
    if to_weights is not None:
        channels, taps = Piece(0, x.shape[3], task), to_weights.taps[piece.share]
        gather_kernel_gradient(channels, to_weights.sums[task], taps, tiling.kernel, tiling.inputs.lanes)


def sum_kept_tiles(
    piece: Piece, kept: tuple[Floats, Floats], sums: Floats, d_bias: Floats, summing: Summing, depth: int
) -> None:
    """The items are positions. `d_bias` is (1, filters)."""
    for position in range(piece.first, piece.last):
        for start in range(0, len(kept[0]), depth):
            gradient, seen = [at(each[start : min(start + depth, len(each))], position) for each in kept]
            _sum_products(gradient, seen, sums[position], start > 0, summing, piece.task)
            if position == BIAS_POSITION:
                add_rows(gradient, d_bias[0], start > 0, summing.unit.lanes)


def _sum_products(
    first: Floats, second: Floats, sums: Floats, adds: bool, summing: Summing, task: int
) -> None:
    """Write first.T @ second to `sums`, or add it. Each has a row for every tile, at one position."""
    left = by_columns(first, own(summing.pairs[0], task), summing.unit.lanes)
    right = by_columns(second, own(summing.pairs[1], task), summing.unit.lanes)
    matmul(Factor(left.values.T, left.units), right, sums, summing.unit, accumulate=adds)
