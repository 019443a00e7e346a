"""Letting a frozen batch norm learn without changing what the network computes.

A frozen batch norm uses the statistics of the images that it first trained on. Once it learns, it uses those
of the new images. Unless its scale and bias make up for that, later layers get inputs that they never met.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.folding import behind_batch_norm
from lenet_cli.model.forward import in_batches, outputs_of
from lenet_cli.model.layers import BatchNorm
from lenet_cli.model.layers.batchnorm import EPSILON
from lenet_cli.model.model import Model, Node
from lenet_cli.model.weights import Weights

# The limits on the images that the statistics are measured on, and on the work that this takes.
_FEWEST_IMAGES, _MOST_IMAGES = 32, 256
_MOST_FLOPS = 2e11


def unfrozen_batch_norms(model: Model, frozen_before: str | None) -> list[Node]:
    """List the batch norms that learn in `model`, and did not when it was frozen through that layer."""
    pairs = zip(model.nodes, model.frozen_through(frozen_before).nodes, strict=True)
    return [node for node, before in pairs if node.layer == BatchNorm() and before.frozen and not node.frozen]


def images_to_measure(model: Model) -> int:
    """Return the number of images to measure the statistics on. A slow model gets fewer."""
    return int(np.clip(_MOST_FLOPS / model.flops, _FEWEST_IMAGES, _MOST_IMAGES))


def with_statistics_of(images: NDArray[np.uint8], weights: Weights, batch_norms: list[Node]) -> Weights:
    """Give batch norms the statistics of these images, and the scales and biases that keep their outputs."""
    changed = replace(weights, parameters=weights.parameters.copy(), statistics=weights.statistics.copy())
    measured = _input_statistics(images, weights, batch_norms)
    for node, (mean, variance) in zip(batch_norms, measured, strict=True):
        gain, output_at_mean = behind_batch_norm(weights, node, mean)
        scale, bias = (slot.view(changed.parameters) for slot in node.parameters)
        running_mean, running_variance = (slot.view(changed.statistics) for slot in node.statistics)
        scale[:] = gain * np.sqrt(variance + EPSILON)
        bias[:] = output_at_mean
        running_mean[:] = mean
        running_variance[:] = variance
    return changed


def _input_statistics(
    images: NDArray[np.uint8], weights: Weights, nodes: list[Node]
) -> list[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """Return the mean and the variance of each channel that each node takes, when the network scores."""
    moments = [np.zeros((2, node.input_shape[0])) for node in nodes]  # the means of x and of its square
    for batch in in_batches(weights.model, images):
        outputs = outputs_of(weights, batch)
        for node, total in zip(nodes, moments, strict=True):
            x = outputs[node.inputs[0]].astype(np.float64)
            total += len(batch) / len(images) * np.mean([x, x**2], axis=(1, 3, 4))
    return [(mean, np.maximum(mean_square - mean**2, 0)) for mean, mean_square in moments]
