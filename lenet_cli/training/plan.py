"""A run that can start: its options, data, length and first weights."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.backends.backend import Backend
from lenet_cli.backends.buffers import Recipe
from lenet_cli.backends.context import largest_batch
from lenet_cli.datasets.dataset import Data, Dataset, describe
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.sources import Needs, Sources, pinned
from lenet_cli.datasets.splits import Division, divide
from lenet_cli.model.edits import Edit, Edits, views
from lenet_cli.model.initialisers import initialise
from lenet_cli.model.input_spec import MIN_CLASSES, InputSpec
from lenet_cli.model.layer_list import DEFAULT_MODEL
from lenet_cli.model.layers.measured import Measured
from lenet_cli.model.loss import Loss
from lenet_cli.model.model import Model
from lenet_cli.model.optimizer import Optimizer
from lenet_cli.model.weights import Weights
from lenet_cli.storage.checkpoint import fingerprint
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.training.options import DATA_FLAGS, INT32, READING, RECIPE, REMEMBERED, Options
from lenet_cli.training.sampling import Sampler

_MEASURED_VALUES = 1 << 22  # of the images that a first layer is measured on
_SMALL_MODELS = ("conv32x3same,relu,pool2,dense128,relu", "dense128,relu")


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
        optimizer = Optimizer(*rule, o.weight_decay, o.bias_lr_mult, o.clip_norm, o.ema)
        edits = Edits(o.flip, o.shift, o.cutout, o.jitter)
        return Recipe(global_batch, Loss(o.loss, o.label_smoothing), optimizer, o.augment, edits)

    @property
    def views(self) -> tuple[Edit, ...]:
        return views(self.weights.spec.mirrors) if self.options.tta else ()

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(self.training.images, self.training.labels) if self.training else ""

    @cached_property
    def stored_options(self) -> dict[str, Any]:
        kept = {name: getattr(self.options, name) for name in (*RECIPE, *REMEMBERED)}
        kept |= vars(pinned(sources_of(self.options))) | {"model": self.weights.model.layer_list}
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


def build_model(layer_list: str | None, spec: InputSpec, data: Data) -> Model:
    largest = int(dataset.labels.max()) if (dataset := data.training or data.test) else 0
    classes = len(spec.class_names) if spec.class_names else max(MIN_CLASSES, largest + 1)
    try:
        return Model.build(layer_list or DEFAULT_MODEL, spec.shape, classes)
    except LenetError as error:
        for smaller in _SMALL_MODELS if "too large" not in str(error) else ():
            with suppress(LenetError):
                Model.build(smaller, spec.shape, classes)
                error = LenetError(f"{error}. For images of {describe(spec.shape)}, --model={smaller} fits")
                break
        raise error from None


def first_weights(options: Options, spec: InputSpec, data: Data, pool: NDArray[np.intp]) -> Weights:
    model = build_model(options.model, spec, data)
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
    return initialise(model, options.init, options.random_seed, sample)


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
