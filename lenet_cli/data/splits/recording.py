"""Recording the roles of a run's images in the manifest of its network."""

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.bundled_hashes import is_bundled
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_originals, hashes_of
from lenet_cli.data.splits.splits import Splits
from lenet_cli.model.manifest import SplitManifest, SplitRole, SplitRoles, is_held_out
from lenet_cli.system.arrays import isin_sorted


def manifest_after(splits: Splits) -> SplitManifest:
    """Return the starting network's manifest, with the images of a run that trains on these splits."""
    training, validation, test = splits.data
    assert training
    held_out = []
    if validation:
        # The data's own validation set can still serve as a test set, if it has not picked the weights.
        role = SplitRole.VALIDATION if splits.validation_picks_weights else SplitRole.TEST
        held_out.append(_manifest_of(validation, role))
    if test and not test.is_all_copies and splits.folds is None:
        held_out.append(_manifest_of(test, SplitRole.TEST))
    this_run = _manifest_of(training, splits.roles).merged(*held_out)

    # Copies that the run has left out of its test are left out later too, when their originals may be gone.
    copies = test.copies if test else training.copies
    is_recorded = isin_sorted(copies, this_run.fingerprints)
    left_out = SplitManifest.of(copies[~is_recorded], SplitRole.TRAIN)
    return splits.earlier.merged(this_run, left_out, _replaced_by_copies(splits.earlier, this_run))


def _manifest_of(dataset: Dataset, roles: SplitRoles | SplitRole) -> SplitManifest:
    hashes = None if is_bundled(dataset) else hashes_of(dataset.images)
    groups = dataset.groups if dataset.has_named_groups else None
    return SplitManifest.of(dataset.fingerprints, roles, hashes, groups)


def _replaced_by_copies(earlier: SplitManifest, this_run: SplitManifest) -> SplitManifest:
    """Return the earlier held-out images of which this run has only a copy, each with that copy's role."""
    is_in_run = isin_sorted(earlier.fingerprints, this_run.fingerprints)
    gone = earlier.select(is_held_out(earlier.roles) & ~is_in_run)
    # Only a cross-validated image itself has an out-of-fold answer, so its copy counts as a training image.
    this_run = this_run.with_class_layer_kept()
    copies = find_originals(gone.hashes, this_run.hashes)
    has_copy = copies != NO_MATCH
    return SplitManifest.of(gone.fingerprints[has_copy], this_run.roles[copies[has_copy]])
