"""A run's training, validation and test sets, and the manifest that its network will have."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of
from lenet_cli.model.manifest import Role, Roles, SplitManifest
from lenet_cli.system.arrays import among


@dataclass(frozen=True, eq=False)
class Splits:
    data: Data  # as it was read. Validation images that were taken from the training set stay in it too.
    earlier: SplitManifest  # what stays true of the starting network
    roles: Roles = field(default_factory=lambda: np.empty(0, np.uint8))  # of the training set, if it trains
    folds: NDArray[np.intp] | None = None  # of each training image, if they are to be cross-validated
    # Whether the class layer has met some of the held-out images, so that it must be solved without them.
    solves_class_layer_first: bool = False
    validation_picks_weights: bool = False

    @cached_property
    def train_indices(self) -> NDArray[np.intp]:
        """Return the indices of the training images that the run learns from."""
        return np.flatnonzero(self.roles != Role.VALIDATION)

    @cached_property
    def manifest(self) -> SplitManifest:
        """Return the network's manifest after the run. It hashes every image, so it is made on demand."""
        training, validation, test = self.data
        if not (training and len(self.roles)):
            return self.earlier
        parts = [_rows(training, self.roles)]
        if validation:  # the data's own validation split can still serve as a test, if it has picked nothing
            parts.append(_rows(validation, Role.VALIDATION if self.validation_picks_weights else Role.TEST))
        if test and not test.is_all_copies and self.folds is None:
            parts.append(_rows(test, Role.TEST))
        own = SplitManifest().merged(*parts)
        manifest = self.earlier.merged(own)
        if test:  # so that the copies are left out later too, even where only their pixels gave them away
            is_unlisted = ~among(test.copies, own.fingerprints)
            manifest = manifest.merged(SplitManifest.of(test.copies[is_unlisted], Role.TRAIN))
        return manifest.merged(self._spoilt(own))

    def _spoilt(self, own: SplitManifest) -> SplitManifest:
        """Return the earlier held-out images that have gone, and of which this run trains on a copy."""
        earlier = self.earlier
        was_held_out = (earlier.roles == Role.TEST) | (earlier.roles == Role.VALIDATION)
        gone = earlier.select(was_held_out & ~among(earlier.fingerprints, own.fingerprints))
        is_newly_trained = (own.roles == Role.TRAIN) & (earlier.roles_of(own.fingerprints) != Role.TRAIN)
        has_copy = find_originals(gone.hashes, own.hashes[is_newly_trained]) != NO_MATCH
        return SplitManifest.of(gone.fingerprints[has_copy], Role.TRAIN)


def _rows(dataset: Dataset, roles: Roles | Role) -> SplitManifest:
    groups = dataset.groups if dataset.has_named_groups else None
    return SplitManifest.of(dataset.fingerprints, roles, hashes_of(dataset.images), groups)
