"""A run that can start: its options, data, length and first weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import StepConfig
from lenet_cli.config.flags import DATA_FLAGS, INT32, READING, RECIPE, REMEMBERED, SOURCES, Config
from lenet_cli.data.dataset import Dataset, describe
from lenet_cli.data.loading import Loaded
from lenet_cli.data.pixels import require_room
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Sources, pinned
from lenet_cli.data.splits.holdout import Wishes
from lenet_cli.distributed.ranks import Ranks
from lenet_cli.model.edits import Edits, views
from lenet_cli.model.loss import Loss
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.tensor_files import fingerprint
from lenet_cli.system.arrays import Array
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.ridge import MOST_FEATURES, ridge_head
from lenet_cli.training.sampling import Sampler
from lenet_cli.transfer.features import Features


@dataclass(frozen=True, eq=False)
class Plan:
    config: Config  # with the seed chosen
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

    def step_config(self, global_batch: int) -> StepConfig:
        o = self.config
        rule = o.optimizer, o.momentum, o.nesterov, o.beta1, o.beta2
        optimizer = Optimizer(*rule, o.weight_decay, o.bias_lr_mult, o.clip_norm, o.ema, o.decay_all)
        edits = Edits(o.flip, o.shift, o.cutout, o.jitter)
        return StepConfig(global_batch, Loss(o.loss, o.label_smoothing), optimizer, o.augment, edits)

    def inputs(self, images: Array, backend: Backend, ranks: Ranks) -> Array:
        """Of the model that the steps run."""
        return self.features.compute(backend, images, ranks) if self.features else images

    def for_scoring(
        self, weights: Weights, images: Array, backend: Backend, ranks: Ranks, inputs: Array = None
    ) -> tuple[Weights, Array]:
        """A network and the images as it takes them. Their `inputs` do, but for averaging views."""
        if not self.features or views(weights.metadata):
            return weights, images
        inputs = self.inputs(images, backend, ranks) if inputs is None else inputs
        return replace(weights, model=self.features.rest), inputs

    def solved_head(self, inputs: Array, pool: Array) -> Array:
        assert self.training
        return ridge_head(inputs, self.training.labels, pool, self.weights.model.classes, self.config.balance)

    @cached_property
    def pool(self) -> Array:
        """The places of the training images that it learns from."""
        return np.delete(np.arange(len(self.training or ())), self.validation_places)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(self.training.images, self.training.labels) if self.training else ""

    @cached_property
    def stored_options(self) -> dict[str, Any]:
        kept = {name: getattr(self.config, name) for name in (*RECIPE, *REMEMBERED)}
        kept |= vars(pinned(sources_of(self.config))) | {"model": self.weights.model.layer_list}
        if self.training and not self.layout.training:  # the data came as arrays
            kept |= dict.fromkeys(SOURCES)
        return {name: value for name, value in kept.items() if value or name not in READING}


def sources_of(config: Config) -> Sources:
    return Sources(**{name: getattr(config, name) for name in DATA_FLAGS})


def wishes_of(config: Config, holds_out: bool) -> Wishes:
    chooses = config.keep_best or bool(config.patience)
    may_cross = (
        config.trains
        and config.freeze == "all"
        and not (config.changes_images or chooses or config.validation)
    )
    return Wishes(config.trains, holds_out, config.validation, chooses, may_cross)


def make_plan(config: Config, start: StartingPoint, loaded: Loaded, weights: Weights) -> Plan:
    data, pool, sampler, iterations, features = loaded.data, loaded.pool, None, 0, None
    if config.trains:
        assert data.training
        for name in ("shift", "cutout"):
            if (pixels := getattr(config, name)) >= (side := min(data.shape[1:])):
                raise LenetError(
                    f"{flag(name)}: {pixels} pixels is too much for images of {describe(data.shape)}; "
                    f"give less than {side}"
                )
        if config.ridge:
            config = replace(config, batch_size=min(config.batch_size, len(pool)))
        sampler = Sampler(pool, data.training.labels, config)
        iterations = 0 if config.ridge else config.iterations
        if config.epochs is not None and not config.ridge:
            if config.epochs * sampler.steps_per_epoch > INT32:
                raise LenetError(
                    f"{flag('epochs')}: {config.epochs:g} is more than {INT32:,} steps; give fewer"
                )
            iterations = max(1, round(config.epochs * sampler.steps_per_epoch))
        repeats = loaded.folds is not None or iterations * config.batch_size >= len(data.training)
        features = _features(config, weights, repeats)
        if not (features or isinstance(data.training.images, np.ndarray)):
            require_room(data.training.source, len(data.training), data.shape)
    unused = np.delete(np.arange(len(data.training or ())), pool) if config.trains else pool
    return Plan(
        config, start, loaded.layout, weights, *data, sampler, iterations, unused, loaded.folds, features
    )


def _features(config: Config, weights: Weights, repeats: bool) -> Features | None:
    """They pay if the frozen layers would meet an image again, and they take no more bytes than it does."""
    model = weights.model
    if not config.ridge:
        most = math.prod(model.input_shape) // 4
        return Features.of(weights, most) if config.has_fixed_features and repeats else None
    if (width := math.prod(model.nodes[-1].input_shape)) > MOST_FEATURES:
        raise LenetError(
            f"{flag('ridge', True)} takes at most {MOST_FEATURES:,} features, "
            f"and the last layer has {width:,}; give {flag('ridge', False)}"
        )
    return Features.of(weights, width)
