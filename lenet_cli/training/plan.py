"""A run that can start: its options, data, length and first weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.buffers import Recipe
from lenet_cli.datasets.dataset import Data, Dataset, describe
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.sources import Needs, Sources, pinned
from lenet_cli.datasets.splits import Division, divide
from lenet_cli.model.edits import Edit, Edits, views
from lenet_cli.model.loss import Loss
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import fingerprint
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.features import Features
from lenet_cli.training.options import DATA_FLAGS, INT32, READING, RECIPE, REMEMBERED, SOURCES, Options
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

    @property
    def first_step(self) -> int:
        return self.start.checkpoint.step if self.start.checkpoint else 0

    def recipe(self, global_batch: int) -> Recipe:
        o = self.options
        rule = o.optimizer, o.momentum, o.nesterov, o.beta1, o.beta2
        optimizer = Optimizer(*rule, o.weight_decay, o.bias_lr_mult, o.clip_norm, o.ema, o.decay_all)
        edits = Edits(o.flip, o.shift, o.cutout, o.jitter)
        return Recipe(global_batch, Loss(o.loss, o.label_smoothing), optimizer, o.augment, edits)

    @property
    def views(self) -> tuple[Edit, ...]:
        return views(self.weights.record.mirrors) if self.options.tta else ()

    @cached_property
    def features(self) -> Features | None:
        """Those to compute beforehand, if the frozen layers would meet the same pixels again and again."""
        options, recipe = self.options, self.recipe(1)
        repeats = self.training and self.iterations * options.batch_size >= len(self.training)
        return (
            Features.of(self.weights)
            if options.freeze and repeats and not (recipe.augment or recipe.edits)
            else None
        )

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


def needs_of(options: Options, start: StartingPoint) -> Needs:
    # New weights that are only saved still take their size from the data, if any is named.
    shape_only = start.is_new and not options.classify and sources_of(options).name_data
    return Needs(training=options.trains or shape_only, test=options.classify != 0)


def divide_data(data: Data, options: Options, start: StartingPoint, may_hold_out: bool) -> Division:
    """A resumed run holds a part out exactly if it did before."""
    if options.trains and not data.training:
        raise LenetError("there are no images to train on; give them, or use iterations=0")
    hold_out = may_hold_out and options.classify != 0 and not data.test
    if start.checkpoint and options.trains:
        was_split = start.checkpoint.weights.seen.was_split
        if hold_out and not was_split:
            raise LenetError(
                "this run held no test images out; name some with --test_images, or use --classify=0",
                Exit.BAD_TEST_DATA,
            )
        hold_out = was_split
    return divide(data, start.seen, hold_out=hold_out, trains=options.trains, validation=options.validation)


def make_plan(
    options: Options,
    start: StartingPoint,
    layout: Layout,
    data: Data,
    pool: NDArray[np.intp],
    weights: Weights,
) -> Plan:
    sampler, iterations = None, 0
    if options.trains:
        assert data.training
        for name in ("shift", "cutout"):
            if (pixels := getattr(options, name)) >= (side := min(data.shape[1:])):
                raise LenetError(
                    f"--{name}: {pixels} pixels is too much for images of {describe(data.shape)}; "
                    f"give less than {side}"
                )
        for name in ("keep_best", "patience"):
            if getattr(options, name) and not data.validation:
                raise LenetError(
                    f"--{name} chooses by the validation error, and never by the test set; "
                    "add --validation=0.1"
                )
        sampler, iterations = Sampler(pool, data.training.labels, options), options.iterations
        if options.epochs is not None:
            if options.epochs * sampler.steps_per_epoch > INT32:
                raise LenetError(f"--epochs: {options.epochs:g} is more than {INT32:,} steps; give fewer")
            iterations = max(1, round(options.epochs * sampler.steps_per_epoch))
    plan = Plan(options, start, layout, weights, *data, sampler, iterations)
    if start.checkpoint and start.checkpoint.data_fingerprint != plan.data_fingerprint:
        raise LenetError(
            f"{options.resume} was trained on different data from "
            f"{data.training.source if data.training else 'none'}; "
            "name the same training set with the data flags"
        )
    return plan
