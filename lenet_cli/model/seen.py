"""Which images a network has met, so that none that it trained on can pass for a test image later."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import Array, in_blocks

Fingerprints = NDArray[np.uint64]


def _none() -> Fingerprints:
    return np.empty(0, np.uint64)


class OutOfFoldPredictions(NamedTuple):
    """What cross-validation found: the answer that each image got from a class layer that had not met it."""

    prints: Fingerprints  # sorted
    answers: Array
    confidence: Array
    in_first_fold: Array
    first_head: Array  # the parameters of the class layer that has not met those

    def overrule(self, prints: Fingerprints, answers: Array, confidence: Array = None) -> bool:
        """Write what is on record of these images into the arrays."""
        places = np.searchsorted(self.prints, prints[known := among(prints, self.prints)])
        answers[known] = self.answers[places]
        if confidence is not None:
            confidence[known] = self.confidence[places]
        return bool(known.any())


class OutlierDetector(NamedTuple):
    """The class layer's inputs for some training images. An image that is like none of them is strange."""

    examples: Array  # rows of int8
    least: Array  # one cosine


class Jury(NamedTuple):
    """The validation images that chose the best weights, which flatter them as a test set."""

    prints: Fingerprints  # sorted


@dataclass(frozen=True, eq=False)
class Seen:
    """By default, that of a new network. Both lists are sorted."""

    trained: Fingerprints = field(default_factory=_none)  # with any known copies of those
    held_out: Fingerprints = field(default_factory=_none)
    complete: bool = True  # False: it may have trained on other images too
    absent: int = 0  # of `trained`, which were not among the training images of its latest run
    crossing: OutOfFoldPredictions | None = None
    familiar: OutlierDetector | None = None
    jury: Jury | None = None


def fingerprints_of(images: NDArray[np.uint8]) -> Fingerprints:
    """For each image, a weighted sum of its 8-byte words. Saved networks hold these: never change them."""
    size = math.prod(images.shape[1:])
    padding, sums = -size % 8, [_none()]
    halves = draw(np.ones(1, np.uint32), np.arange((size + padding) // 4, dtype=np.uint32))
    factors = halves.astype("<u4").view("<u8") | np.uint64(1)
    for block in in_blocks(images):
        rows = block.reshape(-1, size)
        words = (np.pad(rows, ((0, 0), (0, padding))) if padding else rows).view("<u8")
        mixed = words >> np.uint64(32)  # or a word's last pixel would reach only the sum's top byte
        mixed ^= words
        sums.append(mixed @ factors)
    return np.concatenate(sums)


def among(asked: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    """As numpy.isin, and quicker, since `known` is sorted."""
    if not len(known):
        return np.zeros(len(asked), bool)
    found: NDArray[np.bool_] = known[np.searchsorted(known, asked).clip(max=len(known) - 1)] == asked
    return found


def union(*lists: Fingerprints) -> Fingerprints:
    joined = np.sort(np.concatenate(lists))
    return np.concatenate([joined[:1], joined[1:][joined[1:] != joined[:-1]]])
