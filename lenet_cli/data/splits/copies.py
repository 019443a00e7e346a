"""Leaving out the test and validation images that are copies of images in another set."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.limits import are_few
from lenet_cli.data.names import normalised_name
from lenet_cli.data.splits.groups import with_groups
from lenet_cli.system.arrays import isin_sorted

log = logging.getLogger(__name__)

_NO_CLASS = -1


def drop_training_duplicates(
    test: Dataset, is_known: NDArray[np.bool_], training: Dataset | None, is_trained: NDArray[np.bool_] | None
) -> Dataset:
    """Return the test set without the images that the network knows, and without copies of training images.

    `is_trained` picks the images of `training` that count, and None picks all. If no test image is left, the
    set keeps its images and is marked `is_all_copies`. A published set with only a few copies stays whole.
    """

    def find_copies(test: Dataset) -> NDArray[np.bool_]:
        if not training:
            return is_known
        return is_known | copies_in(test, training, is_trained)

    is_copy = find_copies(test)
    if test.is_published:
        count = int(is_copy.sum())
        if are_few(count, len(test)):
            if count:
                log.info(f"{test.source} is scored as published, with {count:,} training images in it")
            return with_groups(test)
        test = replace(test, is_published=False)  # it only has the size of a published set
        is_copy = find_copies(test)
    rest = without_copies(test, is_copy, set_name="test", copies_of="training")
    test = replace(rest or test, copies=test.fingerprints[is_copy], is_all_copies=not rest)
    return with_groups(test)


def without_copies(
    dataset: Dataset, is_copy: NDArray[np.bool_], *, set_name: str, copies_of: str
) -> Dataset | None:
    """Return the set without those images, or None if that leaves none. The two names are for the message."""
    if not is_copy.any():
        return dataset
    or_groups = ", or of their groups" if dataset.has_named_groups else ""
    log.info(
        f"{dataset.source}: {is_copy.sum():,} of the {len(dataset):,} {set_name} images are copies of "
        f"{copies_of} images{or_groups}, and are left out of the score"
    )
    return None if is_copy.all() else dataset.subset(np.flatnonzero(~is_copy))


def copies_in(
    dataset: Dataset, originals: Dataset, is_searched: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """Tell which images are exact or near copies of the `originals`, or share a named group with one.

    `is_searched` picks the originals that count. In a published set, only exact copies are looked for.
    """
    if is_searched is None:
        is_searched = np.ones(len(originals), bool)
    is_copy = isin_sorted(dataset.fingerprints, np.sort(originals.fingerprints[is_searched]))
    if dataset.is_published:
        return is_copy
    from lenet_cli.data.splits.near_duplicates import are_copies

    if dataset.has_named_groups and originals.has_named_groups:
        is_copy |= isin_sorted(dataset.groups, np.sort(originals.groups[is_searched]))
    labels, original_labels = _common_labels(dataset, originals)
    original_labels[~is_searched] = _NO_CLASS  # images are compared only within a class
    return is_copy | are_copies(dataset.images, labels, originals.images, original_labels)


def _common_labels(*datasets: Dataset) -> list[NDArray[np.intp]]:
    """Return each set's labels in one numbering by class name, since sets may number classes differently."""
    numbers: dict[str, int] = {}
    labels = []
    for dataset in datasets:
        names = (normalised_name(dataset.class_name(label)) for label in range(dataset.labels.max() + 1))
        renumbered = np.array([numbers.setdefault(name, len(numbers)) for name in names])
        labels.append(renumbered[dataset.labels])
    return labels
