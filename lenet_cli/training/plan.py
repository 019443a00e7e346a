"""From flags to a run that can start: its options, data, length and first weights."""

import logging
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Recipe
from lenet_cli.backends.context import largest_batch
from lenet_cli.datasets.checks import check_data, require_classes, require_shape
from lenet_cli.datasets.dataset import Dataset
from lenet_cli.datasets.sources import Sources, load_data, pinned
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.layer_list import DEFAULT_MODEL, parse_layers
from lenet_cli.model.loss import Loss
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import Checkpoint, fingerprint, load_checkpoint
from lenet_cli.storage.weight_files import MNIST_SHAPE, is_described, load_weights
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.paths import user_path
from lenet_cli.training.options import (
    INT32,
    INTERVALS,
    LENGTHS,
    RECIPE,
    SOURCES,
    Options,
    checked,
    idle_flags,
    with_preset,
)
from lenet_cli.training.ranks import Ranks
from lenet_cli.training.sampling import Sampler

log = logging.getLogger(__name__)

MIN_CLASSES = 10  # as in the original, so that its files keep their sizes
# Stored beside the recipe, and free to change on resuming. No path that we write to is ever stored.
_REMEMBERED = (*SOURCES, "classify", *INTERVALS)


@dataclass(frozen=True, eq=False)
class Plan:
    options: Options  # with the seed chosen
    weights: Weights
    training: Dataset | None
    test: Dataset | None
    sampler: Sampler | None  # None if there are no steps
    iterations: int
    resumed: Checkpoint | None

    @property
    def first_step(self) -> int:
        return self.resumed.step if self.resumed else 0

    def recipe(self, global_batch: int) -> Recipe:
        o = self.options
        rule = o.optimizer, o.momentum, o.nesterov, o.beta1, o.beta2
        optimizer = Optimizer(*rule, o.weight_decay, o.bias_lr_mult, o.clip_norm)
        return Recipe(global_batch, Loss(o.loss, o.label_smoothing), optimizer, o.augment)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(self.training.images, self.training.labels) if self.training else ""

    @cached_property
    def stored_options(self) -> dict[str, Any]:
        kept = {name: getattr(self.options, name) for name in (*RECIPE, *_REMEMBERED)}
        kept["model"] = self.weights.model.layer_list
        return kept | vars(pinned(sources_of(self.options)))


def sources_of(options: Options) -> Sources:
    return Sources(**{name: getattr(options, name) for name in SOURCES})


def settle_options(flags: Mapping[str, Any], ranks: Ranks) -> tuple[Options, Checkpoint | None]:
    given = checked(flags)
    values, resumed = with_preset(given), None
    parse_layers(values.get("model", DEFAULT_MODEL))  # a typing error need not wait for the data
    if "resume" in given:
        resumed = load_checkpoint(user_path(given["resume"]))
        # A preset's length is only a default, which the run may have replaced.
        values = {name: value for name, value in values.items() if name in given or name not in LENGTHS}
        values = {"checkpoint": given["resume"]} | _continued(
            checked(resumed.options), values, given["resume"]
        )
    options = Options(**values)
    for remark in idle_flags(options, given):
        log.warning(remark)
    seed = options.random_seed if options.random_seed >= 0 else secrets.randbelow(INT32 + 1)
    return replace(options, random_seed=int(ranks.from_first(seed)[0])), resumed


