"""Work on a set's classes: numbering them as another set does, and holding out a share of each."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.datasets.arrays import MAX_CLASSES
from lenet_cli.datasets.dataset import Dataset
from lenet_cli.model.randomness import draw
from lenet_cli.system.errors import LenetError

_HELD_OUT = 10  # one image in this many
_BLOCK = 1024  # images moved at a time

log = logging.getLogger(__name__)


def fixed_order(count: int, seed: int) -> NDArray[np.intp]:
    """A shuffle that is the same in every run and with every version of NumPy."""
    return np.argsort(draw(np.array([seed], np.uint32), np.arange(count, dtype=np.uint32)), kind="stable")


def ranks_in_class(labels: NDArray[np.int32], order: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each image, how many of its class come before it in `order`."""
    grouped = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty_like(order)
    ranks[grouped] = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    return ranks


def hold_out(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """A training part and a test part, which every run finds again. Uses up `dataset`."""
    images, labels = dataset.images, dataset.labels
    counts = np.bincount(labels)
    quota = np.minimum(counts - 1, np.maximum(1, (counts + _HELD_OUT // 2) // _HELD_OUT))
    held = ranks_in_class(labels, fixed_order(len(labels), seed=1)) < quota[labels]
    if not held.any():
        raise LenetError(
            f"{dataset.source} has no test set, and no class has an image to spare; "
            "name one with --test_images, or use --classify=0"
        )
    log.info(
        f"No test set was found: holding out {held.sum():,} images, a tenth of each class, with a fixed seed"
    )
    test = replace(dataset, images=images[held], labels=labels[held], source=f"{dataset.source} (held out)")
    kept = np.flatnonzero(~held)
    for start in range(0, len(kept), _BLOCK):  # closing the gaps in place needs no second copy
        block = kept[start : start + _BLOCK]
        images[start : start + len(block)] = images[block]
    return replace(dataset, images=images[: len(kept)], labels=labels[kept], held_out=True), test


def relabel(dataset: Dataset, names: tuple[str, ...] | None, allow_new: bool) -> Dataset:
    """Number the classes by their place in `names`, with any new ones after those."""
    if dataset.class_names == names:
        return dataset
    own = {label: dataset.class_name(label) for label in np.unique(dataset.labels).tolist()}
    if names is None:
        if not all(name.isdecimal() and int(name) < MAX_CLASSES for name in own.values()):
            log.warning(
                "%s: the network's classes have no names, so these are numbered in order", dataset.source
            )
            return dataset
        numbers = [int(name) for name in own.values()]
    elif dataset.class_names is None and not set(own.values()) <= set(names):
        numbers = list(own)  # these are not names, so they are places in the list already
    else:
        new = tuple(name for name in own.values() if name not in names)
        if new and not allow_new:
            raise LenetError(
                f"{dataset.source}: the network has no class {new[0]!r}; "
                "remove or rename that class, or train a new network"
            )
        names += new
        numbers = [names.index(name) for name in own.values()]
    table = np.zeros(max(own) + 1, np.int32)
    table[list(own)] = numbers
    return replace(dataset, labels=table[dataset.labels], class_names=names)
