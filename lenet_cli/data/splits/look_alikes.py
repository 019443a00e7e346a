"""Clustering the images of a class that look alike, such as the frames of a video, in linear time.

No fixed threshold works, since two frames of one video may be less alike than two people's digits. So every
similarity is judged against the others in its class. Each class goes through three steps:

1. Consecutive images that are related by name, or clearly alike, are joined into *sequences*.
2. Ward's method clusters the sequences.
3. The largest clusters that stand apart from the rest become the groups.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import by_class, neighbourhoods, thumbnails

# A cluster's isolation is its mean squared distance to the nearest cluster, divided by that between its own
# two parts. A cluster needs this much to be a group, or less if it is no larger than most groups.
_ISOLATION = 2.2
_LESSER_ISOLATION = 1.1
_USUAL_SIZE = 1.5  # "no larger than most" is this many times the upper quartile of the groups' sizes
_NEIGHBOURHOOD = 640  # the most sequences that are all compared with each other
_CHANCE = 0.05  # the share of unrelated neighbours that are taken for frames of one video


class _Round(NamedTuple):
    """One round of Ward's clustering. Each array has an entry for every sequence, about its cluster."""

    clusters: NDArray[np.intp]  # the cluster's id, which is the index of one of its sequences
    sizes: NDArray[np.float32]  # in images
    isolation: NDArray[np.float64]  # 0 unless the cluster merges in this round


