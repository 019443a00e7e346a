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
    leaders = _connected_components(clusters, first[same], duplicates)

    # Where all images are nearly the same, duplicates would chain up the class and leave nothing to hold out.
    is_chain = np.bincount(leaders)[leaders] > _LARGEST_CHAIN * np.bincount(labels)[labels]
    leaders = np.where(is_chain, _connected_components(clusters, first[same]), leaders)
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
