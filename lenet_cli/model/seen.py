"""Which images a network has met, so that none that it trained on can pass for a test image later."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.randomness import draw

Fingerprints = NDArray[np.uint64]

_BLOCK = 1 << 18  # bytes of images handled at a time, which stay in cache


def _none() -> Fingerprints:
    return np.empty(0, np.uint64)


@dataclass(frozen=True, eq=False)
class Seen:
    """By default, that of a new network. Both lists are sorted."""

    trained: Fingerprints = field(default_factory=_none)
    held_out: Fingerprints = field(default_factory=_none)
    complete: bool = True  # False: it may have trained on other images too
    fair: bool = True  # False: it may have trained on edited copies of `held_out`


def fingerprints_of(images: NDArray[np.uint8]) -> Fingerprints:
    """For each image, a weighted sum of its 8-byte words. Saved networks hold these: never change them."""
    rows = images.reshape(len(images), -1)
    padding = -rows.shape[1] % 8
    halves = draw(np.ones(1, np.uint32), np.arange((rows.shape[1] + padding) // 4, dtype=np.uint32))
    factors = halves.astype("<u4").view("<u8") | np.uint64(1)
    sums, step = np.empty(len(rows), np.uint64), max(1, _BLOCK // rows.shape[1])
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        words = (np.pad(block, ((0, 0), (0, padding))) if padding else block).view("<u8")
        mixed = words >> np.uint64(32)  # or a word's last pixel would reach only the sum's top byte
        mixed ^= words
        sums[start : start + step] = mixed @ factors
    return sums


def among(asked: Fingerprints, known: Fingerprints) -> NDArray[np.bool_]:
    """As numpy.isin, and quicker, since `known` is sorted."""
    if not len(known):
        return np.zeros(len(asked), bool)
    found: NDArray[np.bool_] = known[np.searchsorted(known, asked).clip(max=len(known) - 1)] == asked
    return found


def union(*lists: Fingerprints) -> Fingerprints:
    joined = np.sort(np.concatenate(lists))
    return np.concatenate([joined[:1], joined[1:][joined[1:] != joined[:-1]]])
