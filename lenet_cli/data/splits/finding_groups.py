"""Finding groups where the user names none: related names, look-alikes and near duplicates."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.look_alikes import look_alikes
from lenet_cli.data.splits.name_groups import related_by_name
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_duplicates, hashes_of
from lenet_cli.data.splits.thumbnails import by_class
from lenet_cli.model.manifest import Groups

_LARGEST_CHAIN = 2 / 3  # of a class
_MOST_COPIES = 4  # of one image, which stay together even if they are their whole class


def find_groups(dataset: Dataset) -> Groups:
    """Return a key for each image's group, which is the fingerprint of one of its images."""
    images, labels = dataset.images, dataset.labels
    related = np.arange(len(dataset))
    if dataset.files and dataset.origins is None:
        related = related_by_name([dataset.files[index].parts for index in dataset.places], labels, images)
    clusters = look_alikes(images, labels, dataset.places, related)

    hashes, duplicates = hashes_of(images), np.arange(len(dataset))
    for indices in by_class(labels, dataset.places):
        matches = find_duplicates(hashes[indices])
        duplicates[indices] = np.where(matches == NO_MATCH, indices, indices[matches])
    _, first, same = np.unique(dataset.fingerprints, return_index=True, return_inverse=True)
    same = first[same]
    largest = np.maximum(_LARGEST_CHAIN * np.bincount(labels)[labels], _MOST_COPIES)

    # Where images are much alike, links can chain up a whole class, and leave nothing to hold out.
    copies = _connected_components(same, duplicates)
    copies = np.where(np.bincount(copies)[copies] <= largest, copies, same)
    joined = _connected_components(copies, clusters)
    leaders = np.where(np.bincount(joined)[joined] <= largest, joined, clusters[copies])
    return np.asarray(dataset.fingerprints[leaders])


def _connected_components(*links: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the lowest index that each image is connected to. Each array links every image to another."""
    lowest = np.arange(len(links[0]))
    while True:
        before = lowest.copy()
        for others in links:
            np.minimum.at(lowest, others, lowest.copy())
            lowest = np.minimum(lowest, lowest[others])
        lowest = lowest[lowest]
        if np.array_equal(lowest, before):
            return lowest
