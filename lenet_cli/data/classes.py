"""Matching the classes of a set to those of a network, by name or by number."""

import logging
from collections import defaultdict
from dataclasses import replace

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.names import is_number, listed, normalised_name
from lenet_cli.model.metadata import MAX_CLASSES, class_name
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


def match_classes(dataset: Dataset, names: tuple[str, ...] | None, classes: int) -> Dataset:
    """Renumber a set's classes as those of a network with these `names` and `classes` outputs.

    Classes that the network lacks get the numbers after its last output.
    """
    if names is None:
        if dataset.numbered:
            return dataset
        _require_mostly_numbers(dataset, classes)
    outputs = tuple(class_name(names, index) for index in range(classes))
    own = _own_names(dataset)
    matched = match_names(own, outputs)
    if names is not None and all(map(is_number, own.values())):
        matched = _match_numbers(dataset, outputs, matched)
    lacking = [label for label in own if label not in matched]
    numbers = matched | {label: classes + index for index, label in enumerate(lacking)}
    return _renumbered(dataset, numbers, (*outputs, *(own[label] for label in lacking)))


def _require_mostly_numbers(dataset: Dataset, classes: int) -> None:
    """Refuse a set whose classes have names, for a network whose classes have only numbers."""
    own = _own_names(dataset)
    with_numbers = sum(count for label, count in dataset.class_counts().items() if is_number(own[label]))
    if 2 * with_numbers <= len(dataset):
        raise LenetError(
            f"{dataset.source} has the classes {listed([*own.values()], 3)}, and the network's have only "
            f"the numbers 0 to {classes - 1}; give their names in that order with {flag('class_names')}"
        )


def _match_numbers(dataset: Dataset, outputs: tuple[str, ...], by_name: dict[int, int]) -> dict[int, int]:
    """Map each label to an output, where the set's classes are called by numbers and the network's by names.

    The numbers are read as names, or as indices of outputs: whichever accounts for more images.
    """
    own = _own_names(dataset)
    counts = dataset.class_counts()
    by_index = {label: int(name) for label, name in own.items() if int(name) < len(outputs)}
    images_by_index = sum(counts[label] for label in by_index)
    images_by_name = sum(counts[label] for label in by_name)
    if images_by_index <= images_by_name or (by_name and not dataset.numbered):
        return by_name
    if any(outputs[index] != str(index) for index in by_index.values()):
        pairs = listed([f"{index} is {outputs[index]!r}" for index in by_index.values()], 3)
        level = logging.WARNING if by_name or len(by_index) < len(own) else logging.INFO
        log.log(level, "%s: its numbers were taken for places among the classes: %s", dataset.source, pairs)
    return by_index


def trained_classes(network: Weights) -> dict[int, str]:
    """Return the index and the name of each output that the network was trained on."""
    names = network.metadata.class_names
    untrained = set(network.metadata.untrained_classes)
    return {
        index: name
        for index, name in enumerate(network.labels)
        if index not in untrained and (not names or names[index])
    }


def has_classes_of(dataset: Dataset, network: Weights) -> bool:
    """Tell whether a set has exactly the classes that the network was trained on."""
    own = _own_names(dataset)
    known = tuple(trained_classes(network).values())
    return len(own) == len(known) == len(match_names(own, known))


def shares_classes(dataset: Dataset, network: Weights) -> bool:
    """Tell whether the network was trained on any of the set's classes."""
    return bool(match_names(_own_names(dataset), tuple(trained_classes(network).values())))


def names_after_training(
    dataset: Dataset, names: tuple[str, ...] | None, classes: int
) -> tuple[str, ...] | None:
    """Return a network's class names after training on `dataset`. New classes take its unnamed outputs."""
    own = _own_names(dataset)
    if all(map(is_number, own.values())):
        return names
    outputs = list(names or map(str, range(classes)))
    taken = match_names(own, tuple(outputs))
    if names and not taken and len(own) <= classes:
        log.warning(
            "the network's classes (%s) give way to those of %s",
            listed(list(filter(None, names)), 3),
            dataset.source,
        )
        names = None
    free = [
        index
        for index, name in enumerate(outputs)
        if index not in taken.values() and (names is None or not name)
    ]
    new = [name for label, name in own.items() if label not in taken]
    for rank, index in enumerate(free):
        outputs[index] = new[rank] if rank < len(new) else ""
    return tuple(outputs)


def padded_names(names: tuple[str, ...], classes: int) -> tuple[str, ...]:
    """Return a name for each of a network's outputs, which is empty for those past the last name."""
    return (*names[:classes], *[""] * (classes - len(names)))


def with_names(dataset: Dataset, names: tuple[str, ...], source: object, *, must_cover: bool) -> Dataset:
    """Name the classes of a set that has only numbers for them, in its file or as its folders.

    With `must_cover`, it is an error if the names do not fit the set. `source` is where they come from.
    """
    own = _own_names(dataset)
    if not dataset.numbered:
        if not all(is_number(name) and int(name) < MAX_CLASSES for name in own.values()):
            if len(match_names(own, names)) == len(own) or not must_cover:
                return dataset
            raise LenetError(
                f"{source} is for numbered classes, and those of {dataset.source} have names "
                f"({listed(list(own.values()), 3)}); leave it out"
            )
        dataset = _renumbered(dataset, {label: int(name) for label, name in own.items()}, names)
    largest = int(dataset.labels.max())
    if must_cover and largest >= len(names):
        raise LenetError(
            f"{source} has {len(names):,} names, and {dataset.source} has the label {largest}; "
            "give a name for every number from 0, even one that is not used"
        )
    are_numbers = names == tuple(map(str, range(len(names))))
    return replace(dataset, class_names=None if are_numbers else names, numbered=True)


def _own_names(dataset: Dataset) -> dict[int, str]:
    """Map each label that occurs in a set to its class name."""
    return {label: dataset.class_name(label) for label in dataset.class_counts()}


def match_names(own: dict[int, str], outputs: tuple[str, ...]) -> dict[int, int]:
    """Map each label in `own` to the index of its name in `outputs`, where it has one.

    The exact name wins, since `a` may exist beside `A`. Otherwise case and Unicode form are ignored.
    """
    exact = {name: index for index, name in enumerate(outputs)}
    found = {label: exact[name] for label, name in own.items() if name in exact}
    taken = set(found.values())
    # An output that is one letter, and has its exact match, is not matched again in the other case.
    candidates = defaultdict(list)
    for index, name in enumerate(outputs):
        if index not in taken or len(name) > 1:
            candidates[normalised_name(name)].append(index)
    loose = {label: candidates[normalised_name(name)] for label, name in own.items()}
    unambiguous = {label: indices[0] for label, indices in loose.items() if len(indices) == 1}
    return unambiguous | found


def _renumbered(dataset: Dataset, numbers: dict[int, int], names: tuple[str, ...]) -> Dataset:
    table = np.zeros(max(numbers) + 1, np.int32)
    table[list(numbers)] = list(numbers.values())
    return replace(dataset, labels=table[dataset.labels], class_names=names)
