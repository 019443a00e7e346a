"""Saying what the data is, and noticing data on which a result would mean nothing."""

import logging

from lenet_cli.data.classes import trained_classes
from lenet_cli.data.dataset import Data, Dataset, describe
from lenet_cli.data.names import listed
from lenet_cli.data.samples import Layout
from lenet_cli.model.manifest import Fingerprints
from lenet_cli.model.weights import Weights
from lenet_cli.system.arrays import among, in_blocks
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

_HEAVY_IMBALANCE = 5  # the largest class over the smallest
_NEARLY_BLACK = 32  # the brightest pixel
_MOST_CLASSES = 100  # that a run names

log = logging.getLogger(__name__)


def announce(layout: Layout, data: Data) -> None:
    for name, dataset in zip(("Training", "Validation", "Test"), data, strict=True):
        if dataset:
            log.info(
                f"{name} data: {len(dataset):,} images of {describe(dataset.shape)} from {dataset.source}"
            )
    if dataset := data.training or data.test:
        counts = [
            f"{dataset.class_name(label)} ({count:,})" for label, count in dataset.class_counts().items()
        ]
        log.info(f"{len(counts):,} classes: {listed(counts, _MOST_CLASSES)}")
        if unused := layout.unused():
            log.info("Left unused: %s", listed(unused))


def check_images(data: Data, balanced: bool = False) -> None:
    """Refuse a training set of one class; warn of uneven classes, and of dark images."""
    if data.training:
        _check_classes(data.training, balanced)
    if dataset := data.training or data.test:
        _check_brightness(dataset)


def check_test_sets(data: Data, weights: Weights, trained: Fingerprints) -> None:
    """Warn of classes that the network lacks, and of published test images among its sorted `trained`."""
    known_classes = trained_classes(weights)
    for name, dataset in (("validation", data.validation), ("test", data.test)):
        if not dataset:
            continue
        if unseen := [
            repr(dataset.class_name(each)) for each in dataset.class_counts() if each not in known_classes
        ]:
            log.warning(
                f"the {name} set has classes never seen in training ({listed(unseen, 10)}), "
                "so their images will count as errors"
            )
        if not dataset.is_published:
            continue
        leaked = int(among(dataset.fingerprints, trained).sum())
        if leaked:
            log.warning(
                f"{leaked:,} of the {len(dataset):,} {name} images are also training images, "
                f"so the {name} error will look better than it is"
            )


def _check_classes(training: Dataset, balanced: bool) -> None:
    counts = training.class_counts()
    largest, smallest = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
    if len(counts) == 1:
        raise LenetError(
            f"{training.source}: every training image is of one class ({training.class_name(largest)!r}), "
            "so there is nothing to learn; check the labels, or add a second class"
        )
    if counts[largest] >= _HEAVY_IMBALANCE * counts[smallest]:
        log.warning(
            f"the training classes are heavily imbalanced: {counts[largest]:,} of {len(training):,} images "
            f"({counts[largest] / len(training):.0%}) are of class {training.class_name(largest)!r} and "
            f"{counts[smallest]:,} of class {training.class_name(smallest)!r}, "
            "so a low error may mean little"
            + f"; {flag('balance', True)} draws each class equally often"
            * (not balanced)
        )


def _check_brightness(dataset: Dataset) -> None:
    peak = 0
    for block in in_blocks(dataset.images):
        if (peak := max(peak, int(block.max()))) > _NEARLY_BLACK:
            return
    cure = f"{flag('pixel_max', peak)} scales them so that {peak} is white" if peak else "check the files"
    log.warning(f"{dataset.source}: the images are nearly black, with no pixel above {peak} of 255; {cure}")
