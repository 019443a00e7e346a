"""Convolutions whose patches do not overlap, such as 1x1: one matrix product, with a row for each place."""

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.compiler.language import Floats
from lenet_cli.backends.cpu.ops.activations import gelu_series
from lenet_cli.backends.cpu.ops.layout import copying
from lenet_cli.backends.cpu.ops.resources import Resources, by_place
from lenet_cli.backends.cpu.ops.rows import Finish, carrying_back, multiplying_rows
from lenet_cli.backends.cpu.runtime.stage import Role, Stage
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, ReLU
from lenet_cli.model.model import Node
from lenet_cli.system.arrays import Array

NARROWEST = 8  # of the product's sides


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
    finish = Finish(y, bias, operands.has(ReLU), gelu_series(operands), scale[0] if scale else None, shortcut)
    if dy is not None and (finish.gelu or scale or shortcut is not None):
        finish = finish._replace(kept=resources.zeros(y.shape))
    forward += multiplying_rows(resources, x, weights.T, finish)
    if dy is None:
        return Op(forward)

    d_kernels, *d_vectors = operands.gradients
    backward, d_sums = carrying_back(
        resources, x, finish, dy, d_shortcut, (d_kernels.reshape(weights.shape), *d_vectors)
    )
    if operands.dx is not None:
        dx, scattering = _as_rows(resources, operands.dx, size, False)
        backward += multiplying_rows(resources, d_sums, weights, Finish(dx)) + scattering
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
