"""The weights that a run begins with: new ones, saved ones, or saved ones with a new class layer."""

import logging
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.context import largest_batch
from lenet_cli.datasets.classes import has_classes_of
from lenet_cli.datasets.dataset import Data, describe
from lenet_cli.datasets.fitting import record_for
from lenet_cli.datasets.sources import Sources
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.model import Model
from lenet_cli.model.record import MIN_CLASSES, Record
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.training.options import Options

log = logging.getLogger(__name__)

_MEASURED_VALUES = 1 << 22  # of the images that a first layer is measured on
_SMALL_MODELS = ("conv32x3same,relu,pool2,dense128,relu", "dense128,relu")


def first_weights(
    options: Options, sources: Sources, start: StartingPoint, data: Data, pool: NDArray[np.intp]
) -> Weights:
    """With their record, and with the layers frozen that the options name."""
    network, trains = start.network(data.shape), options.trains and not start.checkpoint
    if not network:
        weights = _new(options, record_for(data, None, sources, trains), data, pool)
    elif start.adapts and data.training and not has_classes_of(data.training, network):
        weights = _with_new_classes(network, options, record_for(data, None, sources, trains), data)
    else:
        weights = replace(network, record=record_for(data, network, sources, trains))
    if options.freeze not in (None, "none") and not network:
        raise LenetError("--freeze would hold layers at their random start; name weights with --init_from")
    record = replace(weights.record, mirrors=options.flip) if trains else weights.record
    return replace(weights, model=weights.model.frozen_through(options.freeze), record=record)


def _with_new_classes(network: Weights, options: Options, record: Record, data: Data) -> Weights:
    old = network.record
    record = replace(
        record, shape=old.shape, fit=old.fit or record.fit, pixel_max=record.pixel_max or old.pixel_max
    )
    model = build_model(network.model.layer_list, record, data)
    last = model.nodes[-1]
    log.info(
        f"The classes differ from those of {options.init_from or 'the network'}, "
        f"so its last layer ({last.name}, "
        f"{network.model.classes:,} outputs) is replaced by a new one with {model.classes:,}"
    )
    parameters = initialise(replace(model, nodes=(last,)), options.init, options.random_seed).parameters
    parameters[: last.parameters[0].start] = network.parameters[: last.parameters[0].start]
    return Weights(model, parameters, network.statistics, record)


def _new(options: Options, record: Record, data: Data, pool: NDArray[np.intp]) -> Weights:
    model = build_model(options.model, record, data)
    largest_batch(Backend(), model)  # refuses a model that memory cannot hold
    sample = None
    if isinstance(model.layers[0], Measured):
        if not data.training:
            raise LenetError(
                f"{model.layers[0]} is measured on training images, and there are none; train, "
                "or use --pretrained"
            )
        places = pool if len(pool) else np.arange(len(data.training))
        count = min(len(places), max(1, _MEASURED_VALUES // data.training.images[0].size))
        sample = data.training.images[places[np.linspace(0, len(places) - 1, count).astype(int)]]
    return replace(initialise(model, options.init, options.random_seed, sample), record=record)


def build_model(layer_list: str | None, record: Record, data: Data) -> Model:
    largest = int(dataset.labels.max()) if (dataset := data.training or data.test) else 0
    classes = len(record.class_names) if record.class_names else max(MIN_CLASSES, largest + 1)
    try:
        return Model.build(layer_list or DEFAULT_MODEL, record.shape, classes)
    except LenetError as error:
        for smaller in _SMALL_MODELS if "too large" not in str(error) else ():
            with suppress(LenetError):
                Model.build(smaller, record.shape, classes)
                error = LenetError(f"{error}. For images of {describe(record.shape)}, --model={smaller} fits")
                break
        raise error from None
