"""Clustering the images of a class that look alike, such as the frames of a video, in linear time.

No fixed threshold works, since two frames of one video may be less alike than two people's digits. So every
similarity is judged beside the others in its class.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import by_class, neighbourhoods, thumbnails

# A cluster's isolation is its mean squared distance to the nearest cluster, over that between its own two
# parts. A group needs this much; less if it is no larger than most groups.
_ISOLATION, _LESSER_ISOLATION = 2.2, 1.1
_USUAL_SIZE = 1.5  # times the upper quartile of the groups' sizes
_NEIGHBOURHOOD = 640  # runs that are all compared with each other
_CHANCE = 0.05  # the share of unrelated neighbours that are taken for frames of one video


class _Round(NamedTuple):
    """One round of Ward's clustering. Each array has an entry for every run."""

    clusters: NDArray[np.intp]  # named by one of their runs
    sizes: NDArray[np.float32]  # in images
    isolation: NDArray[np.float64]  # 0 unless the cluster merges in this round


def look_alikes(
    images: NDArray[np.uint8], labels: NDArray[np.integer], order: NDArray[np.intp], related: NDArray[np.intp]
) -> NDArray[np.intp]:
    """Return, for each image, the index of an image that stands for its cluster.

    `order` is that of the files or rows. `related` gives the same for the groups that their names show.
    """
    leaders = np.arange(len(images))
    first_in_order = np.full(len(images), np.iinfo(np.intp).max)
    np.minimum.at(first_in_order, related, order)
    for indices in by_class(labels, order):
        if len(indices) <= 2:
            continue
        indices = indices[np.argsort(first_in_order[related[indices]], kind="stable")]
        rows = thumbnails(images, indices)
        starts = _run_starts(rows, related[indices])
        sizes = np.diff(starts, append=len(rows))
        centres = np.add.reduceat(rows, starts)
        centres /= sizes[:, None]
        leading_runs = np.empty(len(starts), np.intp)
        for block in neighbourhoods(centres, np.arange(len(starts)), _NEIGHBOURHOOD):
            leading_runs[block] = block[_isolated_clusters(centres[block], sizes[block])]
        leaders[indices] = indices[starts[leading_runs]].repeat(sizes)
    return leaders


def _run_starts(rows: NDArray[np.float32], related: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return where each run starts, of neighbours that are related by name or more alike than by chance."""
    first, second = np.random.RandomState(0).randint(len(rows), size=(2, min(2000, 20 * len(rows))))
    by_chance = np.einsum("ij,ij->i", rows[first], rows[second])[first != second]
    similarity = np.einsum("ij,ij->i", rows[1:], rows[:-1])
    is_related = related[1:] == related[:-1]
    is_alike = similarity > np.quantile(by_chance, 1 - _CHANCE)
    others = is_alike[~is_related]
    order_matters = others.sum() > 3 * _CHANCE * len(others)
    is_joined = is_related | is_alike if order_matters else is_related

    # Even a class that is one video must have a part to spare, so a run ends after a third of it.
    longest = -(-len(rows) // 3)
    starts = [0]
    for index in (np.flatnonzero(~is_related) + 1).tolist():
        if not is_joined[index - 1] or index - starts[-1] >= longest:
            starts.append(index)
    return np.array(starts)


def _isolated_clusters(centres: NDArray[np.float32], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return, for each run, a run of its largest cluster that stands apart, as styles of writing do not."""
    rounds = list(_ward(centres, sizes))
    largest = np.clip(10, sizes.sum() / 3, sizes.sum() / 2)

    def clusters(usual_size: float) -> NDArray[np.intp]:
        found = np.arange(len(centres))
        for each in rounds:
            needed = np.where(each.sizes <= usual_size, _LESSER_ISOLATION, _ISOLATION)
            found = np.where((each.isolation > needed) & (each.sizes <= largest), each.clusters, found)
        return found

    sure = clusters(usual_size=0)
    sure_sizes = np.bincount(sure, sizes)[sure]
    return clusters(_USUAL_SIZE * float(np.quantile(sure_sizes, 0.75)))


def _ward(centres: NDArray[np.float32], counts: NDArray[np.intp]) -> Iterator[_Round]:
    """Run Ward's clustering, in rounds that merge all pairs of clusters that are each other's nearest."""
    clusters = names = np.arange(len(centres))
    centres, sizes = centres.copy(), counts.astype(np.float32)
    spread = (1 - np.square(centres).sum(axis=1)).clip(0)
    scatter = np.where(sizes > 1, sizes * spread, 0)  # the sum of squares about the centre
    within = 2 * scatter / np.maximum(sizes - 1, 1)
    centres[:, 0] += np.random.RandomState(0).uniform(0, 0.02, len(centres))  # ties would take a round each
    while len(names) > 1:
        costs = _merging_costs(centres, sizes)
        nearest, own = costs.argmin(axis=1), np.arange(len(names))
        kept = np.flatnonzero((nearest[nearest] == own) & (own < nearest))
        if not len(kept):  # rounding may leave no such pair
            kept = own[:1]
        gone = nearest[kept]
        pairs = np.array([kept, gone])
        between = ((costs[kept, gone] + scatter[pairs]) / sizes[pairs]).sum(axis=0)
        isolation = np.zeros(len(names))
        isolation[pairs] = between / (within[pairs] + 1e-6)
        rows = np.searchsorted(names, clusters)
        yield _Round(clusters, sizes[rows], isolation[rows])

        renamed = np.arange(len(clusters))
        renamed[names[gone]] = names[kept]
        clusters = renamed[clusters]
        within[kept] = between
        scatter[kept] += scatter[gone] + costs[kept, gone]
        sizes[kept] += sizes[gone]
        centres[kept] += (centres[gone] - centres[kept]) * (sizes[gone] / sizes[kept])[:, None]
        left = np.delete(own, gone)
        centres, sizes, names = centres[left], sizes[left], names[left]
        scatter, within = scatter[left], within[left]


def _merging_costs(centres: NDArray[np.float32], sizes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return how much merging each pair of clusters would add to the sum of squares."""
    costs: NDArray[np.float32] = centres @ centres.T  # the rest is done in place
    half_squares = costs.diagonal() / 2
    costs -= half_squares
    np.subtract(half_squares[:, None], costs, out=costs)
    costs /= 0.5 / sizes[:, None] + 0.5 / sizes
    np.fill_diagonal(costs, np.inf)
    return costs
