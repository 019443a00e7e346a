"""A trained network's class layer: making one for other classes, and solving for it in closed form."""

import logging
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.classes import match_names, trained_classes
from lenet_cli.data.names import listed
from lenet_cli.evaluation.scoring import Inputs
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights
from lenet_cli.transfer.features import FrozenLayers

log = logging.getLogger(__name__)

PENALTY = 0.5  # the L2 penalty, for each feature. It is a prior, so more images make it matter less.
VARIANCE_FLOOR = 0.01  # this share of the features' mean variance is added to each feature's variance
SCORE_SCALE = 10  # regression gives scores from about 0 to 1, and logits need a wider range
_BLOCK = 2048  # the number of images that are summed at a time


def with_new_class_layer(network: Weights, model: Model, metadata: ModelMetadata) -> Weights:
    """Return the network with the classes of `model`. A class that it knows keeps its row of weights.

    New rows are zero, since random ones would only add noise that a short run has to unlearn.
    """
    class_layer = model.nodes[-1]
    parameters = np.zeros(model.parameter_count, np.float32)
    parameters[: model.head.start] = network.parameters[: model.head.start]
    adapted = Weights(model, parameters, network.statistics, metadata)

    old_names = trained_classes(network)
    old_rows = list(old_names)
    matches = match_names(trained_classes(adapted), tuple(old_names.values()))
    for new_slot, old_slot in zip(class_layer.parameters, network.model.nodes[-1].parameters, strict=True):
        for row, match in matches.items():
            new_slot.view(parameters)[row] = old_slot.view(network.parameters)[old_rows[match]]
    if old_names:
        log.info(f"The classes differ from the network's, so its last layer ({class_layer.name}) is replaced")
    kept_rows = {old_rows[match] for match in matches.values()}
    forgotten = [name for row, name in old_names.items() if row not in kept_rows]
    if kept_rows and forgotten:
        log.warning(
            f"the data has no images of {listed(forgotten)}, so the new network will not know them; "
            f"to keep a class, add some of its images"
        )
    return adapted


def class_layer_inputs(weights: Weights) -> FrozenLayers:
    """Cut the network just before its class layer, so that the features are that layer's inputs."""
    model = weights.model.frozen_through("all")
    width = math.prod(model.nodes[-1].input_shape)
    frozen = FrozenLayers.of(replace(weights, model=model), width)
    assert frozen
    return frozen


def with_class_layer(weights: Weights, class_layer: NDArray[np.float32]) -> Weights:
    """Return a copy of the weights with these parameters in the class layer."""
    parameters = weights.parameters.copy()
    parameters[weights.model.head] = class_layer
    return replace(weights, parameters=parameters)


def solve_class_layer(
    features: Inputs, labels: NDArray[np.int32], indices: NDArray[np.intp], classes: int, *, balanced: bool
) -> NDArray[np.float32]:
    """Return a class layer's weights and then its bias, fitted to the images at `indices`.

    This is ridge regression from the standardised features to the one-hot labels.
    """
    features = features.reshape(len(features), -1)
    count = len(indices)
    width = features.shape[1]
    class_sizes = np.bincount(labels[indices], minlength=classes)
    class_weights = np.ones(classes)
    if balanced:
        class_weights = count / np.count_nonzero(class_sizes) / np.maximum(class_sizes, 1)

    # Sum the products of the features. A rough mean is subtracted first, since a large mean costs precision.
    origin = features[indices[:_BLOCK]].mean(axis=0, dtype=np.float64)
    gram = np.zeros((width, width))
    class_sums = np.zeros((classes, width))
    for block in np.array_split(indices, math.ceil(count / _BLOCK)):
        roots = np.sqrt(class_weights[labels[block], None])
        rows = (features[block] - origin) * roots
        gram += rows.T @ rows
        np.add.at(class_sums, labels[block], rows * roots)

    # Centre the sums on the exact mean, add the penalty, and solve the normal equations.
    mean = class_sums.sum(axis=0) / count
    priors = class_sizes * class_weights / count
    gram -= count * np.outer(mean, mean)
    class_sums -= count * np.outer(priors, mean)
    variances = gram.diagonal() / count
    gram += np.diag(PENALTY * width * (variances + VARIANCE_FLOOR * variances.mean() + 1e-12))
    weights = np.linalg.solve(gram, class_sums.T).T
    bias = priors - weights @ (origin + mean)
    return SCORE_SCALE * np.concatenate([weights.ravel(), bias]).astype(np.float32)
