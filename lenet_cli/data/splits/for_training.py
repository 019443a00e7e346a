"""Splitting the data for a run that trains, so that no scored image has any influence on the weights."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.for_testing import NO_RECORD, NONE_SPARE, TRAINED_ON, held_out_part, no_test_set
from lenet_cli.data.splits.groups import copies_in, grouped, log_groups
from lenet_cli.data.splits.holdout import NO_FOLD, assign_roles, make_folds, validation_count
from lenet_cli.data.splits.known_roles import drop_training_duplicates, known_roles, without_copies
from lenet_cli.data.splits.splits import Splits
from lenet_cli.data.splits.train_size import images_to_leave_out
from lenet_cli.model.manifest import Role, Roles, SplitManifest, is_held_out
from lenet_cli.system.arrays import among
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

DEFAULT_VALIDATION_SHARE = 0.1


class SplitConfig(NamedTuple):
    holds_out_test: bool = False  # whether to hold out a test set, if the data has none
    validation: float = 0  # a number of images, or a share
    picks_best_weights: bool = False  # which needs a validation set, even if nothing else gives one
    solves_class_layer: bool = False  # whether only the class layer learns, and from scratch
    train_size: int | None = None  # about how many images to train on, if not all
    cross_validates: bool = True  # where only the class layer learns


def split_for_training(data: Data, manifest: SplitManifest, config: SplitConfig) -> Splits:
    """Give every image a role. `manifest` is that of the starting network."""
    training = data.training
    assert training
    known = known_roles(training, manifest)
    named_test = _clean_test(data.test, training, manifest)
    data = Data(training, _clean_validation(data.validation, training, named_test, manifest), named_test)
    has_own_test = named_test is not None and not named_test.is_all_copies
    holds_out_test = config.holds_out_test and not has_own_test
    validation = config.validation
    if not validation and config.picks_best_weights and not data.validation:
        validation = DEFAULT_VALIDATION_SHARE

    kept = _roles_to_keep(known, data, has_own_test=has_own_test, validates=bool(validation))
    holds_out_any = holds_out_test or validation or is_held_out(kept).any()
    if holds_out_any or config.train_size:
        training = grouped(training)
    wants_folds = config.cross_validates and config.solves_class_layer
    may_cross_validate = wants_folds and holds_out_test and not (validation or named_test)
    if may_cross_validate and config.train_size:
        # Folds score the images that they train on, so each size would be scored on other images.
        log.info(f"With {flag('train_size')}, one test set serves every size, in place of cross-validation")
    elif may_cross_validate:
        folded = _cross_validated(training, kept, manifest)
        if folded:
            return folded
    if validation and named_test and named_test.is_published:  # which may repeat training images
        kept[among(training.fingerprints, np.sort(named_test.fingerprints))] = Role.TRAIN
    roles = np.full(len(training), Role.TRAIN, np.uint8)
    if holds_out_any:
        roles = _assign(training, kept, manifest, holds_out_test=holds_out_test, validation=validation)
    left_out = images_to_leave_out(training, roles, config.train_size) if config.train_size else None

    splits = _as_splits(data._replace(training=training), roles, manifest, left_out)
    splits = replace(splits, validation_picks_weights=config.picks_best_weights)
    has_met_held_out = _has_met_any(known[roles != Role.TRAIN], (data.validation, named_test), manifest)
    if config.solves_class_layer or has_met_held_out:
        solved = manifest.with_class_layer_solved()
        return replace(splits, earlier=solved, solves_class_layer_first=has_met_held_out)
    return replace(splits, earlier=manifest.with_class_layer_kept())


def split_as_before(
    data: Data, manifest: SplitManifest, roles: Roles, left_out: NDArray[np.bool_] | None
) -> Splits:
    """Split the data for a resumed run, whose training images have these `roles` or were `left_out`."""
    training = data.training
    assert training
    if left_out is not None and len(left_out) != len(training):
        left_out = None  # this is other data, which the run refuses by its fingerprint
    named_test = _clean_test(data.test, training, manifest)
    is_cross_validated = roles == Role.CROSS_VALIDATED
    if is_cross_validated.any() or (roles == Role.TEST).any():
        training = grouped(training)
    if is_cross_validated.any() and not named_test:
        test = held_out_part(training, is_cross_validated, "cross-validated")
        return Splits(Data(training, None, test), manifest, roles)
    validation = _clean_validation(data.validation, training, named_test, manifest)
    return _as_splits(Data(training, validation, named_test), roles, manifest, left_out)


def _clean_test(test: Dataset | None, training: Dataset, manifest: SplitManifest) -> Dataset | None:
    if not test:
        return None
    is_known = known_roles(test, manifest) >= Role.VALIDATION
    return drop_training_duplicates(test, is_known, training, is_trained=None)


def _clean_validation(
    validation: Dataset | None, training: Dataset, test: Dataset | None, manifest: SplitManifest
) -> Dataset | None:
    if not validation:
        return None
    copies = (known_roles(validation, manifest) == Role.TRAIN) | copies_in(validation, training)
    if test:
        copies |= copies_in(validation, test)
    return without_copies(validation, copies, "validation", "training or test")


def _roles_to_keep(known: Roles, data: Data, *, has_own_test: bool, validates: bool) -> Roles:
    """Return the known roles, with NEW for the images that are free to be split again."""
    assert data.training
    is_free = known == Role.CROSS_VALIDATED
    # Where the data names its splits, the user has said that these are training images.
    if has_own_test or data.training.is_verbatim:
        is_free |= known == Role.TEST
    if not validates and (data.validation or data.training.is_verbatim):
        is_free |= known == Role.VALIDATION
    if is_held_out(known).all():  # or there would be nothing to train on
        log.info("The network was only ever tested or validated on these images, so they are split anew")
        is_free |= known == Role.TEST
        return np.where(is_free, Role.NEW, Role.TRAIN).astype(np.uint8)
    return np.where(is_free, Role.NEW, known).astype(np.uint8)


def _cross_validated(training: Dataset, kept: Roles, manifest: SplitManifest) -> Splits | None:
    """Fold the images that the frozen layers have never trained on, unless some have a role to keep."""
    if not manifest.is_complete or is_held_out(kept).any():
        return None
    folds = make_folds(training.labels, training.groups, kept)
    if folds.max() < 1:
        return None
    log_groups(training, "No test set was found: cross-validating")
    is_folded = folds != NO_FOLD
    roles = np.where(is_folded, Role.CROSS_VALIDATED, Role.TRAIN).astype(np.uint8)
    test = held_out_part(training, is_folded, "cross-validated")
    return Splits(Data(training, None, test), manifest.with_class_layer_solved(), roles, folds)


def _assign(
    training: Dataset, kept: Roles, manifest: SplitManifest, *, holds_out_test: bool, validation: float
) -> Roles:
    """Return the role of every training image, or refuse if a set that is needed would be empty."""
    roles = assign_roles(
        training.labels,
        training.groups,
        kept,
        holds_out_test=holds_out_test and manifest.is_complete,
        validation=validation,
    )
    cause = TRAINED_ON if (kept == Role.TRAIN).any() else NONE_SPARE
    test_images = int((roles == Role.TEST).sum())
    if holds_out_test and not test_images:
        status = Exit.BAD_INPUT if manifest.is_complete and cause == NONE_SPARE else Exit.BAD_TEST_DATA
        raise no_test_set(training, cause if manifest.is_complete else NO_RECORD, status)
    if holds_out_test:
        log_groups(training, f"No test set was found: holding out {test_images:,} images")
    elif test_images:
        log.info(f"{test_images:,} images are the network's test images, so they are not trained on")
    if validation:
        _require_validation(training, roles, validation, cause)
        if not manifest.is_complete:
            log.warning(f"{NO_RECORD}, so its validation error may be too low")
    return roles


def _require_validation(training: Dataset, roles: Roles, validation: float, cause: str) -> None:
    images = int((roles != Role.TEST).sum())
    count = validation_count(validation, images)
    if count >= images:
        raise LenetError(
            f"{flag('validation')}: {count:,} leaves none of the {images:,} images to train on; "
            f"try {images // 10:,}"
        )
    if not (roles == Role.VALIDATION).any():
        raise LenetError(
            f"{training.source}: no validation set can be held out, since {cause}; give the data a "
            f"validation split, or train without {flag('validation')}, {flag('keep_best')} and "
            f"{flag('patience')}"
        )


def _as_splits(
    data: Data, roles: Roles, manifest: SplitManifest, left_out: NDArray[np.bool_] | None
) -> Splits:
    """Move the test images and those that are left out from the training set, which uses it up."""
    training, validation, test = data
    assert training
    is_used = np.ones(len(roles), bool) if left_out is None else ~left_out
    is_test = is_used & (roles == Role.TEST)
    if is_test.any() and (not test or test.is_all_copies):
        copies = test.copies if test else training.copies
        test = replace(held_out_part(training, is_test, "held out"), copies=copies)
    stays = is_used & ~is_test
    if not stays.all():
        is_ours = bool(training.files)  # arrays belong to the caller, and must stay as they are
        training = training.subset(np.flatnonzero(stays), in_place=is_ours)
        roles = roles[stays]
    if (roles == Role.VALIDATION).any():
        validation = training.subset(np.flatnonzero(roles == Role.VALIDATION))
    return Splits(Data(training, validation, test), manifest, roles, left_out=left_out)


def _has_met_any(held_out: Roles, named: tuple[Dataset | None, ...], manifest: SplitManifest) -> bool:
    """Tell whether the class layer has met any held-out image. `held_out` are their roles before the run."""
    if not (manifest.roles == Role.CROSS_VALIDATED).any():
        return False
    roles = [held_out, *(known_roles(dataset, manifest) for dataset in named if dataset)]
    return bool((np.concatenate(roles) == Role.CROSS_VALIDATED).any())
