"""A run that is ready to start: its configuration, data, length and first weights."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenet_cli.config.flags import CHECKPOINT_FLAGS, SOURCES, Config
from lenet_cli.config.recipes import Recipe
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Sources, with_absolute_paths
from lenet_cli.data.splits.splits import Splits
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.storage.tensor_files import fingerprint
from lenet_cli.training.sampling import Sampler


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that is decided before a run's first step. `set_up` makes it."""

    config: Config
    recipe: Recipe
    start: StartingPoint
    layout: Layout
    splits: Splits
    weights: Weights
    # The splits' images as the network takes them, with its numbers for the classes.
    training: Dataset | None  # it may still hold validation images; `train_indices` says which ones train
    validation: Dataset | None
    test: Dataset | None
    prepares_training: bool  # whether the training images were made to look like the network's strokes
    batch_size: int
    iterations: int
    # The whole test set, for lenet.cu's result line, if copies of training images were left out of `test`.
    test_with_copies: Dataset | None = None

    @property
    def data(self) -> Data:
        return Data(self.training, self.validation, self.test)

    @property
    def train_indices(self) -> NDArray[np.intp]:
        return self.splits.train_indices

    @property
    def trains(self) -> bool:
        return len(self.train_indices) > 0

    @property
    def first_step(self) -> int:
        return self.start.checkpoint.step if self.start.checkpoint else 0

    @cached_property
    def sampler(self) -> Sampler:
        assert self.training
        return Sampler(self.train_indices, self.training.labels, self.batch_size, self.config)

    @cached_property
    def data_fingerprint(self) -> str:
        """Return a digest of the training images as they were read, and of the network's labels for them."""
        as_read = self.splits.data.training
        return fingerprint(as_read.images, self.training.labels) if as_read and self.training else ""

    def with_manifest(self, weights: Weights) -> Weights:
        """Add the record of each image's role to the weights. They need it when they leave the run."""
        return replace(weights, manifest=self.splits.manifest)

    def flags(self) -> dict[str, Any]:
        """Return every flag as the run uses it: with the whole layer list, its batch size and one length."""
        flags = self.config.values()
        flags["model"] = self.weights.model.layer_list
        flags["batch_size"] = self.batch_size
        if flags["epochs"] is not None and flags["iterations"] is not None:
            shorter = "epochs" if self.iterations == flags["iterations"] else "iterations"
            flags[shorter] = None
        return flags

    @cached_property
    def checkpoint_flags(self) -> dict[str, Any]:
        """Return the flags that a checkpoint stores, with paths that hold in any working folder."""
        flags = self.flags()
        flags |= vars(with_absolute_paths(Sources.of(flags)))
        if self.training and not self.layout.training:  # the data came as arrays
            flags |= dict.fromkeys(SOURCES)
        return {name: flags[name] for name in CHECKPOINT_FLAGS if flags[name] is not None}
