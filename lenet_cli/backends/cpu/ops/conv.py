"""Convolution with bias, ReLU and 2x2 max-pooling fused: the choice between its two algorithms."""

import numpy as np

from lenet_cli.backends.buffers import Operands
from lenet_cli.backends.cpu.ops import conv_direct, winograd
from lenet_cli.backends.cpu.ops.conv_output import Output
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU


def bind(resources: Resources, operands: Operands) -> Op:
    layer, y = operands.nodes[0].layer, channels_last(operands.y)
    assert isinstance(layer, Conv)
    winners = (
        resources.zeros(y.shape, np.uint8) if operands.has(MaxPool) and operands.dy is not None else None
    )
    algorithm = winograd.bind if winograd.pays(layer, operands.nodes[0].input_shape) else conv_direct.bind
    return algorithm(
        resources,
        operands,
        layer.padding,
        Output(y, operands.parameters[1], operands.has(ReLU), operands.has(MaxPool), winners),
    )
