"""Whether one network is really better than another, on the images that are held out from both."""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.evaluation.confusion import Confusion

SIGNIFICANCE = 0.05


class Comparison(NamedTuple):
    """Two networks' mistakes on the same images."""

    images: int
    errors: int
    other_errors: int
    only_this_right: int
    only_other_right: int
    p_value: float  # how often chance alone would give a difference that is at least as large

    def summary(self) -> dict[str, float | bool]:
        """Return the fields, with the two error rates and whether their difference is significant."""
        rates = {"error": self.errors / self.images, "other_error": self.other_errors / self.images}
        return self._asdict() | rates | {"is_significant": self.p_value < SIGNIFICANCE}


def shared_images(first: Dataset, second: Dataset) -> tuple[list[int], list[int]]:
    """Return the indices of the images that both sets have: in the first set, and in the second.

    Images are matched by their files, since two networks may resize them differently.
    """
    index_in_second = {second.origin(index): index for index in range(len(second))}
    indices = [index for index in range(len(first)) if first.origin(index) in index_in_second]
    return indices, [index_in_second[first.origin(index)] for index in indices]


def compare(this: Confusion, other: Confusion) -> Comparison:
    """Compare two networks' answers on the images that both test sets have."""
    own_indices, other_indices = shared_images(this.test, other.test)
    wrong = this.wrong[own_indices]
    other_wrong = other.wrong[other_indices]
    only_this_right = int(np.sum(other_wrong & ~wrong))
    only_other_right = int(np.sum(wrong & ~other_wrong))
    return Comparison(
        images=len(wrong),
        errors=int(wrong.sum()),
        other_errors=int(other_wrong.sum()),
        only_this_right=only_this_right,
        only_other_right=only_other_right,
        p_value=mcnemar(only_this_right, only_other_right),
    )


def mcnemar(first: int, second: int) -> float:
    """Return McNemar's exact two-sided p-value, from how many images each network alone gets right."""
    total = first + second

    def chance_of(count: int) -> float:
        log_ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        return math.exp(log_ways - total * math.log(2))

    one_tail = math.fsum(chance_of(count) for count in range(min(first, second) + 1))
    return min(1.0, 2 * one_tail)
