"""Saying what the data is, and noticing data on which a result would mean nothing."""

import logging

from lenet_cli.data.classes import trained_classes
from lenet_cli.data.dataset import Data, Dataset, describe_shape
from lenet_cli.data.names import listed
from lenet_cli.data.samples import Layout
from lenet_cli.images.levels import peak_if_dark
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import Exit, LenetError
from lenet_cli.system.flags import flag

_MOST_UNKNOWN = 0.9  # the share of a test set whose classes the network may lack
_MOST_CLASSES = 100  # that `announce` lists by name

log = logging.getLogger(__name__)


def announce(layout: Layout, data: Data) -> None:
    """Log the size and the source of each split, the classes, and the files that are not used."""
    for name, dataset in zip(("Training", "Validation", "Test"), data, strict=True):
        if dataset:
            size = describe_shape(dataset.shape)
            log.info(f"{name} data: {len(dataset):,} images of {size} from {dataset.source}")
    if dataset := data.training or data.test:
        counts = [
            f"{dataset.class_name(label)} ({count:,})" for label, count in dataset.class_counts().items()
        ]
        log.info(f"{len(counts):,} classes: {listed(counts, _MOST_CLASSES)}")
        if unused := layout.unused():
            log.info("Left unused: %s", listed(unused))


def check_images(data: Data) -> None:
    """Refuse a training set of one class, and warn of dark images that the network's levels leave dark."""
    if data.training and len(data.training.class_counts()) == 1:
        name = data.training.class_name(int(data.training.labels[0]))
        raise LenetError(
            f"{data.training.source}: every training image is of one class ({name!r}), "
            "so there is nothing to learn; check the labels, or add a second class"
        )
    dataset = data.training or data.test
    peak = peak_if_dark(dataset.images) if dataset else None
    if dataset and peak is not None:
        advice = (
            f"{flag('pixel_max', peak)} scales them so that {peak} is white" if peak else "check the files"
        )
        log.warning(
            f"{dataset.source}: the images are nearly black, with no pixel above {peak} of 255; {advice}"
        )


def check_training_classes(training: Dataset, weights: Weights) -> None:
    """Warn if a trained network goes on training without some of its classes."""
    counts = training.class_counts()
    absent = [name for label, name in trained_classes(weights).items() if label not in counts]
    if absent:
        log.warning(
            f"the data has no images of {listed(absent)}, so the network may forget them, and will be unsure "
            "of them; to keep a class, add some of its images"
        )


def check_test_classes(data: Data, weights: Weights) -> None:
    """Warn of held-out classes that the network lacks, and refuse a set that has hardly any others."""
    known = trained_classes(weights)
    for name, dataset in (("validation", data.validation), ("test", data.test)):
        counts = dataset.class_counts() if dataset else {}
        unknown = [label for label in counts if label not in known]
        if not (dataset and unknown):
            continue
        names = listed([repr(dataset.class_name(label)) for label in unknown], 10)
        count = sum(counts[label] for label in unknown)
        if known and count > _MOST_UNKNOWN * len(dataset):
            raise LenetError(
                f"{dataset.source}: {count:,} of the {len(dataset):,} {name} images are of classes never "
                f"seen in training ({names}), where the classes are {listed([*known.values()], 3)}; give "
                f"them those names, or if they have no labels, leave them out with {flag('exclude')}",
                Exit.BAD_TEST_DATA,
            )
        log.warning(
            f"the {name} set has classes never seen in training ({names}), "
            "so their images will count as errors"
        )
