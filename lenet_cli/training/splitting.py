"""Splitting a run's images into training, validation and test sets. The rules are in `data/splits/`."""

import logging

import numpy as np

from lenet_cli.config.flags import Config
from lenet_cli.data.checks import check_images
from lenet_cli.data.dataset import Data
from lenet_cli.data.loading import LoadedData
from lenet_cli.data.splits.for_training import SplitConfig, split_as_before, split_for_training
from lenet_cli.data.splits.splits import Splits
from lenet_cli.evaluation.setup import saved_test_set
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.arrays import isin_sorted
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag
from lenet_cli.training.solvers import solver_type

log = logging.getLogger(__name__)


def split_data(
    config: Config, start: StartingPoint, loaded: LoadedData, *, trains: bool, holds_out_test: bool
) -> Splits:
    """Return the run's splits, after checking their images.

    With `holds_out_test`, data that has no test set gives up some of its training images for one.
    """
    if trains:
        splits = _split_to_train(config, start, loaded, holds_out_test=holds_out_test)
    else:
        splits = _split_to_test(start, loaded, holds_out_test=holds_out_test)
    test = splits.data.test
    if test and test.is_all_copies:
        log.warning(_all_copies_message(test.source))
    check_images(splits.data if trains else Data(test=test))
    return splits


def _split_to_train(
    config: Config, start: StartingPoint, loaded: LoadedData, *, holds_out_test: bool
) -> Splits:
    data = loaded.data
    if not data.training:
        raise LenetError(f"there are no images to train on; give them, or use {flag('iterations', 0)}")
    if start.checkpoint:
        roles = start.checkpoint.roles_of(data.training.fingerprints, data.training.labels)
        return split_as_before(data, start.manifest, roles, start.checkpoint.left_out)
    split_config = SplitConfig(
        holds_out_test=holds_out_test,
        validation=config.validation,
        picks_best_weights=config.keep_best or config.patience > 0,
        solves_class_layer=solver_type(config).solves_class_layer,
        train_size=config.train_size,
        cross_validates=config.cross_validate,
    )
    return split_for_training(data, start.manifest_for(loaded), split_config)


def _split_to_test(start: StartingPoint, loaded: LoadedData, *, holds_out_test: bool) -> Splits:
    """Return the splits of a run that does not train. It tests on the images that its network held out."""
    data = loaded.data
    has_test_images = data.test or (data.training and holds_out_test)
    if not has_test_images:
        return Splits(data, start.manifest)
    test = saved_test_set(start, loaded)
    if test.is_all_copies and holds_out_test:
        advice = f"name others with {flag('test_images')}"
        raise LenetError(f"{_all_copies_message(test.source)}; {advice}", Exit.BAD_TEST_DATA)
    training = data.training
    if training and not data.test:  # the test images were taken from the training set
        is_test = isin_sorted(training.fingerprints, np.sort(test.fingerprints))
        others = np.flatnonzero(~is_test)
        training = training.subset(others) if len(others) else None
    return Splits(Data(training, data.validation, test), start.manifest)


def _all_copies_message(source: str) -> str:
    return f"{source}: every test image is a training image or a copy of one, so there is no test error"
