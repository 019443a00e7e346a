"""Matching the classes of a set to those of a network, by name or by number."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.names import folded, is_number, listed
from lenet_cli.model.metadata import MAX_CLASSES, class_name
from lenet_cli.model.weights import Weights
from lenet_cli.system.errors import LenetError
from lenet_cli.system.flags import flag

log = logging.getLogger(__name__)


def match_classes(dataset: Dataset, names: tuple[str, ...] | None, classes: int) -> Dataset:
    """Number the classes as a network with `classes` outputs does. Those that it lacks come after them."""
    counts, outputs = dataset.class_counts(), tuple(class_name(names, place) for place in range(classes))
    own = {label: dataset.class_name(label) for label in counts}
    by_name = match_names(own, outputs)
    if names is None:
        if dataset.numbered:
            return dataset
        if 2 * sum(count for label, count in counts.items() if is_number(own[label])) <= len(dataset):
            raise LenetError(
                f"{dataset.source} has the classes {listed([*own.values()], 3)}, and the network's have only "
                f"the numbers 0 to {classes - 1}; give their names in that order with {flag('class_names')}"
            )
    elif all(map(is_number, own.values())):
        # The numbers are names, or else places in the network's list: whichever accounts for more images.
        places = {label: int(name) for label, name in own.items() if int(name) < classes}
        if sum(map(counts.__getitem__, places)) > sum(map(counts.__getitem__, by_name)) and (
            dataset.numbered or not by_name
        ):
            if any(outputs[place] != str(place) for place in places.values()):
                pairs = listed([f"{place} is {outputs[place]!r}" for place in places.values()], 3)
                level = logging.WARNING if by_name or len(places) < len(own) else logging.INFO
                log.log(
                    level,
                    "%s: its numbers were taken for places among the classes: %s",
                    dataset.source,
                    pairs,
                )
            by_name = places
    lacking = [label for label in own if label not in by_name]
    numbers = by_name | {label: classes + place for place, label in enumerate(lacking)}
    return _renumbered(dataset, numbers, (*outputs, *(own[label] for label in lacking)))


def trained_classes(network: Weights) -> dict[int, str]:
    """The names of the outputs that it was trained on, by their places."""
    names, untrained = network.metadata.class_names, set(network.metadata.untrained_classes)
    return {
        place: name
        for place, name in enumerate(network.labels)
        if place not in untrained and (not names or names[place])
    }


def has_classes_of(dataset: Dataset, network: Weights) -> bool:
    """Whether it has just the classes that the network was trained on."""
    own, known = _own_names(dataset), tuple(trained_classes(network).values())
    return len(own) == len(known) == len(match_names(own, known))


def shares_classes(dataset: Dataset, network: Weights) -> bool:
    """Tell whether the network was trained on any of the set's classes."""
    return bool(match_names(_own_names(dataset), tuple(trained_classes(network).values())))


def names_after_training(
    dataset: Dataset, names: tuple[str, ...] | None, classes: int
) -> tuple[str, ...] | None:
    """A network's names once it has trained on `dataset`, whose new classes take its nameless outputs."""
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
        place
        for place, name in enumerate(outputs)
        if place not in taken.values() and (names is None or not name)
    ]
    new = [name for label, name in own.items() if label not in taken]
    for rank, place in enumerate(free):
        outputs[place] = new[rank] if rank < len(new) else ""
    return tuple(outputs)


def padded_names(names: tuple[str, ...], classes: int) -> tuple[str, ...]:
    """Return a name for each of a network's outputs, which is empty for those past the last name."""
    return (*names[:classes], *[""] * (classes - len(names)))


def with_names(dataset: Dataset, names: tuple[str, ...], source: object, must_cover: bool) -> Dataset:
    """Name the classes of a set that has only numbers for them, in its file or as its folders."""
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
    if must_cover and (largest := int(dataset.labels.max())) >= len(names):
        raise LenetError(
            f"{source} has {len(names):,} names, and {dataset.source} has the label {largest}; "
            "give a name for every number from 0, even one that is not used"
        )
    are_numbers = names == tuple(map(str, range(len(names))))
    return replace(dataset, class_names=None if are_numbers else names, numbered=True)


def _own_names(dataset: Dataset) -> dict[int, str]:
    return {label: dataset.class_name(label) for label in dataset.class_counts()}


def match_names(own: dict[int, str], outputs: tuple[str, ...]) -> dict[int, int]:
    """Map each label in `own` to the index of its name in `outputs`, where it has one.

    The exact name wins, since `a` may exist beside `A`. Otherwise case and Unicode form are ignored.
    """
    exact = {name: place for place, name in enumerate(outputs)}
    found = {label: exact[name] for label, name in own.items() if name in exact}
    taken = set(found.values())
    left = [
        (folded(name), place) for place, name in enumerate(outputs) if place not in taken or len(name) > 1
    ]
    counts, places = Counter(name for name, _ in left), dict(left)
    return {label: places[folded(name)] for label, name in own.items() if counts[folded(name)] == 1} | found


def _renumbered(dataset: Dataset, numbers: dict[int, int], names: tuple[str, ...]) -> Dataset:
    table = np.zeros(max(numbers) + 1, np.int32)
    table[list(numbers)] = list(numbers.values())
    return replace(dataset, labels=table[dataset.labels], class_names=names)
