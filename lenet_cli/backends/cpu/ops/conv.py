"""Convolution with bias, ReLU and 2x2 max-pooling fused: the choice between its two algorithms."""

import numpy as np

from lenet_cli.backends.buffers import Site
from lenet_cli.backends.cpu.ops import conv_direct, winograd
from lenet_cli.backends.cpu.ops.conv_output import Output
from lenet_cli.backends.cpu.ops.resources import Resources, channels_last
from lenet_cli.backends.matching import Op
from lenet_cli.model.layers import Conv, MaxPool, ReLU


def bind(resources: Resources, site: Site) -> Op:
    layer, y = site.nodes[0].layer, channels_last(site.y)
    assert isinstance(layer, Conv)
    winners = resources.zeros(y.shape, np.uint8) if site.has(MaxPool) and site.dy is not None else None
    algorithm = winograd.bind if winograd.pays(layer, site.nodes[0].input_shape) else conv_direct.bind
    return algorithm(
        resources,
        site,
        layer.padding,
        Output(y, site.parameters[1], site.has(ReLU), site.has(MaxPool), winners),
    )
