"""Splitting the data for a run that trains, so that no scored image has any influence on the weights."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.splits.copies import copies_in, drop_training_duplicates, without_copies
from lenet_cli.data.splits.for_testing import (
    NO_RECORD,
    NONE_SPARE,
    TRAINED_ON,
    held_out_part,
    no_test_set_error,
)
from lenet_cli.data.splits.groups import log_groups, with_groups
from lenet_cli.data.splits.holdout import NO_FOLD, assign_roles, make_folds, validation_count
from lenet_cli.data.splits.known_roles import known_roles
from lenet_cli.data.splits.splits import Splits
from lenet_cli.data.splits.train_size import images_to_leave_out
from lenet_cli.model.manifest import SplitManifest, SplitRole, SplitRoles, is_held_out
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

DEFAULT_VALIDATION_SHARE = 0.1


class SplitConfig(NamedTuple):
    """The settings of a run that affect how its data is split."""

    holds_out_test: bool = False  # whether to hold out a test set, if the data has none
    validation: float = 0  # how much to hold out for validation: a number of images, or a share
    picks_best_weights: bool = False  # whether the run keeps its best weights, and so needs a validation set
    solves_class_layer: bool = False  # whether only the class layer learns, and from scratch
    train_size: int | None = None  # about how many images to train on, if not all
    cross_validates: bool = True  # whether folds may replace the test set, if only the class layer learns


def split_for_training(data: Data, manifest: SplitManifest, config: SplitConfig) -> Splits:
    """Split the data into training, validation and test sets. `manifest` is that of the starting network."""
    training = data.training
    assert training
    known = known_roles(training, manifest)
    own_test = _test_without_copies(data.test, training, manifest)
    own_validation = _validation_without_copies(data.validation, training, own_test, manifest)
    data = Data(training, own_validation, own_test)
    config = _fit_to_data(config, data)

    roles = _roles_to_keep(known, data, config)
    holds_out_any = config.holds_out_test or config.validation or is_held_out(roles).any()
    if holds_out_any or config.train_size:
        training = with_groups(training)
        data = data._replace(training=training)

    if _may_cross_validate(config, data):
        cross_validated = _cross_validate(training, roles, manifest)
        if cross_validated:
            return cross_validated

    if config.validation and own_test and own_test.is_published:
        # A published test set keeps its copies of training images, so none of those may validate.
        roles[isin_sorted(training.fingerprints, np.sort(own_test.fingerprints))] = SplitRole.TRAIN
    if holds_out_any:
        roles = _hold_out(training, roles, manifest, config)
    else:
        roles = np.full(len(training), SplitRole.TRAIN, np.uint8)
    left_out = images_to_leave_out(training, roles, config.train_size) if config.train_size else None
    splits = _build_splits(data, roles, manifest, left_out)

    # A cross-validated class layer was fitted to all its images. It must forget any that are now held out.
    must_forget = _any_was_cross_validated(known[roles != SplitRole.TRAIN], data, manifest)
    is_solved_anew = config.solves_class_layer or must_forget
    return replace(
        splits,
        earlier=manifest.with_class_layer_solved() if is_solved_anew else manifest.with_class_layer_kept(),
        refits_class_layer=must_forget,
        validation_picks_weights=config.picks_best_weights,
    )


def split_as_before(
    data: Data, manifest: SplitManifest, roles: SplitRoles, left_out: NDArray[np.bool_] | None
) -> Splits:
    """Split the data for a resumed run, whose training images have these `roles` or were `left_out`."""
    training = data.training
    assert training
    if left_out is not None and len(left_out) != len(training):
        left_out = None  # this is other data, which the run refuses by its fingerprint
    own_test = _test_without_copies(data.test, training, manifest)
    is_cross_validated = roles == SplitRole.CROSS_VALIDATED
    if is_cross_validated.any() or (roles == SplitRole.TEST).any():
        training = with_groups(training)
    if is_cross_validated.any() and not own_test:
        test = held_out_part(training, is_cross_validated, "cross-validated")
        return Splits(Data(training, None, test), manifest, roles)
    validation = _validation_without_copies(data.validation, training, own_test, manifest)
    return _build_splits(Data(training, validation, own_test), roles, manifest, left_out)


def _test_without_copies(test: Dataset | None, training: Dataset, manifest: SplitManifest) -> Dataset | None:
    """Return the data's own test set, without images that this run or an earlier one learns from."""
    if not test:
        return None
    is_known = known_roles(test, manifest) >= SplitRole.VALIDATION
    return drop_training_duplicates(test, is_known, training, is_trained=None)


