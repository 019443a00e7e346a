"""A network made quicker to run, for when it no longer learns."""

from dataclasses import replace

import numpy as np

from lenet_cli.model.layers import BatchNorm, Conv, Depthwise
from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.model import Node
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array


def folded(weights: Weights) -> Weights:
    """Without the batch norms that follow a convolution: their scale and shift go into its weights.

    The result is only for scoring. Its vectors keep their layout, and its nodes their positions.
    """
    model, parameters = weights.model, weights.parameters
    nodes: dict[int, Node] = {}
    stand_ins: dict[int, int] = {}  # by a batch norm's position, the convolution that now gives its output
    for node in model.nodes:
        source = nodes.get(node.inputs[0])
        is_convolution = source and isinstance(source.layer, Conv | Depthwise)
        is_only_reader = source and len(model.consumers(source.position)) == 1
        if source and is_convolution and is_only_reader and node.layer == BatchNorm():
            parameters = parameters.copy() if parameters is weights.parameters else parameters
            kernels, bias = (slot.view(parameters) for slot in source.parameters)
            gain, bias[:] = behind_batch_norm(weights, node, bias)
            kernels *= gain[:, None, None, None]
            stand_ins[node.position] = source.position
        else:
            nodes[node.position] = replace(node, inputs=tuple(stand_ins.get(at, at) for at in node.inputs))
    return replace(weights, model=replace(model, nodes=tuple(nodes.values())), parameters=parameters)


def behind_batch_norm(weights: Weights, node: Node, bias: Array) -> tuple[Array, Array]:
    """What the batch norm `node` multiplies each channel by, and what it makes of a bias before it."""
    scale, shift = (slot.view(weights.parameters) for slot in node.parameters)
    mean, variance = (slot.view(weights.statistics) for slot in node.statistics)
    gain = scale / np.sqrt(variance + EPSILON)
    return gain, (bias - mean) * gain + shift
