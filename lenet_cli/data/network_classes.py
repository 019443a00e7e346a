"""Deciding the class names of a run's network, and renumbering the data's classes to match."""

from dataclasses import replace

from lenet_cli.data.classes import (
    match_classes,
    match_names,
    names_after_training,
    padded_names,
)
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.names import is_number
from lenet_cli.data.sources import Sources
from lenet_cli.model.metadata import MIN_CLASSES, ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError


def with_classes(
    metadata: ModelMetadata, data: Data, network: Weights | None, sources: Sources, trains: bool
) -> ModelMetadata:
    """Return the metadata with its classes: the data's for training, and the network's for other uses."""
    dataset = data.training or data.test
    if not dataset:
        return metadata
    counts = dataset.class_counts()
    if not network:
        outputs = len(dataset.class_names or ()) or max(MIN_CLASSES, *counts)
        untrained = tuple(label for label in range(outputs) if label not in counts) if trains else ()
        return replace(metadata, class_names=dataset.class_names, untrained_classes=untrained)
    classes = network.model.classes
    names = _names_before_training(metadata, dataset, sources, classes)
    if not trains:
        return replace(metadata, class_names=names)
    names = names_after_training(dataset, names, classes)
    if names:  # an untrained output then has an empty name instead
        return replace(metadata, class_names=names, untrained_classes=())
    numbers = {int(name) for name in map(dataset.class_name, counts) if is_number(name)}
    untrained = tuple(label for label in metadata.untrained_classes if label not in numbers)
    return replace(metadata, class_names=names, untrained_classes=untrained)


def _names_before_training(
    metadata: ModelMetadata, dataset: Dataset, sources: Sources, classes: int
) -> tuple[str, ...] | None:
    """Return a saved network's class names: its own, or those of the set or of `--class_names`."""
    names = metadata.class_names
    if dataset.numbered and dataset.class_names and not names:  # as from a list beside the files
        names = padded_names(dataset.class_names, classes)
    if dataset.numbered or not names:
        names = with_given_names(replace(metadata, class_names=names), sources, classes).class_names
    return names


def with_given_names(metadata: ModelMetadata, sources: Sources, classes: int) -> ModelMetadata:
    """Name a network's outputs by `--class_names`, unless that has its own names in another order."""
    if not sources.class_names:
        return metadata
    from lenet_cli.data.formats.class_lists import parse_class_names

    given = parse_class_names(sources.class_names, sources.encoding)
    matches = match_names(dict(enumerate(given)), metadata.class_names or ())
    are_numbers = given == tuple(map(str, range(len(given))))
    if are_numbers or any(index != output for index, output in matches.items()):
        return metadata
    return replace(metadata, class_names=padded_names(given, classes))


def match_data_classes(data: Data, weights: Weights) -> Data:
    """Return the data with the network's numbers for its classes."""
    names, classes = weights.metadata.class_names, weights.model.classes
    return Data(*(match_classes(dataset, names, classes) if dataset else None for dataset in data))


def require_classes(dataset: Dataset, classes: int) -> None:
    """Refuse a set with a class for which the network has no output."""
    largest = int(dataset.labels.max())
    if largest >= classes:
        raise LenetError(
            f"{dataset.source}: "
            f"the network has no class {dataset.class_name(largest)!r} among its {classes:,}; "
            "correct or remove that class, or train a new network"
        )