def _validation_without_copies(
    validation: Dataset | None, training: Dataset, test: Dataset | None, manifest: SplitManifest
) -> Dataset | None:
    """Return the data's own validation set, without copies of training or test images."""
    if not validation:
        return None
    was_trained_on = known_roles(validation, manifest) == SplitRole.TRAIN
    is_copy = was_trained_on | copies_in(validation, training)
    if test:
        is_copy |= copies_in(validation, test)
    return without_copies(validation, is_copy, set_name="validation", copies_of="training or test")


def _has_usable_test(data: Data) -> bool:
    return data.test is not None and not data.test.is_all_copies


def _fit_to_data(config: SplitConfig, data: Data) -> SplitConfig:
    """Return the config with what must really be held out, given the sets that the data has already."""
    if _has_usable_test(data):
        config = config._replace(holds_out_test=False)
    if config.picks_best_weights and not config.validation and not data.validation:
        config = config._replace(validation=DEFAULT_VALIDATION_SHARE)
    return config


def _roles_to_keep(known: SplitRoles, data: Data, config: SplitConfig) -> SplitRoles:
    """Return the known roles, with NEW for the images that are free to be split again."""
    assert data.training
    is_free = known == SplitRole.CROSS_VALIDATED
    # Where the data names its splits, the user has said that these are training images.
    if not config.holds_out_test and (_has_usable_test(data) or data.training.is_benchmark_format):
        is_free |= known == SplitRole.TEST
    if not config.validation and (data.validation or data.training.is_benchmark_format):
        is_free |= known == SplitRole.VALIDATION
    if is_held_out(known).all():  # keeping every role would leave nothing to train on
        log.info("The network was only ever tested or validated on these images, so they are split anew")
        is_free |= known == SplitRole.TEST
        return np.where(is_free, SplitRole.NEW, SplitRole.TRAIN).astype(np.uint8)
    return np.where(is_free, SplitRole.NEW, known).astype(np.uint8)


def _may_cross_validate(config: SplitConfig, data: Data) -> bool:
    """Tell whether folds may replace a held-out test set. Say so if only `--train_size` prevents it."""
    wants_folds = config.cross_validates and config.solves_class_layer and config.holds_out_test
    if not wants_folds or config.validation or data.test:
        return False
    if config.train_size:
        # Folds score the images that they train on, so each size would be scored on other images.
        log.info(f"With {flag('train_size')}, one test set serves every size, in place of cross-validation")
        return False
    return True


def _cross_validate(training: Dataset, kept_roles: SplitRoles, manifest: SplitManifest) -> Splits | None:
    """Divide the images that the frozen layers have never trained on into folds.

    Return None if some images must stay held out, if the record is incomplete, or if there is only one fold.
    """
    if not manifest.is_complete or is_held_out(kept_roles).any():
        return None
    folds = make_folds(training.labels, training.groups, kept_roles)
    if folds.max() < 1:
        return None
    log_groups(training, "No test set was found: cross-validating")
    has_fold = folds != NO_FOLD
    roles = np.where(has_fold, SplitRole.CROSS_VALIDATED, SplitRole.TRAIN).astype(np.uint8)
    test = held_out_part(training, has_fold, "cross-validated")
    return Splits(Data(training, None, test), manifest.with_class_layer_solved(), roles, folds)


