"""A run's training, validation and test sets, and the manifest that its network will have."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data
from lenet_cli.model.manifest import Role, Roles, SplitManifest


@dataclass(frozen=True, eq=False)
class Splits:
    data: Data  # as it was read. Validation images that were taken from the training set stay in it too.
    earlier: SplitManifest  # what stays true of the starting network
    roles: Roles = field(default_factory=lambda: np.empty(0, np.uint8))  # of the training set, if it trains
    folds: NDArray[np.intp] | None = None  # of each training image, if they are to be cross-validated
    # Whether the class layer has met some of the held-out images, so that it must be solved without them.
    solves_class_layer_first: bool = False
    validation_picks_weights: bool = False
    # With --train_size, which images of the whole training set, as it was read, the run does not use.
    left_out: NDArray[np.bool_] | None = None

    @cached_property
    def train_indices(self) -> NDArray[np.intp]:
        """Return the indices of the training images that the run learns from."""
        return np.flatnonzero(self.roles != Role.VALIDATION)

    @cached_property
    def manifest(self) -> SplitManifest:
        """Return the network's manifest after the run. It hashes every image, so it is made on demand."""
        from lenet_cli.data.splits.recording import manifest_after

        return manifest_after(self) if len(self.roles) else self.earlier
