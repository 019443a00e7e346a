"""Fingerprints, by which a network recognises exact copies of its images."""

import math

import numpy as np
from numpy.typing import NDArray

from lenet_cli.model.manifest import Fingerprints
from lenet_cli.model.randomness import draw
from lenet_cli.system.arrays import in_blocks


def fingerprints_of(images: NDArray[np.uint8]) -> Fingerprints:
    """Return a weighted sum of each image's 8-byte words. Saved networks hold these: never change them."""
    size = math.prod(images.shape[1:])
    padding = -size % 8
    # Each word's factor is a fixed odd number, made of two random 32-bit halves.
    counters = np.arange((size + padding) // 4, dtype=np.uint32)
    halves = draw(np.ones(1, np.uint32), counters)
    factors = halves.astype("<u4").view("<u8") | np.uint64(1)
    sums = [np.empty(0, np.uint64)]
    for block in in_blocks(images):
        rows = block.reshape(-1, size)
        if padding:
            rows = np.pad(rows, ((0, 0), (0, padding)))
        words = rows.view("<u8")
        # Without this mixing, a word's last pixel would reach only the sum's top byte.
        mixed = words >> np.uint64(32)
        mixed ^= words
        sums.append(np.einsum("ij,j->i", mixed, factors))
    return np.concatenate(sums)
