"""Whether one network is really better than another, on the images that are held out from both."""

import math
from typing import NamedTuple

import numpy as np

from lenet_cli.data.dataset import Dataset
from lenet_cli.evaluation.confusion import Confusion

SIGNIFICANCE = 0.05


class Comparison(NamedTuple):
    images: int
    errors: int
    other_errors: int
    only_this_right: int
    only_other_right: int
    p_value: float  # how often chance alone would give a difference that is at least as large

    def summary(self) -> dict[str, float | bool]:
        rates = {"error": self.errors / self.images, "other_error": self.other_errors / self.images}
        return self._asdict() | rates | {"is_significant": self.p_value < SIGNIFICANCE}


def shared_images(first: Dataset, second: Dataset) -> tuple[list[int], list[int]]:
    """Return where each image that both sets have lies in the first, and in the second.

    Images go by their files, since two networks may resize them differently.
    """
    in_second = {second.origin(place): place for place in range(len(second))}
    places = [place for place in range(len(first)) if first.origin(place) in in_second]
    return places, [in_second[first.origin(place)] for place in places]


def compare(this: Confusion, other: Confusion) -> Comparison:
    own_places, other_places = shared_images(this.test, other.test)
    wrong = (this.answers != this.labels)[own_places]
    other_wrong = (other.answers != other.labels)[other_places]
    only_this, only_other = int(np.sum(other_wrong & ~wrong)), int(np.sum(wrong & ~other_wrong))
    errors = int(wrong.sum()), int(other_wrong.sum())
    return Comparison(len(wrong), *errors, only_this, only_other, mcnemar(only_this, only_other))


def mcnemar(first: int, second: int) -> float:
    """Return McNemar's exact two-sided p-value, from how many images each network alone gets right."""
    total = first + second

    def chance_of(count: int) -> float:
        log_ways = math.lgamma(total + 1) - math.lgamma(count + 1) - math.lgamma(total - count + 1)
        return math.exp(log_ways - total * math.log(2))

    return min(1.0, 2 * math.fsum(map(chance_of, range(min(first, second) + 1))))
