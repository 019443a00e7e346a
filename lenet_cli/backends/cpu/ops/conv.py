"""Convolution with bias, ReLU and 2x2 max-pooling fused: what its two algorithms share."""

from collections.abc import Callable

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.ops import conv_direct, winograd
from lenet_cli.backends.cpu.ops.conv_output import Output
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU
from lenet_cli.model.model import Node


def bind_winograd(resources: Resources, operands: Operands) -> Op:
    return _bind(winograd.bind, resources, operands)


def bind_direct(resources: Resources, operands: Operands) -> Op:
    return _bind(conv_direct.bind, resources, operands)


def winograd_pays(node: Node) -> bool:
    return isinstance(node.layer, Conv) and winograd.pays(node.layer, node.input_shape)


def _bind(
    algorithm: Callable[[Resources, Operands, Conv, Output], Op], resources: Resources, operands: Operands
) -> Op:
    layer, y = operands.nodes[0].layer, channels_last(operands.y)
    assert isinstance(layer, Conv)
    winners = (
        resources.zeros(y.shape, np.uint8) if operands.has(MaxPool) and operands.dy is not None else None
    )
    return algorithm(
        resources,
        operands,
        layer,
        Output(y, operands.parameters[1], operands.has(ReLU), operands.has(MaxPool), winners),
    )
