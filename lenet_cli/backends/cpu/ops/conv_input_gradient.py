"""A direct convolution's input gradient.

For one row of outputs and one row of the kernel, a matrix product gives the gradient of each output's run of
inputs. Neighbouring runs overlap, and are added up.
"""

from typing import NamedTuple

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, VectorUnit, blocks
from lenet_cli.backends.cpu.ops.conv_output import Output, sides_before_pooling, sum_gradient
from lenet_cli.backends.cpu.ops.layout import clear, copying
from lenet_cli.backends.cpu.ops.matmul import Factor, matmul
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.cpu.runtime.stage import Role, Stage


class Buffers(NamedTuple):
    d_sums: Floats  # (tasks, columns, filters): a row of the gradient, before pooling
    runs: Floats  # (tasks, columns, kernel column and channel in whole vectors)
    framed: Floats  # (tasks, rows, columns, channels): one image's dx, with the border


def bind(resources: Resources, operands: Operands, border: int, stride: int, output: Output) -> list[Stage]:
    weights, dx = operands.parameters[0], channels_last(operands.dx)
    (filters, channels, size, _), (_, columns) = weights.shape, sides_before_pooling(output)
    kernels = resources.zeros((size, filters, resources.padded(size * channels)))
    taps = kernels[..., : size * channels].reshape(size, filters, size, channels)
    buffers = Buffers(
        resources.per_task(columns, filters),
        resources.per_task(columns, kernels.shape[2]),
        resources.per_task(dx.shape[1] + 2 * border, dx.shape[2] + 2 * border, channels),
    )
    arguments = output, channels_last(operands.dy), kernels, buffers, dx, size, stride, resources.unit
    return [
        copying(resources, weights.transpose(2, 0, 3, 1), taps, Role.PREPARES),
        resources.by_image(scatter_input_gradient, *arguments),
    ]


def scatter_input_gradient(
    piece: Piece,
    output: Output,
    dy: Floats,  # like output.y
    kernels: Floats,  # (kernel row, filters, kernel column and channel in whole vectors)
    buffers: Buffers,
    dx: Floats,  # (images, rows, columns, channels)
    size: int,
    stride: int,
    unit: VectorUnit,
) -> None:
    d_sums, runs, framed = [buffer[piece.task] for buffer in buffers]
    (rows, _), (_, height, width, _) = sides_before_pooling(output), dx.shape
    border = (len(framed) - height) // 2
    for image in range(piece.first, piece.last):
        clear(framed, unit.lanes)
        for row in range(rows):
            for column in range(len(d_sums)):
                for part in blocks(d_sums.shape[1], unit.lanes):
                    d_sums[column, part] = sum_gradient(output, dy, image, row, column, part)
            for down in range(size):
                matmul(Factor(d_sums), Factor(kernels[down]), runs, unit)
                _add_runs(runs, framed[row * stride + down], size, stride, unit.lanes)
        for row in range(height):
            inside, line = (
                framed[border + row, border : border + width].reshape(-1),
                dx[image, row].reshape(-1),
            )
            for part in blocks(len(line), unit.lanes):
                line[part] = inside[part]


def _add_runs(runs: Floats, line: Floats, size: int, stride: int, lanes: int) -> None:
    """`line` is (columns, channels)."""
    for column in range(len(runs)):
        start = column * stride
        run = line[start : start + size].reshape(-1)
        for part in blocks(len(run), lanes):
            run[part] += runs[column, part]