def look_alikes(
    images: NDArray[np.uint8], labels: NDArray[np.integer], order: NDArray[np.intp], related: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return, for each image, the index of an image that represents its cluster.

    `order` gives each image's position among the files or rows. `related` gives the index of an image that
    represents its group by name. Such groups are never divided.
    """
    representatives = np.arange(len(images))
    first_in_order = np.full(len(images), np.iinfo(np.intp).max)
    np.minimum.at(first_in_order, related, order)
    for indices in by_class(labels, order):
        if len(indices) <= 2:
            continue
        # Images that are related by name become consecutive.
        indices = indices[np.argsort(first_in_order[related[indices]], kind="stable")]
        rows = thumbnails(images, indices)
        starts = _sequence_starts(rows, related[indices])
        sizes = np.diff(starts, append=len(rows))
        centres = np.add.reduceat(rows, starts)
        centres /= sizes[:, None]
        clusters = np.empty(len(starts), np.intp)
        for block in neighbourhoods(centres, np.arange(len(starts)), _NEIGHBOURHOOD):
            clusters[block] = block[_isolated_clusters(centres[block], sizes[block])]
        representatives[indices] = indices[starts[clusters]].repeat(sizes)
    return representatives


def _sequence_starts(rows: NDArray[np.float32], related: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return where each sequence starts. It joins neighbours that are related by name or unusually alike."""
    is_related = related[1:] == related[:-1]
    similarity = np.einsum("ij,ij->i", rows[1:], rows[:-1])
    is_alike = similarity > _chance_similarity(rows)
    # In a shuffled set, neighbours are alike only by chance, and then that must not join them.
    unrelated_are_alike = is_alike[~is_related]
    order_matters = unrelated_are_alike.sum() > 3 * _CHANCE * len(unrelated_are_alike)
    is_joined = (is_related | is_alike) if order_matters else is_related

    # Even a class that is one video must have a part to hold out, so a sequence ends after a third of it.
    longest = math.ceil(len(rows) / 3)
    possible_starts = np.flatnonzero(~is_related) + 1
    starts = [0]
    for index in possible_starts.tolist():
        if not is_joined[index - 1] or index - starts[-1] >= longest:
            starts.append(index)
    return np.array(starts)


def _chance_similarity(rows: NDArray[np.float32]) -> np.floating:
    """Return the similarity that only a share `_CHANCE` of random pairs exceeds."""
    pair_count = min(2000, 20 * len(rows))
    first, second = np.random.RandomState(0).randint(len(rows), size=(2, pair_count))
    similarities: NDArray[np.float32] = np.einsum("ij,ij->i", rows[first], rows[second])[first != second]
    return np.quantile(similarities, 1 - _CHANCE)


def _isolated_clusters(centres: NDArray[np.float32], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each sequence, the id of its largest cluster that stands apart from the rest.

    The frames of one video stand apart. A style of handwriting does not, since it blends into other styles.
    """
    rounds = list(_ward(centres, sizes))
    largest = np.clip(10, sizes.sum() / 3, sizes.sum() / 2)

    def choose_clusters(usual_size: float) -> NDArray[np.intp]:
        chosen = np.arange(len(centres))
        for each in rounds:
            needed = np.where(each.sizes <= usual_size, _LESSER_ISOLATION, _ISOLATION)
            is_group = (each.isolation > needed) & (each.sizes <= largest)
            chosen = np.where(is_group, each.clusters, chosen)
        return chosen

    # A strict first pass shows how large the groups usually are.
    strict = choose_clusters(usual_size=0)
    strict_sizes = np.bincount(strict, sizes)[strict]
    return choose_clusters(_USUAL_SIZE * float(np.quantile(strict_sizes, 0.75)))


def _ward(centres: NDArray[np.float32], counts: NDArray[np.intp]) -> Iterator[_Round]:
    """Run Ward's clustering, in rounds that merge all pairs of clusters that are each other's nearest."""
    clusters = np.arange(len(centres))  # for each sequence, the id of its cluster
    # The other arrays have an entry for each cluster that is left.
    ids = np.arange(len(centres))
    centres = centres.copy()
    sizes = counts.astype(np.float32)
    variance = (1 - np.square(centres).sum(axis=1)).clip(0)  # since each thumbnail is a unit vector
    scatter = np.where(sizes > 1, sizes * variance, 0)  # the sum of squares about the centre
    within = 2 * scatter / np.maximum(sizes - 1, 1)  # the mean squared distance between its parts
    centres[:, 0] += np.random.RandomState(0).uniform(0, 0.02, len(centres))  # ties would take a round each
    while len(ids) > 1:
        costs = _merging_costs(centres, sizes)
        kept, merged = _mutually_nearest(costs)
        pairs = np.array([kept, merged])
        between = ((costs[kept, merged] + scatter[pairs]) / sizes[pairs]).sum(axis=0)
        isolation = np.zeros(len(ids))
        isolation[pairs] = between / (within[pairs] + 1e-6)
        entries = np.searchsorted(ids, clusters)
        yield _Round(clusters, sizes[entries], isolation[entries])

        # Merge the second cluster of each pair into the first.
        new_ids = np.arange(len(clusters))
        new_ids[ids[merged]] = ids[kept]
        clusters = new_ids[clusters]
        within[kept] = between
        scatter[kept] += scatter[merged] + costs[kept, merged]
        sizes[kept] += sizes[merged]
        centres[kept] += (centres[merged] - centres[kept]) * (sizes[merged] / sizes[kept])[:, None]
        left = np.delete(np.arange(len(ids)), merged)
        centres, sizes, ids = centres[left], sizes[left], ids[left]
        scatter, within = scatter[left], within[left]


def _mutually_nearest(costs: NDArray[np.float32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the first and the second index of each pair of clusters that are each other's nearest."""
    nearest = costs.argmin(axis=1)
    indices = np.arange(len(costs))
    first = np.flatnonzero((nearest[nearest] == indices) & (indices < nearest))
    if not len(first):  # rounding may leave no such pair
        first = indices[:1]
    return first, nearest[first]


def _merging_costs(centres: NDArray[np.float32], sizes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how much merging each pair of clusters would add to the sum of squares."""
    costs: NDArray[np.float32] = centres @ centres.T  # the rest is done in place
    half_squares = costs.diagonal() / 2
    costs -= half_squares
    np.subtract(half_squares[:, None], costs, out=costs)
    costs /= 0.5 / sizes[:, None] + 0.5 / sizes
    np.fill_diagonal(costs, np.inf)
    return costs
