"""Running a network through the layers' plain code, for those who want every layer's output."""

import math
from collections.abc import Iterator

import numpy as np

from lenet_cli.model.layers.base import Backward, LayerContext
from lenet_cli.model.model import IMAGES, Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import Array, in_blocks

_BATCH_VALUES = 1 << 22


def outputs_of(weights: Weights, images: Array) -> dict[int, Array]:
    """By position, from (count, channels, height, width) bytes."""
    return {position: output for position, output, _ in passes(weights, images)}


def passes(weights: Weights, images: Array) -> Iterator[tuple[int, Array, Backward]]:
    """The input's and each node's position and output, with the way back through it."""
    outputs = {IMAGES: images.astype(np.float32) / 255}
    yield IMAGES, outputs[IMAGES], lambda _: ()
    for node in weights.model.nodes:
        parameters = [slot.view(weights.parameters) for slot in node.parameters]
        statistics = [slot.view(weights.statistics) for slot in node.statistics]
        x, *others = (outputs[source] for source in node.inputs)
        context = LayerContext(np, parameters, statistics, further_inputs=others)
        outputs[node.position], backward = node.layer.forward(x, context)
        yield node.position, outputs[node.position], backward


def in_batches(model: Model, images: Array) -> Iterator[Array]:
    """As many at a time as plain code can take in a few tens of megabytes."""
    kept = sum(math.prod(node.output_shape) for node in model.nodes)
    size = max(1, _BATCH_VALUES // (kept + max(node.layer.scratch(node.input_shape) for node in model.nodes)))
    return in_blocks(images, size * math.prod(images.shape[1:]))
