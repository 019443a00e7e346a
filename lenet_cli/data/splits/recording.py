"""Recording the roles of a run's images in the manifest of its network."""

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.bundled_hashes import is_bundled
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of
from lenet_cli.data.splits.splits import Splits
from lenet_cli.model.manifest import Role, Roles, SplitManifest, is_held_out
from lenet_cli.system.arrays import among


def manifest_after(splits: Splits) -> SplitManifest:
    """Return the starting network's manifest, with the images of a run that trains on these splits."""
    training, validation, test = splits.data
    assert training
    parts = []
    if validation:  # the data's own validation split can still serve as a test, if it has picked nothing
        parts.append(_rows(validation, Role.VALIDATION if splits.validation_picks_weights else Role.TEST))
    if test and not test.is_all_copies and splits.folds is None:
        parts.append(_rows(test, Role.TEST))
    own = _rows(training, splits.roles).merged(*parts)

    # Copies that the run has left out of its test are left out later too, when their originals may be gone.
    copies = test.copies if test else training.copies
    left_out = SplitManifest.of(copies[~among(copies, own.fingerprints)], Role.TRAIN)
    return splits.earlier.merged(own, left_out, _spoilt(splits.earlier, own))


def _rows(dataset: Dataset, roles: Roles | Role) -> SplitManifest:
    hashes = None if is_bundled(dataset) else hashes_of(dataset.images)
    groups = dataset.groups if dataset.has_named_groups else None
    return SplitManifest.of(dataset.fingerprints, roles, hashes, groups)


def _spoilt(earlier: SplitManifest, own: SplitManifest) -> SplitManifest:
    """Return the earlier held-out images that have gone, each with the role of its copy in this run."""
    gone = earlier.select(is_held_out(earlier.roles) & ~among(earlier.fingerprints, own.fingerprints))
    # Only a cross-validated image itself has an out-of-fold answer, so its copy counts as a training image.
    own = own.with_class_layer_kept()
    copies = find_originals(gone.hashes, own.hashes)
    has_copy = copies != NO_MATCH
    return SplitManifest.of(gone.fingerprints[has_copy], own.roles[copies[has_copy]])
