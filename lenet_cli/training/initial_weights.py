"""The weights that a run begins with: new ones, saved ones, or saved ones with a new class layer."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import largest_batch
from lenet_cli.config.flags import Config
from lenet_cli.data.classes import has_classes_of
from lenet_cli.data.dataset import Data, Dataset, describe_shape
from lenet_cli.data.network_classes import with_classes
from lenet_cli.data.order import evenly_spaced
from lenet_cli.data.sources import Sources
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.metadata import MIN_CLASSES, ModelMetadata
from lenet_cli.model.model import Model, TooLarge
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.transfer.class_layer import with_new_class_layer

_MEASURED_VALUES = 1 << 22  # the most pixel values that a first layer such as `normalise` is measured on
_USUAL_KERNEL = 11  # a kernel up to this size is allowed, however small its input is
_SMALL_MODELS = ("conv32x3same,relu,pool2,dense128,relu", "dense128,relu")


def initial_weights(
    config: Config,
    start: StartingPoint,
    data: Data,
    train_indices: NDArray[np.intp],
    metadata: ModelMetadata,
    sources: Sources,
) -> Weights:
    """Return the run's first weights, with their class names and with `config.freeze` applied."""
    network = start.network(data.shape)
    trains = len(train_indices) > 0 and not start.checkpoint
    if not network:
        if config.freezes:
            raise LenetError(
                f"{flag('freeze')} would hold layers at their random start; "
                f"name weights with {flag('init_from')}"
            )
        metadata = with_classes(metadata, data, None, sources, trains)
        model = _new_model(config.model or DEFAULT_MODEL, metadata, data)
        sample = _sample_to_measure(model, data.training, train_indices)
        weights = initialise(model, config.init, config.random_seed, sample)
    elif start.adapts and data.training and trains and not has_classes_of(data.training, network):
        metadata = with_classes(metadata, data, None, sources, trains)
        model = build_model(network.model.layer_list, metadata, data)
        weights = with_new_class_layer(network, model, metadata)
    else:
        metadata = with_classes(metadata, data, network, sources, trains)
        weights = network
    if trains:
        # Training makes what is known of the network untrue. `Plan.with_manifest` adds the new manifest.

        weights = weights.after_unknown_changes()
    return replace(weights, model=weights.model.frozen_through(config.freeze), metadata=metadata)


def build_model(layer_list: str, metadata: ModelMetadata, data: Data) -> Model:
    """Build the model for the data's size and classes. A refusal names a smaller model that would fit."""
    dataset = data.training or data.test
    largest_label = int(dataset.labels.max()) if dataset else 0
    classes = len(metadata.class_names) if metadata.class_names else max(MIN_CLASSES, largest_label + 1)
    try:
        return Model.build(layer_list, metadata.shape, classes)
    except TooLarge:
        raise
    except LenetError as error:
        raise LenetError(f"{error}{_smaller_model_advice(metadata.shape, classes)}") from None


def _smaller_model_advice(shape: Shape, classes: int) -> str:
    """Return a sentence that names a model which fits these images, or nothing if none does."""
    for smaller in _SMALL_MODELS:
        with suppress(LenetError):
            Model.build(smaller, shape, classes)
            return f". For images of {describe_shape(shape)}, {flag('model', smaller)} fits"
    return ""


def _new_model(layer_list: str, metadata: ModelMetadata, data: Data) -> Model:
    """Build a new model. Refuse one that is too large for memory, or whose kernels are too large."""
    model = build_model(layer_list, metadata, data)
    largest_batch(Backend(), model)  # refuses a model that memory cannot hold
    for node in model.nodes:
        largest_kernel = max(_USUAL_KERNEL, 2 * max(node.input_shape[1:]))
        if isinstance(node.layer, Conv) and node.layer.size > largest_kernel:
            raise LenetError(
                f"{node.name} ({node.layer}): most of its kernel would only ever meet the padding of a "
                f"{describe_shape((1, *node.input_shape[1:]))} input; make it smaller"
            )
    return model


def _sample_to_measure(
    model: Model, training: Dataset | None, train_indices: NDArray[np.intp]
) -> NDArray[np.uint8] | None:
    """Return the images that a first layer such as `normalise` is measured on, if the model has one."""
    if not (training and isinstance(model.layers[0], Measured)):
        return None
    indices = train_indices if len(train_indices) else np.arange(len(training))
    count = max(1, _MEASURED_VALUES // training.images[0].size)
    return np.asarray(training.images[evenly_spaced(indices, count)])
