"""The LSTM. A thread takes a group of images through all the columns, so no step waits at a barrier.

A step is one matrix product, of the column and the hidden state together, and one pass for the gates. The
gradient of the weights is a single product over all the steps of all the images.
"""

from typing import NamedTuple

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, blocks
from lenet_cli.backends.cpu.ops.activations import sigmoid, tanh
from lenet_cli.backends.cpu.ops.elementwise import flat
from lenet_cli.backends.cpu.ops.layout import adding_up, clear, copy_values, copying
from lenet_cli.backends.cpu.ops.matmul import Factor
from lenet_cli.backends.cpu.ops.outer_products import summing_outer_products
from lenet_cli.backends.cpu.ops.pairs import if_pairs_pay, own, room_for_rows
from lenet_cli.backends.cpu.ops.prepared import UNCHANGED, Prepared, multiply, preparing
from lenet_cli.backends.cpu.ops.resources import Resources, ceil_divide, even_size
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op

GROUP = 18  # the most images that share a pass over the weights


class History(NamedTuple):
    """What one direction has computed."""

    inputs: Floats  # (images, columns, a column's values and then the hidden state before it)
    gates: Floats  # (images, columns, 4, units). The backward pass leaves the gradient of their sums there.
    cells: Floats  # (images, steps + 1, units), of which the first is zero
    backwards: np.int64  # 1 if it reads from the last column to the first


class Product(NamedTuple):
    weights: Prepared
    left: Floats  # (tasks, a group, the depth in whole vectors)
    pairs: Factor | None
    out: Floats  # (tasks, a group, the width in whole vectors)


def bind(resources: Resources, operands: Operands) -> Op:
    (weights, bias), (images, channels, rows, columns) = operands.parameters, operands.x.shape
    directions, gates, depth = weights.shape
    units, values = gates // 4, channels * rows
    y = flat(operands.y).reshape(images, directions, units)
    histories = [
        History(
            resources.zeros((images, columns, depth)),
            resources.zeros((images, columns, 4, units)),
            resources.zeros((images, columns + 1, units)),
            np.int64(direction),
        )
        for direction in range(directions)
    ]
    forward = []
    for direction, history in enumerate(histories):
        seen = history.inputs[..., :values].reshape(images, columns, channels, rows)
        forward.append(copying(resources, _by_column(operands.x), seen.swapaxes(1, 2), Role.BY_IMAGE))
        stages, product = _product(resources, weights[direction].T)
        arguments = history, product, bias[direction].reshape(4, units), y[:, direction]
        forward += [*stages, resources.by_image(read_columns, *arguments, grain=GROUP)]
    return Op(forward) if operands.dy is None else Op(forward, _backward(resources, operands, histories))


