"""The split manifest: the role of every image that a network or its ancestors have met.

It is stored with the weights, so that an image which was trained on can never pass for a test image.
"""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lenet_cli.system.arrays import isin_sorted

HASH_BYTES = 64

Fingerprints: TypeAlias = NDArray[np.uint64]  # one for each image, which only an exact copy shares
Hashes: TypeAlias = NDArray[np.uint8]  # (images, HASH_BYTES) perceptual hashes; all zeros where there is none
Groups: TypeAlias = NDArray[np.uint64]  # a key for each image, which the images of its group share
SplitRoles: TypeAlias = NDArray[np.uint8]


class SplitRole(IntEnum):
    """What an image was used for, in the order of its influence on the weights.

    When two records of an image are merged, the higher role wins.
    """

    NEW = 0
    TEST = 1
    CROSS_VALIDATED = 2  # only the class layer has met it, and that can be solved again
    VALIDATION = 3
    TRAIN = 4


def is_held_out(roles: SplitRoles) -> NDArray[np.bool_]:
    """Tell which of these roles are those of test or validation images."""
    return np.isin(roles, (SplitRole.TEST, SplitRole.VALIDATION))


class OutOfFoldPredictions(NamedTuple):
    """The answer that each cross-validated image got from a class layer that had not met it."""

    fingerprints: Fingerprints  # sorted
    answers: NDArray[np.int32]
    confidence: NDArray[np.float32]
    scores: NDArray[np.float32]  # a column for each class, or no column if they were not kept

    def has(self, fingerprints: Fingerprints) -> NDArray[np.bool_]:
        """Tell which of these images have an out-of-fold prediction."""
        return isin_sorted(fingerprints, self.fingerprints)

    def of(self, fingerprints: Fingerprints) -> "OutOfFoldPredictions":
        """Return the rows of these images, which were cross-validated."""
        rows = np.searchsorted(self.fingerprints, fingerprints)
        return OutOfFoldPredictions(
            fingerprints, self.answers[rows], self.confidence[rows], self.scores[rows]
        )

    def without_scores(self) -> "OutOfFoldPredictions":
        return self._replace(scores=np.zeros((len(self.answers), 0), np.float32))


@dataclass(frozen=True, eq=False)
class SplitManifest:
    """A table with a row for each image, sorted by fingerprint. A new network's is empty."""

    fingerprints: Fingerprints = field(default_factory=lambda: np.empty(0, np.uint64))
    roles: SplitRoles = field(default_factory=lambda: np.empty(0, np.uint8))
    hashes: Hashes = field(default_factory=lambda: np.empty((0, HASH_BYTES), np.uint8))
    groups: Groups = field(default_factory=lambda: np.empty(0, np.uint64))  # from --group_by, or else 0
    is_complete: bool = True  # False: the network may have trained on other images too

    @classmethod
    def of(
        cls,
        fingerprints: Fingerprints,
        roles: SplitRoles | SplitRole,
        hashes: Hashes | None = None,
        groups: Groups | None = None,
    ) -> Self:
        """Make a manifest from rows in any order. An image that has several rows gets the highest role."""
        count = len(fingerprints)
        unique, rows = np.unique(fingerprints, return_inverse=True)
        highest = np.zeros(len(unique), np.uint8)
        np.maximum.at(highest, rows, np.broadcast_to(roles, count).astype(np.uint8))
        own_hashes = np.zeros((len(unique), HASH_BYTES), np.uint8)
        own_groups = np.zeros_like(unique)
        if hashes is not None:
            has_hash = hashes.any(axis=1)
            own_hashes[rows[has_hash]] = hashes[has_hash]
        if groups is not None:
            own_groups[rows[groups > 0]] = groups[groups > 0]
        return cls(unique, highest, own_hashes, own_groups)

    def __len__(self) -> int:
        return len(self.fingerprints)

    def merged(self, *others: "SplitManifest") -> Self:
        """Return this manifest with the images of the others added."""
        parts: list[SplitManifest] = [self, *others]
        merged = self.of(
            np.concatenate([part.fingerprints for part in parts]),
            np.concatenate([part.roles for part in parts]),
            np.concatenate([part.hashes for part in parts]),
            np.concatenate([part.groups for part in parts]),
        )
        return replace(merged, is_complete=self.is_complete)

    def with_hashes_from(self, fingerprints: Fingerprints, hashes: Hashes) -> Self:
        """Return this manifest with the hashes of those of these images that it lists."""
        is_listed = isin_sorted(fingerprints, self.fingerprints)
        return self.merged(self.of(fingerprints[is_listed], SplitRole.NEW, hashes[is_listed]))

    def select(self, chosen: NDArray[np.bool_]) -> Self:
        """Return a manifest of only the chosen rows."""
        return replace(
            self,
            fingerprints=self.fingerprints[chosen],
            roles=self.roles[chosen],
            hashes=self.hashes[chosen],
            groups=self.groups[chosen],
        )

    def roles_of(self, fingerprints: Fingerprints) -> SplitRoles:
        """Return the role of each of these exact images."""
        roles = np.zeros(len(fingerprints), np.uint8)
        is_known = isin_sorted(fingerprints, self.fingerprints)
        roles[is_known] = self.roles[np.searchsorted(self.fingerprints, fingerprints[is_known])]
        return roles

    @property
    def trained(self) -> Fingerprints:
        """Return the sorted fingerprints of the images that any layer has been fitted to."""
        is_trained = (self.roles == SplitRole.TRAIN) | (self.roles == SplitRole.CROSS_VALIDATED)
        return np.asarray(self.fingerprints[is_trained])

    def with_class_layer_kept(self) -> Self:
        """Return the manifest of a network that goes on from this class layer, and so from its images."""
        roles = np.where(self.roles == SplitRole.CROSS_VALIDATED, SplitRole.TRAIN, self.roles).astype(
            np.uint8
        )
        return replace(self, roles=roles)

    def with_class_layer_solved(self) -> Self:
        """Return the manifest of a network whose class layer is solved afresh, and so forgets its images."""
        return self.select(self.roles != SplitRole.CROSS_VALIDATED)

    def after_unknown_changes(self) -> Self:
        """Return the manifest of weights that were changed elsewhere, perhaps by training on anything."""
        kept = self.with_class_layer_kept()
        return replace(kept.select(kept.roles != SplitRole.TEST), is_complete=False)
