"""Orders of images that are the same in every run, and with every version of NumPy."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw


def interleaved(labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """An order that spreads each class evenly, so that every batch has its share of it."""
    return np.argsort((_ranks_in_class(labels) + 0.5) / np.bincount(labels)[labels], kind="stable")


def of_each_class(labels: NDArray[np.int32], count: int) -> NDArray[np.intp]:
    """The places of a sample in which the classes take turns."""
    order = np.arange(0, len(labels), 1 + len(labels) // 10_000)
    return order[np.argsort(_ranks_in_class(labels[order]), kind="stable")[:count]]


def is_sorted(labels: NDArray[np.int32]) -> bool:
    """Whether neighbours differ in class less than half as often as they would by chance."""
    by_chance = (len(labels) - 1) * (1 - ((np.bincount(labels) / len(labels)) ** 2).sum())
    return bool(2 * np.count_nonzero(np.diff(labels)) < by_chance)


def _ranks_in_class(labels: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each image, how many of its class come before it in a fixed shuffle."""
    order = np.argsort(draw(np.zeros(1, np.uint32), np.arange(len(labels), dtype=np.uint32)), kind="stable")
    grouped = order[np.argsort(labels[order], kind="stable")]
    ranks = np.empty_like(order)
    ranks[grouped] = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    return ranks
