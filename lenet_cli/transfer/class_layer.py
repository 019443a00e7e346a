"""Giving a trained network a class layer for other classes."""

import logging

import numpy as np

from lenet_cli.data.classes import match_names, trained_classes
from lenet_cli.model.metadata import ModelMetadata
from lenet_cli.model.model import Model
from lenet_cli.model.weights import Weights

log = logging.getLogger(__name__)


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
        log.info(
            f"The classes differ from the network's, so its last layer ({class_layer.name}) is replaced; "
            f"{len(matches):,} of the classes keep their weights"
        )
    return adapted
