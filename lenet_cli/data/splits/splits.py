"""A run's training, validation and test sets, and the manifest that its network will have."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data
from lenet_cli.model.manifest import SplitManifest, SplitRole, SplitRoles


@dataclass(frozen=True, eq=False)
class Splits:
    """The result of splitting: the three sets, and what the run must know about their images."""

    data: Data  # validation images that were taken from the training set stay in that set too
    earlier: SplitManifest  # the part of the starting network's manifest that stays true in this run
    # The role of each image in `data.training`. It is empty if the run does not train.
    roles: SplitRoles = field(default_factory=lambda: np.empty(0, np.uint8))
    folds: NDArray[np.intp] | None = None  # the fold of each training image, if the run cross-validates
    # Whether the class layer was fitted to images that are now held out, and must be solved without them.
    refits_class_layer: bool = False
    validation_picks_weights: bool = False  # whether the run keeps the weights that validate best
    # With --train_size, which images of the whole training set, as it was read, the run does not use.
    left_out: NDArray[np.bool_] | None = None

    @cached_property
    def train_indices(self) -> NDArray[np.intp]:
        """Return the indices of the training images that the run learns from."""
        return np.flatnonzero(self.roles != SplitRole.VALIDATION)

    @cached_property
    def manifest(self) -> SplitManifest:
        """Return the network's manifest after the run. It hashes every image, so it is made on demand."""
        from lenet_cli.data.splits.recording import manifest_after

        return manifest_after(self) if len(self.roles) else self.earlier
