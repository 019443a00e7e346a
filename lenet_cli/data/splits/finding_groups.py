"""Finding groups where the user names none: related names, look-alikes and near duplicates.

Here, a grouping is an array that gives each image the index of a *representative* image of its group.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.dataset import Dataset
from lenet_cli.data.splits.look_alikes import look_alikes
from lenet_cli.data.splits.name_groups import related_by_name
from lenet_cli.data.splits.perceptual_hash import NO_MATCH, find_duplicates, hashes_of
from lenet_cli.data.splits.thumbnails import by_class
from lenet_cli.model.manifest import Groups

# Joining may make a group as large as this share of its class, or as this many images if that is more.
_LARGEST_SHARE = 2 / 3
_MOST_COPIES = 4


def find_groups(dataset: Dataset) -> Groups:
    """Return a key for each image's group, which is the fingerprint of one of its images."""
    images, labels = dataset.images, dataset.labels
    by_name = np.arange(len(dataset))
    are_pictures = dataset.files and dataset.origins is None
    if are_pictures:
        paths = [dataset.files[index].parts for index in dataset.original_indices]
        by_name = related_by_name(paths, labels, images)
    clusters = look_alikes(images, labels, dataset.original_indices, by_name)
    near_copies = _near_copies(dataset)
    exact_copies = _exact_copies(dataset)

    # Where images are much alike, links can chain up a whole class, and leave nothing to hold out.
    # So a join is undone wherever it makes too large a group.
    class_sizes = np.bincount(labels)[labels]
    largest = np.maximum(_LARGEST_SHARE * class_sizes, _MOST_COPIES)
    copies = _connected_components(exact_copies, near_copies)
    copies = np.where(_group_sizes(copies) <= largest, copies, exact_copies)
    joined = _connected_components(copies, clusters)
    representatives = np.where(_group_sizes(joined) <= largest, joined, clusters[copies])
    return np.asarray(dataset.fingerprints[representatives])


def _near_copies(dataset: Dataset) -> NDArray[np.intp]:
    """Return, for each image, the index of a near duplicate in its class, or else its own index."""
    hashes = hashes_of(dataset.images)
    copies = np.arange(len(dataset))
    for indices in by_class(dataset.labels, dataset.original_indices):
        matches = find_duplicates(hashes[indices])
        copies[indices] = np.where(matches == NO_MATCH, indices, indices[matches])
    return copies


def _exact_copies(dataset: Dataset) -> NDArray[np.intp]:
    """Return, for each image, the index of the first one with the same fingerprint."""
    _, first, inverse = np.unique(dataset.fingerprints, return_index=True, return_inverse=True)
    return first[inverse]


def _group_sizes(representatives: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each image, the size of its group."""
    return np.bincount(representatives)[representatives]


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
