"""Choosing the test images for a network that is scored without being trained again."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.copies import drop_training_duplicates
from lenet_cli.data.splits.groups import with_groups
from lenet_cli.data.splits.holdout import assign_roles, inherit_roles
from lenet_cli.data.splits.known_roles import known_roles
from lenet_cli.model.manifest import SplitManifest, SplitRole
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

# The reasons why no image can be held out, as error messages give them.
TRAINED_ON = "the network has trained on its images"
NONE_SPARE = "no class has an image or a group to spare"
NO_RECORD = "the network has no record of what it has trained on, or its files were changed since"


def choose_test_set(data: Data, manifest: SplitManifest) -> Dataset:
    """Return the data's test set without images that the network has learnt from, or else hold some out."""
    if data.test:
        return _own_test_set(data.test, data.training, manifest)
    assert data.training
    training = with_groups(data.training)
    is_untrained = manifest.is_complete and not len(manifest)
    is_test = _hold_out_as_new_run(training) if is_untrained else _hold_out_by_record(training, manifest)
    return held_out_part(training, is_test, "held out")


def held_out_part(training: Dataset, is_chosen: NDArray[np.bool_], note: str) -> Dataset:
    """Return the chosen images as a set of their own. Messages add the `note` to its name."""
    part = training if is_chosen.all() else training.subset(np.flatnonzero(is_chosen))
    return replace(part, source=f"{training.source} ({note})")


def no_test_set_error(training: Dataset, cause: str, status: Exit = Exit.BAD_TEST_DATA) -> LenetError:
    return LenetError(
        f"{training.source} has no test set, and none can be held out, since {cause}; "
        f"name one with {flag('test_images')}, or train with {flag('classify', 0)}",
        status,
    )


def _own_test_set(test: Dataset, training: Dataset | None, manifest: SplitManifest) -> Dataset:
    """Return the data's own test set, without the images that have influenced the weights."""
    # A cross-validated image has its out-of-fold answer on record. A copy of one has none.
    has_answer = manifest.roles_of(test.fingerprints) == SplitRole.CROSS_VALIDATED
    is_known = (known_roles(test, manifest) > SplitRole.TEST) & ~has_answer
    is_trained = None
    if training:
        is_trained = manifest.roles_of(training.fingerprints) >= SplitRole.VALIDATION
    return drop_training_duplicates(test, is_known, training, is_trained)


def _hold_out_as_new_run(training: Dataset) -> NDArray[np.bool_]:
    """Choose the images that the first run of a new network would hold out."""
    all_new = np.full(len(training), SplitRole.NEW, np.uint8)
    roles = assign_roles(training.labels, training.groups, all_new, holds_out_test=True, validation=0)
    is_test: NDArray[np.bool_] = roles == SplitRole.TEST
    if not is_test.any():
        raise no_test_set_error(training, NONE_SPARE)
    log.info(f"No test set was found: holding out {is_test.sum():,} images")
    return is_test


def _hold_out_by_record(training: Dataset, manifest: SplitManifest) -> NDArray[np.bool_]:
    """Choose the images that were tested or cross-validated before, or else those new to the network."""
    exact = manifest.roles_of(training.fingerprints)
    known = known_roles(training, manifest)  # which also counts near duplicates and named groups
    is_test: NDArray[np.bool_] = (exact == known) & np.isin(
        exact, (SplitRole.TEST, SplitRole.CROSS_VALIDATED)
    )
    if not is_test.any():
        if not manifest.is_complete:
            raise no_test_set_error(training, NO_RECORD)
        is_test = inherit_roles(known, training.groups) <= SplitRole.TEST
    if not is_test.any():
        raise no_test_set_error(training, TRAINED_ON)

    count = is_test.sum()
    if (exact[is_test] == SplitRole.CROSS_VALIDATED).any():
        log.info(f"No test set was found: using the cross-validation answers of {count:,} images")
    else:
        log.info(f"No test set was found: holding out {count:,} images, that the network has not trained on")
    return is_test
