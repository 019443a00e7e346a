"""A run that can start: its options, data, length and first weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Recipe
from lenet_cli.datasets.dataset import Dataset, describe
from lenet_cli.datasets.loading import Loaded
from lenet_cli.datasets.pixels import require_room
from lenet_cli.datasets.samples import Layout
from lenet_cli.datasets.sources import Sources, pinned
from lenet_cli.datasets.splits import Wishes
from lenet_cli.model.edits import Edits, views
from lenet_cli.model.loss import Loss
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.tensor_files import fingerprint
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.features import Features
from lenet_cli.training.options import DATA_FLAGS, INT32, READING, RECIPE, REMEMBERED, SOURCES, Options
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.ridge import MOST_FEATURES, ridge_head
from lenet_cli.training.sampling import Sampler


@dataclass(frozen=True, eq=False)
class Plan:
    options: Options  # with the seed chosen
    start: StartingPoint
    layout: Layout
    weights: Weights
    training: Dataset | None
    validation: Dataset | None
    test: Dataset | None
    sampler: Sampler | None  # None if there are no steps
    iterations: int
    validation_places: NDArray[np.intp]  # among the training images
    folds: Array  # of each training image, if they are to be cross-validated
    features: Features | None  # to compute beforehand

    @property
    def first_step(self) -> int:
        return self.start.checkpoint.step if self.start.checkpoint else 0

    def recipe(self, global_batch: int) -> Recipe:
        o = self.options
        rule = o.optimizer, o.momentum, o.nesterov, o.beta1, o.beta2
        optimizer = Optimizer(*rule, o.weight_decay, o.bias_lr_mult, o.clip_norm, o.ema, o.decay_all)
        edits = Edits(o.flip, o.shift, o.cutout, o.jitter)
        return Recipe(global_batch, Loss(o.loss, o.label_smoothing), optimizer, o.augment, edits)

    def inputs(self, images: Array, backend: Backend, ranks: Ranks) -> Array:
        """Of the model that the steps run."""
        return self.features.compute(backend, images, ranks) if self.features else images

    def for_scoring(
        self, weights: Weights, images: Array, backend: Backend, ranks: Ranks, inputs: Array = None
    ) -> tuple[Weights, Array]:
        """A network and the images as it takes them. Their `inputs` do, but for averaging views."""
        if not self.features or views(weights.record):
            return weights, images
        inputs = self.inputs(images, backend, ranks) if inputs is None else inputs
        return replace(weights, model=self.features.rest), inputs

    def solved_head(self, inputs: Array, pool: Array) -> Array:
        assert self.training
        return ridge_head(
            inputs, self.training.labels, pool, self.weights.model.classes, self.options.balance
        )

    @cached_property
    def pool(self) -> Array:
        """The places of the training images that it learns from."""
        return np.delete(np.arange(len(self.training or ())), self.validation_places)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(self.training.images, self.training.labels) if self.training else ""

    @cached_property
    def stored_options(self) -> dict[str, Any]:
        kept = {name: getattr(self.options, name) for name in (*RECIPE, *REMEMBERED)}
        kept |= vars(pinned(sources_of(self.options))) | {"model": self.weights.model.layer_list}
        if self.training and not self.layout.training:  # the data came as arrays
            kept |= dict.fromkeys(SOURCES)
        return {name: value for name, value in kept.items() if value or name not in READING}


def sources_of(options: Options) -> Sources:
    return Sources(**{name: getattr(options, name) for name in DATA_FLAGS})


def wishes_of(options: Options, holds_out: bool) -> Wishes:
    chooses = options.keep_best or bool(options.patience)
    may_cross = (
        options.trains
        and options.freeze == "all"
        and not (options.changes_images or chooses or options.validation)
    )
    return Wishes(options.trains, holds_out, options.validation, chooses, may_cross)


def make_plan(options: Options, start: StartingPoint, loaded: Loaded, weights: Weights) -> Plan:
    data, pool, sampler, iterations, features = loaded.data, loaded.pool, None, 0, None
    if options.trains:
        assert data.training
        for name in ("shift", "cutout"):
            if (pixels := getattr(options, name)) >= (side := min(data.shape[1:])):
                raise LenetError(
                    f"{flag(name)}: {pixels} pixels is too much for images of {describe(data.shape)}; "
                    f"give less than {side}"
                )
        if options.ridge:
            options = replace(options, batch_size=min(options.batch_size, len(pool)))
        sampler = Sampler(pool, data.training.labels, options)
        iterations = 0 if options.ridge else options.iterations
        if options.epochs is not None and not options.ridge:
            if options.epochs * sampler.steps_per_epoch > INT32:
                raise LenetError(
                    f"{flag('epochs')}: {options.epochs:g} is more than {INT32:,} steps; give fewer"
                )
            iterations = max(1, round(options.epochs * sampler.steps_per_epoch))
        repeats = loaded.folds is not None or iterations * options.batch_size >= len(data.training)
        features = _features(options, weights, repeats)
        if not (features or isinstance(data.training.images, np.ndarray)):
            require_room(data.training.source, len(data.training), data.shape)
    unused = np.delete(np.arange(len(data.training or ())), pool) if options.trains else pool
    return Plan(
        options, start, loaded.layout, weights, *data, sampler, iterations, unused, loaded.folds, features
    )


def _features(options: Options, weights: Weights, repeats: bool) -> Features | None:
    """They pay if the frozen layers would meet an image again, and they take no more bytes than it does."""
    model = weights.model
    if not options.ridge:
        most = math.prod(model.input_shape) // 4
        return Features.of(weights, most) if options.has_fixed_features and repeats else None
    if (width := math.prod(model.nodes[-1].input_shape)) > MOST_FEATURES:
        raise LenetError(
            f"{flag('ridge', True)} takes at most {MOST_FEATURES:,} features, "
            f"and the last layer has {width:,}; give {flag('ridge', False)}"
        )
    return Features.of(weights, width)
