"""The activations that no other op has fused, and the sum that ends a residual block."""

import functools
from typing import TypeAlias

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks
from lenet_cli.backends.cpu.ops.elementary import LN2, logistic2
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, flat, rectified
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import GELU, ReLU
from lenet_cli.model.layers.activations import odd_slopes, polynomial
from lenet_cli.system.arrays import Array

Series: TypeAlias = tuple[float, ...]  # of a GELU; empty where there is none


def bind(resources: Resources, operands: Operands) -> Op:
    x, y, layer = flat(operands.x), flat(operands.y), operands.nodes[0].layer
    settings = layer.prefix, gelu_series(operands), resources.unit.lanes
    forward = [resources.by_image(activate, x, y, *settings)]
    if operands.dx is None:
        return Op(forward)
    return Op(
        forward,
        [resources.by_image(activate_backward, x, y, flat(operands.dy), flat(operands.dx), *settings)],
    )


def bind_add(resources: Resources, operands: Operands) -> Op:
    y, relu, lanes = flat(operands.y), operands.has(ReLU), resources.unit.lanes
    rows = operands.y.shape[2]
    lines = (flat(each).reshape(len(y) * rows, -1) for each in (*operands.inputs, operands.y))
    forward = [resources.by_part(add, rows, *lines, relu, lanes, grain=rows)]
    d_inputs = tuple(flat(each) for each in operands.d_inputs if each is not None)
    if not d_inputs:
        return Op(forward)
    return Op(forward, [resources.by_image(add_backward, y, flat(operands.dy), d_inputs, relu, lanes)])


def accumulating(resources: Resources, total: Array, addend: Array) -> Stage:
    return resources.by_image(add, flat(total), flat(addend), flat(total), False, resources.unit.lanes)


def rectifying_gradient(resources: Resources, y: Array, dy: Array) -> Stage:
    """Return the stage that carries `dy` back through a ReLU whose output is `y`, in place."""
    return resources.by_image(add_backward, flat(y), flat(dy), (flat(dy),), True, resources.unit.lanes)


def activate(piece: Piece, x: Floats, y: Floats, kind: str, series: Series, lanes: int) -> None:
    """Here and below, all arrays are (images, values)."""
    for image in range(piece.first, piece.last):
        for part in blocks(x.shape[1], 4 * lanes):  # several at once hide the latency of exp
            values = x[image, part].copy()
            if kind == "relu":
                y[image, part] = rectified(values, True)
            elif kind == "sigmoid":
                y[image, part] = sigmoid(values)
            elif kind == "tanh":
                y[image, part] = tanh(values)
            else:
                y[image, part] = gelu(values, series)


def activate_backward(
    piece: Piece, x: Floats, y: Floats, dy: Floats, dx: Floats, kind: str, series: Series, lanes: int
) -> None:
    for image in range(piece.first, piece.last):
        for part in blocks(x.shape[1], 4 * lanes):
            outputs, gradient = y[image, part], dy[image, part]
            if kind == "relu":
                dx[image, part] = behind_relu(gradient, outputs, True)
            elif kind == "sigmoid":
                dx[image, part] = gradient * outputs * (1 - outputs)
            elif kind == "tanh":
                dx[image, part] = gradient * (1 - outputs * outputs)
            else:
                dx[image, part] = behind_gelu(gradient, x[image, part].copy(), series)


def add(piece: Piece, x: Floats, shortcut: Floats, y: Floats, relu: bool, lanes: int) -> None:
    """Here the items may also be rows of images."""
    for item in range(piece.first, piece.last):
        for part in blocks(x.shape[1], lanes):
            y[item, part] = rectified(x[item, part] + shortcut[item, part], relu)


def add_backward(
    piece: Piece, y: Floats, dy: Floats, d_inputs: tuple[Floats, ...], relu: bool, lanes: int
) -> None:
    for image in range(piece.first, piece.last):
        for part in blocks(y.shape[1], lanes):
            gradient = behind_relu(dy[image, part], y[image, part], relu)
            for dx in d_inputs:
                dx[image, part] = gradient


def sigmoid(x: Tile) -> Tile:
    return logistic2(x * (-1 / LN2))


def tanh(x: Tile) -> Tile:
    return 2 * logistic2(x * (-2 / LN2)) - 1


def gelu_series(operands: Operands) -> Series:
    return next((node.layer.series for node in operands.nodes if isinstance(node.layer, GELU)), ())


def gelu(x: Tile, series: Series) -> Tile:
    return x * _gelu_gate(x, series) if series else x


def behind_gelu(dy: Tile, x: Tile, series: Series) -> Tile:
    if not series:
        return dy
    gate = _gelu_gate(x, series)
    return dy * (gate + x * (gate - gate * gate) * polynomial(odd_slopes(series), x * x))


def _gelu_gate(x: Tile, series: Series) -> Tile:
    return logistic2(x * polynomial(_for_base_two(series), x * x))


@functools.cache
def _for_base_two(series: Series) -> Series:
    return tuple(-each / LN2 for each in series)
