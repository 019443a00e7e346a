"""Orders of images that are the same in every run, and with every version of NumPy."""

import bisect

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw


def interleaved(labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """Return an order that spreads each class evenly, so that every batch has its share of it."""
    class_sizes = np.bincount(labels)[labels]
    relative_ranks = (ranks_in_class(labels, seed=0) + 0.5) / class_sizes
    return np.argsort(relative_ranks, kind="stable")


def evenly_spaced(indices: NDArray[np.intp], count: int) -> NDArray[np.intp]:
    """Return `count` of these indices at even distances, or all of them if there are no more."""
    positions = np.linspace(0, len(indices) - 1, min(count, len(indices))).astype(int)
    return np.asarray(indices[positions])


def stratified_sample(labels: NDArray[np.int32], count: int) -> NDArray[np.intp]:
    """Return the indices of `count` images, or of one a class if that is more. The classes take turns."""
    by_class = np.argsort(labels.astype(np.uint16), kind="stable")
    sizes = np.bincount(labels)
    starts = sizes.cumsum() - sizes
    count = min(len(labels), max(count, int(np.count_nonzero(sizes))))
    # In each turn, every class that has images left gives one. Find the fewest turns that give `count`.
    turns = bisect.bisect_left(range(count + 1), count, key=lambda turns: np.minimum(sizes, turns).sum())
    quotas = np.minimum(sizes, turns)
    turn, label = np.nonzero(np.arange(turns)[:, None] < quotas)
    evenly_spaced = turn * sizes[label] // quotas[label]
    return np.asarray(by_class[starts[label] + evenly_spaced][:count])


def is_sorted(labels: NDArray[np.int32]) -> bool:
    """Tell whether neighbours differ in class less than half as often as they would by chance."""
    shares = np.bincount(labels) / len(labels)
    by_chance = (len(labels) - 1) * (1 - (shares**2).sum())
    return bool(2 * np.count_nonzero(np.diff(labels)) < by_chance)


def ranks_in_class(labels: NDArray[np.int32], seed: int) -> NDArray[np.intp]:
    """Return, for each image, how many of its class come before it in a fixed shuffle."""
    keys = draw(np.array([seed], np.uint32), np.arange(len(labels), dtype=np.uint32))
    order = np.argsort(keys, kind="stable")
    grouped = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty_like(order)
    class_starts = np.searchsorted(labels[grouped], labels[grouped])
    ranks[grouped] = np.arange(len(labels)) - class_starts
    return ranks