def _hold_out(
    training: Dataset, kept_roles: SplitRoles, manifest: SplitManifest, config: SplitConfig
) -> SplitRoles:
    """Return the role of every training image, or refuse if a set that is needed would be empty."""
    roles = assign_roles(
        training.labels,
        training.groups,
        kept_roles,
        # Without a complete record, the network may have trained on any of the new images.
        holds_out_test=config.holds_out_test and manifest.is_complete,
        validation=config.validation,
    )
    cause_if_empty = TRAINED_ON if (kept_roles == SplitRole.TRAIN).any() else NONE_SPARE
    test_count = int((roles == SplitRole.TEST).sum())
    if config.holds_out_test:
        _require_test(training, test_count, manifest, cause_if_empty)
        log_groups(training, f"No test set was found: holding out {test_count:,} images")
    elif test_count:
        log.info(f"{test_count:,} images are the network's test images, so they are not trained on")
    if config.validation:
        _require_validation(training, roles, config.validation, cause_if_empty)
        if not manifest.is_complete:
            log.warning(f"{NO_RECORD}, so its validation error may be too low")
    return roles


def _require_test(training: Dataset, test_count: int, manifest: SplitManifest, cause: str) -> None:
    """Refuse a test set that is empty."""
    if test_count:
        return
    if not manifest.is_complete:
        cause = NO_RECORD
    status = Exit.BAD_INPUT if cause == NONE_SPARE else Exit.BAD_TEST_DATA
    raise no_test_set_error(training, cause, status)


def _require_validation(training: Dataset, roles: SplitRoles, validation: float, cause: str) -> None:
    """Refuse a validation set that would take every image, or that is empty."""
    available = int((roles != SplitRole.TEST).sum())
    count = validation_count(validation, available)
    if count >= available:
        raise LenetError(
            f"{flag('validation')}: {count:,} leaves none of the {available:,} images to train on; "
            f"try {available // 10:,}"
        )
    if not (roles == SplitRole.VALIDATION).any():
        raise LenetError(
            f"{training.source}: no validation set can be held out, since {cause}; give the data a "
            f"validation split, or train without {flag('validation')}, {flag('keep_best')} and "
            f"{flag('patience')}"
        )


def _build_splits(
    data: Data, roles: SplitRoles, manifest: SplitManifest, left_out: NDArray[np.bool_] | None
) -> Splits:
    """Take the test images and the unused ones out of the training set, and copy the validation images.

    To save memory this may overwrite the images of `data.training`, which must not be used afterwards.
    """
    training, validation, test = data
    assert training
    is_used = np.ones(len(roles), bool) if left_out is None else ~left_out
    is_test = is_used & (roles == SplitRole.TEST)
    if is_test.any() and (not test or test.is_all_copies):
        copies = test.copies if test else training.copies
        test = replace(held_out_part(training, is_test, "held out"), copies=copies)
    stays = is_used & ~is_test
    if not stays.all():
        is_from_files = bool(training.files)  # arrays belong to the caller, and must stay as they are
        training = training.subset(np.flatnonzero(stays), in_place=is_from_files)
        roles = roles[stays]
    is_validation = roles == SplitRole.VALIDATION
    if is_validation.any():
        validation = training.subset(np.flatnonzero(is_validation))
    return Splits(Data(training, validation, test), manifest, roles, left_out=left_out)


def _any_was_cross_validated(held_out_roles: SplitRoles, data: Data, manifest: SplitManifest) -> bool:
    """Tell whether an earlier run cross-validated any image that this run validates or tests on.

    `held_out_roles` are the earlier roles of the images that this run takes from the training set.
    """
    if not (manifest.roles == SplitRole.CROSS_VALIDATED).any():
        return False
    roles = [known_roles(dataset, manifest) for dataset in (data.validation, data.test) if dataset]
    return bool((np.concatenate([held_out_roles, *roles]) == SplitRole.CROSS_VALIDATED).any())
