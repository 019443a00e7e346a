"""Finding the test set of a saved network."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lenet_cli.backends.choice import Hardware
from lenet_cli.data.checks import announce, check_images, check_test_classes
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.loading import (
    LoadedData,
    load_data,
    read_layout,
    sources_for_network,
    with_prepared_tests,
)
from lenet_cli.data.network_classes import match_data_classes, with_classes
from lenet_cli.data.samples import Layout
from lenet_cli.data.sources import Needs, Sources, recorded_flags, with_absolute_paths
from lenet_cli.data.splits.for_testing import choose_test_set
from lenet_cli.evaluation.comparing import shared_images
from lenet_cli.evaluation.scoring import Scorer
from lenet_cli.model.manifest import SplitManifest, SplitRole
from lenet_cli.model.weights import Weights
from lenet_cli.storage.starting_point import StartingPoint
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)

_ONLY_TEST = Needs(training=False, test=True, streams=True)
# Stored out-of-fold answers are trusted if, on a sample, the network makes hardly more mistakes than they do.
_CHECKED_IMAGES = 50
_MOST_EXTRA_MISTAKES = 4


class Evaluation(NamedTuple):
    """A saved network and its test set, ready to be scored."""

    weights: Weights
    test: Dataset  # with the network's numbers for the classes
    layout: Layout
    sources: Sources  # the data flags that the test set was found by


def set_up_evaluation(
    start: StartingPoint, sources: Sources, *, raw: bool = False, for_a_sample: bool = False
) -> Evaluation:
    """Load a network's test set.

    With `raw`, the images are only resized, and not made to look like the training images. `for_a_sample` is
    for a caller that only needs some image and reports no error, so training images will do too.
    """
    sources = sources_for_network(sources, start.weights, _ONLY_TEST)
    loaded = load_data(sources, _ONLY_TEST, start.weights)
    test = choose_test_set(loaded.data, SplitManifest()) if for_a_sample else saved_test_set(start, loaded)
    metadata = replace(loaded.metadata, preparation="resize") if raw else loaded.metadata
    data = with_prepared_tests(Data(test=test), metadata)
    if not for_a_sample:
        announce(loaded.layout, data)
        check_images(data)

    network = start.network(data.shape)
    assert network
    weights = replace(network, metadata=with_classes(metadata, data, network, sources, trains=False))
    data = match_data_classes(data, weights)
    if not for_a_sample:
        check_test_classes(data, weights)
    assert data.test
    return Evaluation(weights, data.test, loaded.layout, sources)


def set_up_other_network(other: StartingPoint, evaluation: Evaluation, *, raw: bool) -> Evaluation:
    """Set another network up on the same data, and keep the test images that the first one has too."""
    # Each network has its own preprocessing.
    sources = replace(evaluation.sources, image_size=None, fit=None, pixel_max=None)
    if not sources.has_data_flags:
        sources = with_absolute_paths(sources)
    log.info("Reading the data again, for the network of %s", flag("against"))
    try:
        rival = set_up_evaluation(other, sources, raw=raw)
    except LenetError as error:
        raise LenetError(f"{flag('against')}: {error}", error.exit_code) from None
    _, indices = shared_images(evaluation.test, rival.test)
    if not indices or evaluation.test.is_all_copies or rival.test.is_all_copies:
        raise LenetError(
            f"{flag('against')}: one network or the other has trained on each of these images; "
            f"name new ones with {flag('test_images')}",
            Exit.BAD_TEST_DATA,
        )
    if 2 * len(indices) < len(evaluation.test):
        log.info(
            f"The other network has trained on most of these images, so only {len(indices):,} are compared; "
            f"for more, name new ones with {flag('test_images')}"
        )
    return rival._replace(test=rival.test.subset(np.unique(indices)))


def saved_test_set(start: StartingPoint, loaded: LoadedData) -> Dataset:
    """Choose the test set of a network that is not going to train. It may have to read the training set."""
    data, sources = loaded.data, loaded.sources
    manifest = start.manifest_for(loaded)
    own_data = start.metadata.data if start.metadata else {}
    has_new_groups = sources.group_by and sources.group_by != own_data.get("group_by")
    if data.test and has_new_groups:
        # The manifest does not know these groups, so the training images must show theirs.
        data = data._replace(training=_read_training(start, loaded))
    test = choose_test_set(data, manifest)
    if has_new_groups and (manifest.roles_of(test.fingerprints) == SplitRole.CROSS_VALIDATED).any():
        raise LenetError(
            f"the network was cross-validated without {flag('group_by', sources.group_by)}, so its folds may "
            "have split those groups; train it again with that flag",
            Exit.BAD_TEST_DATA,
        )
    if len(test.copies) and own_data == recorded_flags(sources):
        return _test_set_of_its_run(test, manifest, start, loaded)
    return test


def _test_set_of_its_run(
    test: Dataset, manifest: SplitManifest, start: StartingPoint, loaded: LoadedData
) -> Dataset:
    """Return `test`, unless the network's run found only copies in it, and held training images out."""
    if test.is_all_copies or (manifest.roles_of(test.fingerprints) == SplitRole.TEST).all():
        training = _read_training(start, loaded)
        if training and (manifest.roles_of(training.fingerprints) == SplitRole.TEST).any():
            assert loaded.data.test
            held_out = choose_test_set(Data(training), manifest)
            return replace(held_out, copies=loaded.data.test.fingerprints)
    return test


def _read_training(start: StartingPoint, loaded: LoadedData) -> Dataset | None:
    """Return the training set, or None if it cannot be read."""
    with suppress(LenetError):  # the test set can be scored without it
        layout = replace(loaded.layout, test=None)
        return read_layout(layout, loaded.sources, _ONLY_TEST, start.weights).data.training
    return None


def require_true_to_stored_answers(weights: Weights, test: Dataset, hardware: Hardware) -> None:
    """Refuse a network that does worse on its own training images than their out-of-fold answers claim."""
    if not weights.out_of_fold:
        return
    stored = np.flatnonzero(weights.out_of_fold.has(test.fingerprints))
    if not len(stored):
        return
    stride = math.ceil(len(stored) / _CHECKED_IMAGES)
    sample = test.subset(stored[::stride])
    stored_answers = weights.out_of_fold.of(sample.fingerprints).answers
    answers, _ = Scorer(weights, hardware).best_answers(sample.images)
    claimed = (stored_answers != sample.labels).sum()
    found = (answers != sample.labels).sum()
    if found > claimed + _MOST_EXTRA_MISTAKES:
        raise LenetError(
            f"the network misreads {found} of {len(sample)} of its own training images, so the result of its "
            "cross-validation does not hold for it; restore its files, or train it again",
            Exit.BAD_TEST_DATA,
        )
