"""Finding the images on which a network can be scored as it is."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.groups import grouped
from lenet_cli.data.splits.holdout import assign_roles, inherit_roles
from lenet_cli.data.splits.known_roles import drop_training_duplicates, known_roles
from lenet_cli.model.manifest import Role, SplitManifest
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

TRAINED_ON = "the network has trained on its images"
NONE_SPARE = "no class has an image or a group to spare"
NO_RECORD = "the network has no record of what it has trained on, or its files were changed since"


def choose_test_set(data: Data, manifest: SplitManifest) -> Dataset:
    """Return the data's test set less what the network has met, or else a part of its training set."""
    if data.test:
        return _named_test_set(data.test, data.training, manifest)
    assert data.training
    training = grouped(data.training)
    return held_out_part(training, _held_out(training, manifest), "held out")


def held_out_part(training: Dataset, chosen: NDArray[np.bool_], how: str) -> Dataset:
    part = training if chosen.all() else training.subset(np.flatnonzero(chosen))
    return replace(part, source=f"{training.source} ({how})")


def no_test_set(training: Dataset, cause: str, status: Exit = Exit.BAD_TEST_DATA) -> LenetError:
    return LenetError(
        f"{training.source} has no test set, and none can be held out, since {cause}; "
        f"name one with {flag('test_images')}, or train with {flag('classify', 0)}",
        status,
    )


def _named_test_set(test: Dataset, training: Dataset | None, manifest: SplitManifest) -> Dataset:
    # A cross-validated image has its out-of-fold answer on record. A copy of one has none.
    has_answer = manifest.roles_of(test.fingerprints) == Role.CROSS_VALIDATED
    is_known = (known_roles(test, manifest) > Role.TEST) & ~has_answer
    is_trained = manifest.roles_of(training.fingerprints) >= Role.VALIDATION if training else None
    return drop_training_duplicates(test, is_known, training, is_trained)


def _held_out(training: Dataset, manifest: SplitManifest) -> NDArray[np.bool_]:
    """Choose the images that were test images before, or else those that are new to the network."""
    if manifest.is_complete and not len(manifest):  # an untrained network gets what a new run would hold out
        new = np.zeros(len(training), np.uint8)
        chosen = (
            assign_roles(training.labels, training.groups, new, holds_out_test=True, validation=0)
            == Role.TEST
        )
        if not chosen.any():
            raise no_test_set(training, NONE_SPARE)
        log.info(f"No test set was found: holding out {chosen.sum():,} images")
        return np.asarray(chosen)

    own, known = manifest.roles_of(training.fingerprints), known_roles(training, manifest)
    chosen = (own == known) & np.isin(own, (Role.TEST, Role.CROSS_VALIDATED))
    if not chosen.any():
        if not manifest.is_complete:
            raise no_test_set(training, NO_RECORD)
        chosen = inherit_roles(known, training.groups) <= Role.TEST
    if not chosen.any():
        raise no_test_set(training, TRAINED_ON)
    if (own[chosen] == Role.CROSS_VALIDATED).any():
        log.info(
            f"No test set was found: {chosen.sum():,} images have the answers that they got while held out"
        )
    else:
        log.info(
            f"No test set was found: holding out {chosen.sum():,} images, that the network has not trained on"
        )
    return np.asarray(chosen)
