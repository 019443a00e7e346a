"""The activations that no other op has fused, and the sum that ends a residual block."""

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats, Piece, Tile, blocks
from lenet_cli.backends.cpu.ops.elementary import LN2, logistic2
from lenet_cli.backends.cpu.ops.elementwise import behind_relu, flat, rectified
from lenet_cli.backends.cpu.ops.resources import Resources
from lenet_cli.backends.cpu.runtime.stage import Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import ReLU
from lenet_cli.model.layers.activations import GELU_CUBIC, GELU_SCALE
from lenet_cli.system.arrays import Array


def bind(resources: Resources, operands: Operands) -> Op:
    x, y, settings = (
        flat(operands.x),
        flat(operands.y),
        (operands.nodes[0].layer.prefix, resources.unit.lanes),
    )
    forward = [resources.by_image(activate, x, y, *settings)]
    if operands.dx is None:
        return Op(forward)
    return Op(
        forward,
        [resources.by_image(activate_backward, x, y, flat(operands.dy), flat(operands.dx), *settings)],
    )


def bind_add(resources: Resources, operands: Operands) -> Op:
    y, relu, lanes = flat(operands.y), operands.has(ReLU), resources.unit.lanes
    forward = [resources.by_image(add, flat(operands.x), flat(operands.shortcut), y, relu, lanes)]
    d_inputs = tuple(flat(each) for each in (operands.dx, operands.d_shortcut) if each is not None)
    if not d_inputs:
        return Op(forward)
    return Op(forward, [resources.by_image(add_backward, y, flat(operands.dy), d_inputs, relu, lanes)])


def accumulating(resources: Resources, total: Array, addend: Array) -> Stage:
    return resources.by_image(add, flat(total), flat(addend), flat(total), False, resources.unit.lanes)


def activate(piece: Piece, x: Floats, y: Floats, kind: str, lanes: int) -> None:
    """Here and below, all arrays are (images, values)."""
    for image in range(piece.first, piece.last):
        for part in blocks(x.shape[1], 4 * lanes):  # several at once hide the latency of exp
            values = x[image, part].copy()
            if kind == "relu":
                y[image, part] = rectified(values, True)
            elif kind == "sigmoid":
                y[image, part] = logistic2(values * (-1 / LN2))
            elif kind == "tanh":
                y[image, part] = 2 * logistic2(values * (-2 / LN2)) - 1
            else:
                y[image, part] = gelu(values)


def activate_backward(
    piece: Piece, x: Floats, y: Floats, dy: Floats, dx: Floats, kind: str, lanes: int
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
                dx[image, part] = behind_gelu(gradient, x[image, part].copy())


def add(piece: Piece, x: Floats, shortcut: Floats, y: Floats, relu: bool, lanes: int) -> None:
    for image in range(piece.first, piece.last):
        for part in blocks(x.shape[1], lanes):
            y[image, part] = rectified(x[image, part] + shortcut[image, part], relu)


def add_backward(
    piece: Piece, y: Floats, dy: Floats, d_inputs: tuple[Floats, ...], relu: bool, lanes: int
) -> None:
    for image in range(piece.first, piece.last):
        for part in blocks(y.shape[1], lanes):
            gradient = behind_relu(dy[image, part], y[image, part], relu)
            for dx in d_inputs:
                dx[image, part] = gradient


def gelu(x: Tile) -> Tile:
    return x * _gelu_gate(x)


def behind_gelu(dy: Floats, x: Tile) -> Tile:
    gate = _gelu_gate(x)
    return dy * (gate + x * (gate - gate * gate) * (GELU_SCALE + 3 * GELU_SCALE * GELU_CUBIC * (x * x)))


def _gelu_gate(x: Tile) -> Tile:
    return logistic2(x * (-GELU_SCALE / LN2 - GELU_SCALE * GELU_CUBIC / LN2 * (x * x)))
