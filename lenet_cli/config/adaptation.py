"""Adapting to the training images the settings that the user has left to a preset."""

import logging
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lenet_cli.config.flags import Settings, asks_to_train
from lenet_cli.config.model_fitting import fitted_model
from lenet_cli.config.presets import preset_of
from lenet_cli.data.classes import shares_classes
from lenet_cli.data.dataset import Dataset, describe_shape
from lenet_cli.data.loading import LoadedData
from lenet_cli.data.mirroring import may_mirror
from lenet_cli.data.order import is_sorted
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

MAX_RIDGE_FEATURES = 4096  # ridge regression solves a square system of equations with this many rows


class _Change(NamedTuple):
    """A new value for a setting, with the remark that tells the user of it."""

    name: str
    value: Any
    remark: str | None = None


def adapt_to_data(
    settings: Settings, flags: Settings, start: StartingPoint, loaded: LoadedData
) -> dict[str, Any]:
    """Return the settings that the data calls for, and say why. Those that `flags` give are left alone."""
    changes = [*_for_the_image_size(settings, start, loaded)]
    training = loaded.data.training
    if training and asks_to_train(settings):
        changes += _for_the_images(settings, flags, training)
        if settings["ridge"] and start.weights:
            changes += _for_ridge(start.weights, training)
    changes = [change for change in changes if change.name not in flags]
    for change in changes:
        if change.remark:
            log.info("%s", change.remark)
    return {change.name: change.value for change in changes}


def _for_the_image_size(settings: Settings, start: StartingPoint, loaded: LoadedData) -> Iterator[_Change]:
    """Fit a new model to the images' size, and scale down the preset's shift and cutout with it."""
    shape = loaded.metadata.shape
    if start.is_new:
        layer_list = settings["model"] or DEFAULT_MODEL
        fitted = fitted_model(layer_list, shape)
        if fitted != layer_list:
            yield _Change(
                "model", fitted, f"For images of {describe_shape(shape)}, the model becomes {fitted}"
            )
    side = min(shape[1:])
    preset_side = int(preset_of(settings).get("image_size", 0))
    for name in ("shift", "cutout"):
        if settings[name] and side < preset_side:
            yield _Change(name, math.ceil(settings[name] * side / preset_side))


def _for_the_images(settings: Settings, flags: Settings, training: Dataset) -> Iterator[_Change]:
    """Shuffle images that are sorted by class, and do not mirror those whose class it might change."""
    if not settings["shuffle"] and is_sorted(training.labels):
        yield _Change("shuffle", True, "The training images are sorted by class, so they are shuffled")
    preset_mirrors = settings["flip"] and "flip" not in flags  # the user's own choice needs no test
    if preset_mirrors and not may_mirror(training.images, training.labels):
        remark = f"A mirror might change an image's class, so none is mirrored without {flag('flip', True)}"
        yield _Change("flip", False, remark)


def _for_ridge(network: Weights, training: Dataset) -> Iterator[_Change]:
    """Turn to gradient descent where ridge regression is too large, or would forget earlier images."""
    manifest = network.manifest
    known_to_layer = network.out_of_fold.fingerprints if network.out_of_fold else manifest.trained
    has_all_images = (
        manifest.is_complete and isin_sorted(known_to_layer, np.sort(training.fingerprints)).all()
    )
    if math.prod(network.model.nodes[-1].input_shape) > MAX_RIDGE_FEATURES:
        yield _Change("ridge", False, "The last layer is too wide for ridge regression, so it takes steps")
    elif shares_classes(training, network) and not has_all_images:
        remark = (
            f"The last layer knows other images, so it takes steps; {flag('ridge', True)} would forget them"
        )
        yield _Change("ridge", False, remark)
