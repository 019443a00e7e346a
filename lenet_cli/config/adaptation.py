"""Fitting to the data what the user has left to the defaults or to a preset."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lenet_cli.config.flags import Config, with_preset
from lenet_cli.config.presets import PRESETS
from lenet_cli.data.classes import has_classes_of
from lenet_cli.data.dataset import Dataset, describe
from lenet_cli.data.loading import Loaded
from lenet_cli.data.order import is_sorted, of_each_class
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.model.layers import Conv, Layer, MaxPool
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.model import Model
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

# A preset's values for these may not hold.
ADAPTED = "iterations", "epochs", "batch_size", "model", "flip", "ridge", "shift", "cutout"
_LARGEST_MAP = 16 * 16  # that the dense layers take
_SAMPLE_VALUES = 1 << 22
_LOPSIDED = 0.15  # digits give 0.6 or more, and CIFAR-10 about 0


def adapted(config: Config, given: Mapping[str, Any], loaded: Loaded, start: StartingPoint) -> Config:
    training, images = loaded.data.training, len(loaded.pool)
    if start.is_new and training and "model" not in given:
        config = replace(config, model=fitted_model(config.model, training.shape))
    if not (training and images):
        return config
    if config.ridge:
        forgets = (loaded.seen.absent or not loaded.seen.complete) and "ridge" not in given
        if not (forgets and start.weights and has_classes_of(training, start.weights)):
            return config
        log.info(
            f"The last layer knows other images, so it takes steps; {flag('ridge', True)} would forget them"
        )
        config = replace(config, ridge=False)
    side, usual = min(training.shape[1:]), int(PRESETS.get(config.preset or "", {}).get("image_size", 0))
    for name in ("shift", "cutout"):  # a preset's pixels are for its own size
        if name not in given and side < usual:
            pixels: Any = {name: math.ceil(getattr(config, name) * side / usual)}
            config = replace(config, **pixels)
    if "batch_size" not in given and images < config.batch_size:
        log.info(f"There are only {images:,} training images, so each batch takes them all")
        config = replace(config, batch_size=images)
    is_short = (config.epochs or 0) * (images // config.batch_size) < config.iterations
    if is_short and "iterations" in with_preset(given):  # a preset with both lengths takes the longer
        config = replace(config, epochs=None)
    if not (config.shuffle or config.balance or "shuffle" in given) and is_sorted(training.labels):
        log.info("The training images are sorted by class, so they are shuffled")
        config = replace(config, shuffle=True)
    if (
        config.flip
        and "flip" not in given
        and (loaded.metadata.preparation == "strokes" or _has_sides(training))
    ):
        log.info(
            f"The classes look like writing or signs, so they are not mirrored without {flag('flip', True)}"
        )
        config = replace(config, flip=False)
    return config


def fitted_model(layer_list: str | None, shape: Shape) -> str | None:
    """With padding and fewer pools for small images, or wider pools for large ones."""
    layers = parse_layers(layer_list or DEFAULT_MODEL)
    for variant in _variants(layers):
        with suppress(LenetError):
            model = Model.build(text := ",".join(map(str, variant)), shape, 2)
            last = next(node for node in model.nodes if node.output_shape[1:] == (1, 1))
            if last.input_shape[1] * last.input_shape[2] > _LARGEST_MAP:
                continue
            if variant == layers:
                break
            log.info(f"For images of {describe(shape)}, the model becomes {text}")
            return text
    return layer_list


def _variants(layers: tuple[Layer, ...]) -> Iterator[tuple[Layer, ...]]:
    padded = tuple(
        replace(each, size=each.size | 1, same=True) if type(each) is Conv else each for each in layers
    )
    pools = [place for place, each in enumerate(layers) if isinstance(each, MaxPool)]
    for base in (layers, padded):
        yield (wider := base)
        for place in pools * 2:
            (pool,) = parse_layers(f"pool{2 * wider[place].size}")  # type: ignore[attr-defined]
            yield (wider := (*wider[:place], pool, *wider[place + 1 :]))
    for first in reversed(range(len(pools))):
        yield tuple(each for place, each in enumerate(padded) if place not in pools[first:])


def _has_sides(training: Dataset) -> bool:
    """Whether much of what tells the classes' mean images apart changes in a mirror.

    Each square is the product of two halves of the sample, in which chance cancels.
    """
    places = of_each_class(training.labels, max(200, _SAMPLE_VALUES // training.images[0].size))
    labels, means = training.labels[places], []
    for own in (places[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)[:100]):
        means.append([training.images[half].mean(axis=(0, 1)) for half in (own[::2], own[1::2])])
    if len(means) < 2:
        return False
    apart = np.array(means) - np.mean(means, axis=0)
    lopsided, whole = ((each[:, 0] * each[:, 1]).sum() for each in ((apart - apart[..., ::-1]) / 2, apart))
    return bool(lopsided > _LOPSIDED * whole)
