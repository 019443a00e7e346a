"""Looking up the roles that a network's manifest gives to the images at hand."""

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.holdout import highest_in_group
from lenet_cli.model.manifest import SplitManifest, SplitRole, SplitRoles


def known_roles(dataset: Dataset, manifest: SplitManifest) -> SplitRoles:
    """Return each image's role: its own, or that of an image that it is a near duplicate of, or else NEW.

    A group that `--group_by` names has one role. That is the highest of all its images, including those
    that are only in the manifest.
    """
    roles = manifest.roles_of(dataset.fingerprints)
    unknown = np.flatnonzero(roles == SplitRole.NEW)
    if len(manifest) and len(unknown) and not dataset.is_published:
        from lenet_cli.data.splits.bundled_hashes import all_hashes
        from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of

        hashes = hashes_of(dataset.images.take(unknown, axis=0))
        originals = find_originals(hashes, all_hashes(manifest))
        roles[unknown] = np.where(originals == NO_MATCH, SplitRole.NEW, manifest.roles[originals])
    if dataset.has_named_groups:
        all_roles = np.concatenate([roles, manifest.roles])
        all_groups = np.concatenate([dataset.groups, manifest.groups])
        roles = highest_in_group(all_roles, all_groups)[: len(roles)]
    return roles