def _backward(resources: Resources, operands: Operands, histories: list[History]) -> list[Stage]:
    (d_weights, d_bias), (images, channels, rows, columns) = operands.gradients, operands.x.shape
    directions, gates, depth = d_weights.shape
    dy = flat(operands.dy).reshape(images, directions, -1)
    values, stages = channels * rows, []
    d_columns = None if operands.dx is None else resources.zeros((directions, images, columns, values))
    for direction, history in enumerate(histories):
        wanted = operands.parameters[0][direction, :, values if d_columns is None else 0 :]
        preparation, product = _product(resources, wanted)
        d_cells = resources.per_task(GROUP, gates // 4)
        d_inputs = None if d_columns is None else d_columns[direction]
        arguments = history, product, dy[:, direction], d_cells, d_inputs
        stages += [*preparation, resources.by_image(carry_through_time, *arguments, grain=GROUP)]
        factors = history.gates.reshape(-1, gates), history.inputs.reshape(-1, depth)
        stages += summing_outer_products(resources, *factors, d_weights[direction], d_bias[direction])
    if d_columns is not None:
        parts = d_columns.reshape(directions, images, columns, channels, rows).swapaxes(2, 3)
        stages.append(adding_up(resources, parts, _by_column(operands.dx), Role.BY_IMAGE))
    return stages


def _by_column(activation: Floats) -> Floats:
    """Return the view (images, channels, columns, rows)."""
    return activation.swapaxes(2, 3)


def _product(resources: Resources, weights: Floats) -> tuple[list[Stage], Product]:
    """Set up the product of a group's rows and (depth, width) weights."""
    resources, (depth, width) = if_pairs_pay(resources, *weights.shape), weights.shape
    group = even_size(ceil_divide(resources.batch, resources.tasks), GROUP)
    stages, prepared = preparing(resources, weights[:, None, None], UNCHANGED, group)
    left, out = (resources.per_task(group, resources.padded(side)) for side in (depth, width))
    return stages, Product(prepared, left, room_for_rows(resources, group, depth), out)


def read_columns(piece: Piece, history: History, product: Product, bias: Floats, y: Floats) -> None:
    """`bias` is (4, units), and `y` is (images, units)."""
    (_, steps, depth), units, lanes = history.inputs.shape, y.shape[1], product.weights.unit.lanes
    left, sums, values = product.left[piece.task], product.out[piece.task], depth - units
    for start in range(piece.first, piece.last, len(left)):
        count = min(len(left), piece.last - start)
        clear(left, lanes)
        for step in range(steps):
            column = _column(history, step)
            for row in range(count):
                inputs = history.inputs[start + row, column]
                copy_values(inputs[:values], left[row], lanes)
                copy_values(left[row, values:depth], inputs[values:], lanes)
            multiply(left, count, own(product.pairs, piece.task), product.weights, 0, sums)
            for row in range(count):
                cells = history.cells[start + row, step : step + 2]
                own_sums = sums[row, : 4 * units].reshape(4, units)
                gates = history.gates[start + row, column]
                _advance(own_sums, bias, gates, cells, left[row, values:depth], lanes)
        for row in range(count):
            copy_values(left[row, values:depth], y[start + row], lanes)


def _column(history: History, step: int) -> int:
    return history.inputs.shape[1] - 1 - step if history.backwards else step


def _advance(sums: Floats, bias: Floats, gates: Floats, cells: Floats, hidden: Floats, lanes: int) -> None:
    """Take one step of one image, from `cells[0]` to `cells[1]`."""
    for part in blocks(len(hidden), 2 * lanes):
        input_gate = sigmoid(sums[0, part] + bias[0, part])
        forget_gate = sigmoid(sums[1, part] + bias[1, part])
        cell_gate = tanh(sums[2, part] + bias[2, part])
        output_gate = sigmoid(sums[3, part] + bias[3, part])
        for index, gate in enumerate((input_gate, forget_gate, cell_gate, output_gate)):
            gates[index, part] = gate
        cell = forget_gate * cells[0, part] + input_gate * cell_gate
        cells[1, part] = cell
        hidden[part] = output_gate * tanh(cell)


def carry_through_time(
    piece: Piece,
    history: History,
    product: Product,
    dy: Floats,  # (images, units)
    d_cells: Floats,  # (tasks, a group, units)
    d_columns: Floats | None,  # (images, columns, values)
) -> None:
    steps, units, lanes = history.inputs.shape[1], dy.shape[1], product.weights.unit.lanes
    values = 0 if d_columns is None else d_columns.shape[2]
    left, d_inputs, d_cell = product.left[piece.task], product.out[piece.task], d_cells[piece.task]
    d_hidden = d_inputs[:, values : values + units]
    for start in range(piece.first, piece.last, len(left)):
        count = min(len(left), piece.last - start)
        clear(d_cell, lanes)
        for row in range(count):
            copy_values(dy[start + row], d_hidden[row], lanes)
        for remaining in range(steps):
            step = steps - 1 - remaining
            column = _column(history, step)
            for row in range(count):
                gates = history.gates[start + row, column]
                _retreat(
                    gates, history.cells[start + row, step : step + 2], d_hidden[row], d_cell[row], lanes
                )
                copy_values(gates.reshape(-1), left[row], lanes)
            multiply(left, count, own(product.pairs, piece.task), product.weights, 0, d_inputs)
            if d_columns is not None:
                for row in range(count):
                    copy_values(d_inputs[row, :values], d_columns[start + row, column], lanes)


def _retreat(gates: Floats, cells: Floats, d_hidden: Floats, d_cell: Floats, lanes: int) -> None:
    """Carry the gradients back through one step of one image. Those of the gates' sums replace the gates."""
    for part in blocks(len(d_hidden), lanes):
        input_gate, forget_gate, cell_gate, output_gate = gates[:, part].copy()
        squashed = tanh(cells[1, part].copy())
        gradient = d_cell[part] + d_hidden[part] * output_gate * (1 - squashed * squashed)
        gates[0, part] = gradient * cell_gate * input_gate * (1 - input_gate)
        gates[1, part] = gradient * cells[0, part] * forget_gate * (1 - forget_gate)
        gates[2, part] = gradient * input_gate * (1 - cell_gate * cell_gate)
        gates[3, part] = d_hidden[part] * squashed * output_gate * (1 - output_gate)
        d_cell[part] = gradient * forget_gate
