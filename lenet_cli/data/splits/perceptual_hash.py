"""A perceptual hash, which recognises a resized, re-saved or mirrored copy when its original has gone.

Each bit is the sign of a fixed projection of the image's thumbnail (SimHash), so the share of bits in which
two hashes differ estimates the angle between the thumbnails. The second half of a hash is the first half of
the mirror image's. Saved networks hold these hashes: never change how they are computed.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import SIDE, band_passed, neighbourhoods
from lenet_cli.model.manifest import HASH_BYTES, Hashes

BITS = 8 * HASH_BYTES
NO_MATCH = -1
_BLUR = 0.7
_NOISE = 0.01  # a projection below this is rounding, so that a blank image has no hash
# No fixed distance works, since two people's digits may be nearer than a copy is to its original. So a copy
# may differ in a small share of the bits, and a part of the share in which its seventh neighbour differs.
_SLACK, _RANK, _PART = 0.015, 7, 0.15
# A set was resized as a whole if many of its images are much nearer than that neighbour.
_MANY_COPIES, _FEWEST_COPIES, _MANY_PART = 0.25, 4, 0.4
_POOR_PART, _FURTHEST = 0.55, 0.2  # the limits for such a set
_UNRELATED = 0.35  # stands for that neighbour where there is none
_MIRROR_COST = 0.02  # added to the distance in a mirror, so that an unmirrored original wins
_MOST_PAIRS = 2 * 10**8  # that are all compared. Beyond that, only those in one neighbourhood are.
_NEIGHBOURHOOD = 2000  # images of one set that are all compared with each other
_BLOCK_VALUES = 1 << 22


def hashes_of(images: NDArray[np.uint8]) -> Hashes:
    hashes = np.empty((len(images), HASH_BYTES), np.uint8)
    for start in range(0, len(images), 1024):
        indices = np.arange(start, min(start + 1024, len(images)))
        projected = band_passed(images, indices, _BLUR)[:, 0] @ _projections()
        hashes[indices] = np.packbits(projected > _NOISE, axis=1)
    return hashes


def find_originals(asked: Hashes, known: Hashes) -> NDArray[np.intp]:
    """Return, for each asked hash, the index of the known one that it is a near duplicate of, or NO_MATCH.

    Where a whole set was resized, its poorer copies count too. Among a few, they could be there by chance.
    """
    originals, distance, further = np.full(len(asked), NO_MATCH), np.ones(len(asked)), np.ones(len(asked))
    both = np.concatenate([asked, known])
    pairs = len(asked) * len(known)
    if not pairs:
        return originals
    most = int(len(both) * math.sqrt(_MOST_PAIRS / pairs))
    for block in neighbourhoods(_halves(both)[0], np.flatnonzero(both.any(axis=1)), most):
        own, theirs = block[block < len(asked)], block[block >= len(asked)] - len(asked)
        if len(own) and len(theirs):
            nearest, distance[own], further[own] = _nearest(asked[own], known[theirs], skips_self=False)
            originals[own] = theirs[nearest]
    is_copy = _is_copy(distance, further)
    is_poor_copy = distance <= np.minimum(_POOR_PART * further, _FURTHEST)
    if (distance <= _MANY_PART * further).sum() > max(_MANY_COPIES * len(asked), _FEWEST_COPIES):
        is_copy |= is_poor_copy
    return np.where(is_copy, originals, NO_MATCH)


def find_duplicates(hashes: Hashes) -> NDArray[np.intp]:
    """Return, for each hash, the index of another one that it is a near duplicate of, or NO_MATCH."""
    duplicates = np.full(len(hashes), NO_MATCH)
    for block in neighbourhoods(_halves(hashes)[0], np.flatnonzero(hashes.any(axis=1)), _NEIGHBOURHOOD):
        if len(block) > 1:
            nearest, distance, further = _nearest(hashes[block], hashes[block], skips_self=True)
            duplicates[block] = np.where(_is_copy(distance, further), block[nearest], NO_MATCH)
    return duplicates


def _is_copy(distance: NDArray[np.float64], further: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(distance <= _SLACK + _PART * further)


def _nearest(
    asked: Hashes, known: Hashes, *, skips_self: bool
) -> tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.float64]]:
    """Return the index of each hash's nearest known one, and the distances to that and to the seventh."""
    known_sums, known_differences = (half.astype(np.float32).T for half in _halves(known))
    nearest, distance = np.empty(len(asked), np.intp), np.empty(len(asked))
    further = np.full(len(asked), _UNRELATED)
    step = max(1, _BLOCK_VALUES // len(known))
    for start in range(0, len(asked), step):
        sums, differences = (half.astype(np.float32) for half in _halves(asked[start : start + step]))
        rows = np.arange(len(sums))
        # A mirror swaps the halves, which keeps their sum and negates their difference.
        similarity = differences @ known_differences
        np.maximum(similarity, -_MIRROR_COST * BITS - similarity, out=similarity)
        similarity += sums @ known_sums
        if skips_self:
            similarity[rows, start + rows] = -BITS
        nearest[start + rows] = similarity.argmax(axis=1)
        distance[start + rows] = _as_distance(similarity[rows, nearest[start + rows]])
        if len(known) > _RANK:
            close = rows[distance[start + rows] <= _FURTHEST]
            further[start + close] = _as_distance(np.partition(similarity[close], -_RANK, axis=1)[:, -_RANK])
    return nearest, distance, further


def _halves(hashes: Hashes) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Return half the sum and half the difference of the two halves, with the bits taken as -1 and 1."""
    first, second = np.hsplit(np.unpackbits(hashes, axis=1).view(np.int8), 2)
    return first + second - np.int8(1), first - second


def _as_distance(similarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the share of the bits that differ."""
    return np.asarray(0.5 - similarity / BITS, np.float32)


@cache
def _projections() -> NDArray[np.float32]:
    """Return (pixels, BITS): a random orthogonal basis, and then its mirror image."""
    random = np.random.RandomState(0)  # NumPy promises never to change this stream
    basis, triangle = np.linalg.qr(random.standard_normal((SIDE * SIDE, BITS // 2)))
    first = (basis * np.sign(triangle.diagonal())).astype(np.float32)  # the signs make it unique
    mirrored = first.reshape(SIDE, SIDE, -1)[:, ::-1].reshape(first.shape)
    return np.hstack([first, mirrored])
