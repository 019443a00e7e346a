"""The roles that a network's manifest gives to the images at hand, and leaving out those that it has met."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.limits import are_few
from lenet_cli.data.splits.groups import copies_in, grouped
from lenet_cli.data.splits.holdout import highest_in_group
from lenet_cli.model.manifest import Role, Roles, SplitManifest

log = logging.getLogger(__name__)


def known_roles(dataset: Dataset, manifest: SplitManifest) -> Roles:
    """Return each image's role: its own, or else that of an image that it is a near duplicate of.

    A group that `--group_by` names has one role, which is the highest of all its images, here or gone.
    """
    roles = manifest.roles_of(dataset.fingerprints)
    unknown = np.flatnonzero(roles == Role.NEW)
    if len(manifest) and len(unknown) and not dataset.is_published:
        from lenet_cli.data.splits.bundled_hashes import all_hashes
        from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of

        originals = find_originals(hashes_of(dataset.images.take(unknown, axis=0)), all_hashes(manifest))
        roles[unknown] = np.where(originals == NO_MATCH, Role.NEW, manifest.roles[originals])
    if dataset.has_named_groups:
        all_roles = np.concatenate([roles, manifest.roles])
        roles = highest_in_group(all_roles, np.concatenate([dataset.groups, manifest.groups]))[: len(roles)]
    return roles


def drop_training_duplicates(
    test: Dataset, is_known: NDArray[np.bool_], training: Dataset | None, is_trained: NDArray[np.bool_] | None
) -> Dataset:
    """Return the test set less the images that the network knows, and less copies of the trained images.

    `is_trained` picks those from `training`, and None picks all. If no test image is left, the set
    keeps its images and says that it `is_all_copies`. A published set stays as it is.
    """

    def copies_of(test: Dataset) -> NDArray[np.bool_]:
        return is_known | copies_in(test, training, is_trained) if training else is_known

    copies = copies_of(test)
    if test.is_published:
        if are_few(int(copies.sum()), len(test)):
            if copies.any():
                log.info(f"{test.source} is scored as published, with {copies.sum():,} training images in it")
            return grouped(test)
        test = replace(test, is_published=False)  # it only has the size of one
        copies = copies_of(test)
    rest = without_copies(test, copies, "test", "training")
    return grouped(replace(rest or test, copies=test.fingerprints[copies], is_all_copies=not rest))


def without_copies(dataset: Dataset, copies: NDArray[np.bool_], role: str, others: str) -> Dataset | None:
    """Return the set less those images, or None if that leaves none. The two words are for the remark."""
    if not copies.any():
        return dataset
    or_groups = ", or of their groups" if dataset.has_named_groups else ""
    log.info(
        f"{dataset.source}: {copies.sum():,} of the {len(dataset):,} {role} images are copies of {others} "
        f"images{or_groups}, and are left out of the score"
    )
    return None if copies.all() else dataset.subset(np.flatnonzero(~copies))
