"""The weights that a run begins with: new ones, saved ones, or saved ones with a new class layer."""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import largest_batch
from lenet_cli.config.flags import Config
from lenet_cli.data.classes import has_classes_of, trained_classes
from lenet_cli.data.dataset import Data, describe
from lenet_cli.data.fitting import with_classes
from lenet_cli.data.loading import Loaded
from lenet_cli.data.sources import Sources
from lenet_cli.data.splits.holdout import Wishes
from lenet_cli.data.splits.past import Past
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers import Conv
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.metadata import MIN_CLASSES, ModelMetadata
from lenet_cli.model.model import Model, TooLarge
from lenet_cli.model.seen import Seen, among, union
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_MEASURED_VALUES = 1 << 22  # of the images that a first layer is measured on
_USUAL_KERNEL = 11  # the largest side that any input may get
_SMALL_MODELS = ("conv32x3same,relu,pool2,dense128,relu", "dense128,relu")


def first_weights(config: Config, sources: Sources, start: StartingPoint, loaded: Loaded) -> Weights:
    """With their record, and with the layers frozen that the options name."""
    data, trains = loaded.data, config.trains and not start.checkpoint
    network = start.network(data.shape)
    if network and start.adapts and not (config.trains or trained_classes(network)):
        raise LenetError(
            f"{flag('init_from')}: the network has no trained class layer, so it cannot answer yet; "
            "let it train on your images"
        )
    is_adapted = network and start.adapts and data.training and not has_classes_of(data.training, network)
    metadata = with_classes(loaded.metadata, data, None if is_adapted else network, sources, trains)
    if not network:
        weights = _new(config, metadata, data, loaded.pool)
    else:
        weights = _with_new_classes(network, config, metadata, data) if is_adapted else network
    if config.freezes and not network:
        raise LenetError(
            f"{flag('freeze')} would hold layers at their random start; name weights with {flag('init_from')}"
        )
    return replace(
        weights, model=weights.model.frozen_through(config.freeze), metadata=metadata, seen=loaded.seen
    )


def rewound(start: StartingPoint, past: Past, wishes: Wishes, config: Config) -> StartingPoint:
    """A cross-validated network has trained on all its images, but only its class layer has met them.

    So that some can be held out, that gives way to the first fold's; or to a new one, if that is too few.
    """
    network, (training, validation, test) = start.weights, past.at_hand
    wishes = wishes._replace(holds_out=wishes.holds_out and not test)
    needs_more = (
        (wishes.holds_out and wishes.may_cross)
        or wishes.validation
        or (wishes.needs_validation and not validation)
    )
    if not (
        network
        and (crossing := network.seen.crossing)
        and training
        and wishes.trains
        and (wishes.holds_out or needs_more)
    ):
        return start
    if not (past.has_trained_on(training).any() or past.may_have_trained_on(training)):
        return start
    parameters, trained, head = network.parameters.copy(), network.seen.trained, network.model.head
    if needs_more:
        log.info("The last layer has met these images, so it starts afresh")
        parameters[head] = _with_new_head(network.model, config)[head]
    else:
        log.info("The last layer has met these images, so it is the first fold's, whose images are held out")
        parameters[head] = crossing.first_head
    forgotten = crossing.prints if needs_more else crossing.prints[crossing.in_first_fold]
    held_out = forgotten[:0] if needs_more else union(forgotten)
    seen = Seen(trained[~among(trained, forgotten)], held_out, absent=network.seen.absent)
    return replace(start, weights=replace(network, parameters=parameters, seen=seen))


def _with_new_head(model: Model, config: Config) -> Array:
    """Parameters of which only the class layer's are set."""
    return initialise(replace(model, nodes=model.nodes[-1:]), config.init, config.random_seed).parameters


def _with_new_classes(network: Weights, config: Config, metadata: ModelMetadata, data: Data) -> Weights:
    model = build_model(network.model.layer_list, metadata, data)
    log.info(
        f"The classes differ from those of {config.init_from or 'the network'}, so its last layer "
        f"({model.nodes[-1].name}) is replaced by a new one with {model.classes:,} outputs"
    )
    parameters = _with_new_head(model, config)
    parameters[: model.head.start] = network.parameters[: model.head.start]
    return Weights(model, parameters, network.statistics, metadata)


def _new(config: Config, metadata: ModelMetadata, data: Data, pool: NDArray[np.intp]) -> Weights:
    model = build_model(config.model, metadata, data)
    largest_batch(Backend(), model)  # refuses a model that memory cannot hold
    for node in model.nodes:
        if isinstance(node.layer, Conv) and node.layer.size > max(
            _USUAL_KERNEL, 2 * max(node.input_shape[1:])
        ):
            raise LenetError(
                f"{node.name} ({node.layer}): most of its kernel would only ever meet the padding of a "
                f"{describe((1, *node.input_shape[1:]))} input; make it smaller"
            )
    sample = None
    if isinstance(model.layers[0], Measured):
        if not data.training:
            raise LenetError(
                f"{model.layers[0]} is measured on training images, and there are none; train, "
                f"or use {flag('pretrained', True)}"
            )
        places = pool if len(pool) else np.arange(len(data.training))
        count = min(len(places), max(1, _MEASURED_VALUES // data.training.images[0].size))
        sample = data.training.images[places[np.linspace(0, len(places) - 1, count).astype(int)]]
    return initialise(model, config.init, config.random_seed, sample)


def build_model(layer_list: str | None, metadata: ModelMetadata, data: Data) -> Model:
    largest = int(dataset.labels.max()) if (dataset := data.training or data.test) else 0
    classes = len(metadata.class_names) if metadata.class_names else max(MIN_CLASSES, largest + 1)
    try:
        return Model.build(layer_list or DEFAULT_MODEL, metadata.shape, classes)
    except LenetError as error:
        for smaller in () if isinstance(error, TooLarge) else _SMALL_MODELS:
            with suppress(LenetError):
                Model.build(smaller, metadata.shape, classes)
                error = LenetError(
                    f"{error}. For images of {describe(metadata.shape)}, {flag('model', smaller)} fits"
                )
                break
        raise error from None
