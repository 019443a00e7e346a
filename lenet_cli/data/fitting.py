"""The classes of a run's network, and giving its data the network's numbers for them."""

from dataclasses import replace

from lenet_cli.data.classes import adopted_names, match_classes, names_after_training, padded_names, renames
from lenet_cli.data.dataset import Data, Dataset
from lenet_cli.data.names import is_number
from lenet_cli.data.sources import Sources
from lenet_cli.model.metadata import MIN_CLASSES, ModelMetadata
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError


def with_classes(
    metadata: ModelMetadata, data: Data, network: Weights | None, sources: Sources, trains: bool
) -> ModelMetadata:
    """Training takes them from the data, and every other use from the network."""
    if not (dataset := data.training or data.test):
        return metadata
    counts = dataset.class_counts()
    if not network:
        outputs = len(dataset.class_names or ()) or max(MIN_CLASSES, *counts)
        untrained = tuple(label for label in range(outputs) if label not in counts) if trains else ()
        return replace(metadata, class_names=dataset.class_names, untrained_classes=untrained)
    names, classes = metadata.class_names, network.model.classes
    if not names or (sources.class_names and renames(dataset, names)):
        names = adopted_names(dataset, classes) or names
    if not names and sources.class_names and not dataset.numbered:  # they say which output each class has
        from lenet_cli.data.formats.class_lists import parse_class_names

        given = parse_class_names(sources.class_names, sources.encoding)
        names = padded_names(given, classes)
    if not trains:
        return replace(metadata, class_names=names)
    names = names_after_training(dataset, names, classes)
    numbers = {int(name) for name in map(dataset.class_name, counts) if is_number(name)}
    untrained = tuple(label for label in metadata.untrained_classes if label not in numbers and not names)
    return replace(metadata, class_names=names, untrained_classes=untrained)


def fit_data(data: Data, weights: Weights) -> Data:
    """Return the data with the network's numbers for its classes."""
    names, classes = weights.metadata.class_names, weights.model.classes
    return Data(*(match_classes(dataset, names, classes) if dataset else None for dataset in data))


def require_classes(dataset: Dataset, classes: int) -> None:
    if (largest := int(dataset.labels.max())) >= classes:
        raise LenetError(
            f"{dataset.source}: "
            f"the network has no class {dataset.class_name(largest)!r} among its {classes:,}; "
            "correct or remove that class, or train a new network"
        )
