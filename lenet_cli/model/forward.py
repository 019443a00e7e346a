"""Running a network through the layers' plain NumPy code, which gives every layer's output."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.layers.base import Backward, LayerContext
from lenet_cli.model.model import IMAGES, Model
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import in_blocks

_BATCH_VALUES = 1 << 22


def outputs_of(weights: Weights, images: NDArray[np.uint8]) -> dict[int, NDArray[np.float32]]:
    """Return every node's output by its position, for (count, channels, height, width) bytes."""
    return {position: output for position, output, _ in passes(weights, images)}


def passes(
    weights: Weights, images: NDArray[np.uint8]
) -> Iterator[tuple[int, NDArray[np.float32], Backward]]:
    """Yield the position, the output and the backward pass of the input, and then of each node."""
    outputs: dict[int, NDArray[np.float32]] = {IMAGES: images.astype(np.float32) / np.float32(255)}
    yield IMAGES, outputs[IMAGES], lambda _: ()
    for node in weights.model.nodes:
        parameters = [slot.view(weights.parameters) for slot in node.parameters]
        statistics = [slot.view(weights.statistics) for slot in node.statistics]
        x, *others = (outputs[source] for source in node.inputs)
        context = LayerContext(np, parameters, statistics, further_inputs=others)
        outputs[node.position], backward = node.layer.forward(x, context)
        yield node.position, outputs[node.position], backward


def in_batches(model: Model, images: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
    """Split images into batches that the plain code can run in a few tens of megabytes."""
    kept = sum(math.prod(node.output_shape) for node in model.nodes)
    scratch = max(node.layer.scratch(node.input_shape) for node in model.nodes)
    size = max(1, _BATCH_VALUES // (kept + scratch))
    return in_blocks(images, size * math.prod(images.shape[1:]))
