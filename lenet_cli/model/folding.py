"""Folding batch norms into the convolutions before them, which makes a trained network faster."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers import BatchNorm, Conv, Depthwise
from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.model import Node
from lenet_cli.model.weights import Weights


def fold_batch_norms(weights: Weights) -> Weights:
    """Return the network with each batch norm that follows a convolution folded into its weights.

    The result is only for scoring. Its vectors keep their layout, and its nodes their positions.
    """
    model, parameters = weights.model, weights.parameters
    nodes: dict[int, Node] = {}
    folded_into: dict[int, int] = {}  # by a batch norm's position, the convolution that now gives its output
    for node in model.nodes:
        source = nodes.get(node.inputs[0])
        is_convolution = source and isinstance(source.layer, Conv | Depthwise)
        is_only_reader = source and len(model.consumers(source.position)) == 1
        if source and is_convolution and is_only_reader and node.layer == BatchNorm():
            if parameters is weights.parameters:
                parameters = parameters.copy()
            kernels, bias = (slot.view(parameters) for slot in source.parameters)
            gain, bias[:] = behind_batch_norm(weights, node, bias)
            kernels *= gain[:, None, None, None]
            folded_into[node.position] = source.position
        else:
            inputs = tuple(folded_into.get(position, position) for position in node.inputs)
            nodes[node.position] = replace(node, inputs=inputs)
    return replace(weights, model=replace(model, nodes=tuple(nodes.values())), parameters=parameters)


def behind_batch_norm(
    weights: Weights, node: Node, bias: NDArray[np.floating]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the factor by which a batch norm multiplies each channel, and what it turns `bias` into."""
    scale, shift = (slot.view(weights.parameters) for slot in node.parameters)
    mean, variance = (slot.view(weights.statistics) for slot in node.statistics)
    gain = scale / np.sqrt(variance + EPSILON)
    return gain, (bias - mean) * gain + shift