def _continued(stored: dict[str, Any], given: dict[str, Any], file: str) -> dict[str, Any]:
    stored = {name: value for name, value in stored.items() if name in (*RECIPE, *_REMEMBERED)}
    if given.get("random_seed", 0) < 0:
        given = {name: value for name, value in given.items() if name != "random_seed"}
    for name in RECIPE:
        if name not in given:
            continue
        same = given[name] == stored.get(name)
        if name == "model":
            same = parse_layers(given[name]) == parse_layers(stored.get(name, DEFAULT_MODEL))
        elif name in LENGTHS:
            was = "epochs" if "epochs" in stored else "iterations"
            same, name = same and name == was, was
        if not same:
            raise LenetError(
                f"the flags contradict {file}, whose run has --{name}={stored.get(name)}; give --resume "
                "alone, or start a new run from saved weights with --pretrained"
            )
    if any(name in given for name in SOURCES if not name.startswith("test_")):  # the data has moved
        stored = {name: value for name, value in stored.items() if name not in SOURCES}
    elif "test_images" in given:
        stored.pop("test_labels", None)
    return stored | given


def make_plan(
    options: Options,
    resumed: Checkpoint | None = None,
    arrays: tuple[Dataset | None, Dataset | None] | None = None,
    weights: Weights | None = None,
) -> Plan:
    """`arrays` are a training set and a test set, and `weights` a network, that take the place of files."""
    length = options.iterations if options.epochs is None else options.epochs
    folder, weights = user_path(options.weights_dir), resumed.weights if resumed else weights
    if not weights and options.pretrained and is_described(folder):
        weights = _described_weights(folder, options)
    # New weights that are only saved still take their size from the data, if any is named.
    shape_only = not (options.classify or options.pretrained or weights) and sources_of(options) != Sources()
    training, test = arrays or load_data(
        sources_of(options),
        need_training=length > 0 or shape_only,
        need_test=options.classify != 0,
        like=weights,
        resuming=resumed is not None,
    )
    if length and not training:
        raise LenetError("there are no images to train on; give them, or use iterations=0")
    check_data(training, test)
    data = training or test
    if weights is None and options.pretrained:
        weights = load_weights(folder, options.model or DEFAULT_MODEL, data.shape if data else MNIST_SHAPE)
        if training:
            weights = replace(weights, preparation=training.preparation)
    weights = weights or _initial_weights(options, data)
    _require_fit(weights.model, training, test)
    if training and length:
        weights = replace(weights, held_out=training.held_out)

    sampler, iterations = None, 0
    if training and length:
        sampler, iterations = Sampler(len(training), options), options.iterations
        if options.epochs is not None:
            if options.epochs * sampler.steps_per_epoch > INT32:
                raise LenetError(f"--epochs: {options.epochs:g} is more than {INT32:,} steps; give fewer")
            iterations = max(1, round(options.epochs * sampler.steps_per_epoch))
    plan = Plan(options, weights, training, test, sampler, iterations, resumed)
    if resumed and resumed.data_fingerprint != plan.data_fingerprint:
        raise LenetError(
            f"{options.resume} was trained on different data from {training.source if training else 'none'}; "
            "name the same training set with the data flags"
        )
    return plan


def _described_weights(folder: Path, options: Options) -> Weights:
    weights = load_weights(folder)
    stored = weights.model.layer_list
    if options.model and not weights.model.has_layers(options.model):
        raise LenetError(
            f"--model={options.model} contradicts the weights in {folder}, which are {stored}; "
            "leave --model out, or give that list"
        )
    return weights


def _initial_weights(options: Options, data: Dataset | None) -> Weights:
    classes = MIN_CLASSES
    if data:
        classes = len(data.class_names) if data.class_names else max(classes, int(data.labels.max()) + 1)
    model = Model.build(options.model or DEFAULT_MODEL, data.shape if data else MNIST_SHAPE, classes)
    largest_batch(Backend(), model)  # refuses a model that memory cannot hold
    weights = initialise(model, options.init, options.random_seed)
    return replace(weights, class_names=data.class_names, preparation=data.preparation) if data else weights


def _require_fit(model: Model, training: Dataset | None, test: Dataset | None) -> None:
    for data, exit_code in ((training, Exit.BAD_INPUT), (test, Exit.BAD_TEST_DATA)):
        if data:
            require_shape(model, data.images.shape[1:], data.source, exit_code)
    if training:
        require_classes(model, training)
