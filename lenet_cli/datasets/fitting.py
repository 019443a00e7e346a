"""The record of a run, and making its data fit the network that has that record."""

import logging
from dataclasses import replace
from typing import Any

from lenet_cli.datasets.classes import adopted_names, match_classes, names_after_training, renames
from lenet_cli.datasets.dataset import Data, Dataset, describe
from lenet_cli.datasets.layout.parts import Layout
from lenet_cli.datasets.names import is_number, listed
from lenet_cli.datasets.sizing import Sizing
from lenet_cli.datasets.sources import Needs, Sources, as_test_data
from lenet_cli.model.layers.base import Shape
from lenet_cli.model.record import MIN_CLASSES, MNIST_SHAPE, Record
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import Exit, LenetError

log = logging.getLogger(__name__)


def record_for(data: Data, network: Weights | None, sources: Sources, trains: bool) -> Record:
    """Training takes it from the data, and every other use from the network."""
    size, fit, _ = Sizing.of(sources, network.record if network else None)
    if not (dataset := data.training or data.test):
        return network.record if network else Record((1, *size) if size else MNIST_SHAPE, fit=fit)
    counts = dataset.class_counts()
    if not network:
        outputs = len(dataset.class_names or ()) or max(MIN_CLASSES, *counts)
        untrained = tuple(label for label in range(outputs) if label not in counts) if trains else ()
        return Record(
            dataset.shape, dataset.class_names, dataset.preparation, sources.pixel_max, untrained, fit
        )
    record, classes = network.record, network.model.classes
    if not record.class_names or (sources.class_names and renames(dataset, record.class_names)):
        record = replace(record, class_names=adopted_names(dataset, classes) or record.class_names)
    if not trains:
        return record
    names = names_after_training(dataset, record.class_names, classes)
    numbers = {int(name) for name in map(dataset.class_name, counts) if is_number(name)}
    untrained = tuple(label for label in record.untrained_classes if label not in numbers and not names)
    return Record(
        record.shape, names, dataset.preparation, sources.pixel_max or record.pixel_max, untrained, fit
    )


def fit_data(data: Data, weights: Weights, is_new: bool) -> Data:
    """With the network's numbers for the classes. `is_new`: it was made for this data."""
    whose = "the training images" if is_new else "the network's"

    def fitted(dataset: Dataset | None, what: str) -> Dataset | None:
        if dataset is None:
            return None
        require_shape(
            dataset.shape,
            weights.record.shape,
            f"{dataset.source}: the {what} images",
            whose,
            flags_help=True,
        )
        return match_classes(dataset, weights.record.class_names, weights.model.classes)

    if training := fitted(data.training, "train"):
        require_classes(training, weights.model.classes)
    validation = fitted(data.validation, "validation")
    with as_test_data():
        return Data(training, validation, fitted(data.test, "test"))


def require_shape(
    shape: Any, wanted: Shape, what: str, whose: str = "the network's", flags_help: bool = False
) -> None:
    if shape != wanted:
        cure = "give images of one size" + ", or resize them with --fit=stretch" * flags_help
        if shape[0] != wanted[0]:
            cure = "give images of one size, and all grey or all in colour"
        raise LenetError(f"{what} are {describe(shape)}, and {whose} are {describe(wanted)}; {cure}")


def require_classes(dataset: Dataset, classes: int) -> None:
    if (largest := int(dataset.labels.max())) >= classes:
        raise LenetError(
            f"{dataset.source}: "
            f"the network has no class {dataset.class_name(largest)!r} among its {classes:,}; "
            "correct or remove that class, or train a new network"
        )


def suits_mnist(record: Record) -> bool:
    takes_its_size = record.shape == MNIST_SHAPE or (record.shape[0] == 1 and record.fit is not None)
    return takes_its_size and all(map(is_number, (record.class_names or ())[:10]))


def require_own_data(layout: Layout, record: Record | None, needs: Needs) -> None:
    """The bundled MNIST is the default only for a network that may be one of digits."""
    if not (any(needs) and layout.is_default and record):
        return
    flags = f"--data_dir or --{'train' if needs.training else 'test'}_images"
    if not suits_mnist(record):
        classes = f" of {listed(list(record.class_names), 3)}" if record.class_names else ""
        raise LenetError(
            f"the network is for {describe(record.shape)} images{classes}, and with no data flags it would "
            f"be given the bundled MNIST; name its data with {flags}",
            Exit.BAD_INPUT if needs.training else Exit.BAD_TEST_DATA,
        )
    if record.preparation != "strokes" or record.untrained_classes or 0 < len(record.class_names or ()) < 10:
        log.warning(
            "with no data flags the network is given the bundled MNIST, and it seems to be for other images; "
            f"name its data with {flags}"
        )
