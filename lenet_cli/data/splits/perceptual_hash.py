"""A perceptual hash, which recognises a resized, re-saved or mirrored copy when its original has gone.

Each bit is the sign of a fixed projection of the image's thumbnail (SimHash), so the share of bits in which
two hashes differ estimates the angle between the thumbnails. The second half of a hash is the first half of
the mirror image's. Saved networks hold these hashes: never change how they are computed.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import SIDE, band_passed, neighbourhoods
from lenet_cli.model.manifest import HASH_BYTES, Hashes

BITS = 8 * HASH_BYTES
NO_MATCH = -1
_BLUR = 0.7  # in a thumbnail's pixels
_NOISE = 0.01  # a projection below this is taken for rounding, so that a blank image has no hash
# A distance is the share of the bits in which two hashes differ. No fixed limit works, since two people's
# digits may be nearer than a copy is to its original. So the distance to the nearest hash is judged against
# the *reference* distance, which is that to the seventh nearest.
_REFERENCE_RANK = 7
_DEFAULT_REFERENCE = 0.35  # where there are too few hashes, or none is near
# A copy's distance is at most this slack plus this share of the reference.
_COPY_SLACK = 0.015
_COPY_RATIO = 0.15
# A set was resized as a whole if many of its images, by share and by count, are within this ratio.
_RESIZED_RATIO = 0.4
_RESIZED_SHARE = 0.25
_RESIZED_COUNT = 4
# In such a set, an image within both of these limits is a copy too.
_POOR_COPY_RATIO = 0.55
_POOR_COPY_DISTANCE = 0.2
_MIRROR_COST = 0.02  # added to a mirror image's distance, so that an unmirrored original wins
_MOST_PAIRS = 2 * 10**8  # with more pairs than this, only those in one neighbourhood are compared
_NEIGHBOURHOOD = 2000  # the most images of one set that are all compared with each other
_BLOCK_IMAGES = 1024  # hashed at a time
_BLOCK_VALUES = 1 << 22  # similarities that are computed at a time


def hashes_of(images: NDArray[np.uint8]) -> Hashes:
    """Return the perceptual hash of each image. That of a blank image is all zeros, and matches nothing."""
    hashes = np.empty((len(images), HASH_BYTES), np.uint8)
    for start in range(0, len(images), _BLOCK_IMAGES):
        indices = np.arange(start, min(start + _BLOCK_IMAGES, len(images)))
        projected = band_passed(images, indices, _BLUR)[:, 0] @ _projections()
        hashes[indices] = np.packbits(projected > _NOISE, axis=1)
    return hashes


def find_originals(queries: Hashes, known: Hashes) -> NDArray[np.intp]:
    """Return, for each query, the index of the known hash that it is a near duplicate of, or NO_MATCH.

    Where a whole set was resized, its poorer copies count too. Among a few, they could be there by chance.
    """
    count = len(queries)
    originals = np.full(count, NO_MATCH)
    pair_count = count * len(known)
    if not pair_count:
        return originals

    distance = np.ones(count)
    reference = np.ones(count)
    both = np.concatenate([queries, known])
    block_size = int(len(both) * math.sqrt(_MOST_PAIRS / pair_count))
    for block in _similar_blocks(both, block_size):
        query_indices = block[block < count]
        known_indices = block[block >= count] - count
        if len(query_indices) and len(known_indices):
            found = _find_neighbours(queries[query_indices], known[known_indices], skips_self=False)
            originals[query_indices] = known_indices[found.nearest]
            distance[query_indices] = found.distance
            reference[query_indices] = found.reference

    is_copy = _is_copy(distance, reference)
    close_count = (distance <= _RESIZED_RATIO * reference).sum()
    if close_count > max(_RESIZED_SHARE * count, _RESIZED_COUNT):
        is_copy |= distance <= np.minimum(_POOR_COPY_RATIO * reference, _POOR_COPY_DISTANCE)
    return np.where(is_copy, originals, NO_MATCH)


def find_duplicates(hashes: Hashes) -> NDArray[np.intp]:
    """Return, for each hash, the index of another one that it is a near duplicate of, or NO_MATCH."""
    duplicates = np.full(len(hashes), NO_MATCH)
    for block in _similar_blocks(hashes, _NEIGHBOURHOOD):
        if len(block) > 1:
            found = _find_neighbours(hashes[block], hashes[block], skips_self=True)
            is_copy = _is_copy(found.distance, found.reference)
            duplicates[block] = np.where(is_copy, block[found.nearest], NO_MATCH)
    return duplicates


class _Neighbours(NamedTuple):
    """For each query, the index of the nearest known hash, the distance to it, and the reference distance."""

    nearest: NDArray[np.intp]
    distance: NDArray[np.float64]
    reference: NDArray[np.float64]


def _is_copy(distance: NDArray[np.float64], reference: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray(distance <= _COPY_SLACK + _COPY_RATIO * reference)


def _similar_blocks(hashes: Hashes, most: int) -> Iterator[NDArray[np.intp]]:
    """Cut the indices of the hashes that are not blank into blocks of at most `most` similar ones."""
    sums, _ = _sums_and_differences(hashes)  # a mirror image has the same sums, so it is in the same block
    return neighbourhoods(sums, np.flatnonzero(hashes.any(axis=1)), most)


def _find_neighbours(queries: Hashes, known: Hashes, *, skips_self: bool) -> _Neighbours:
    """Find each query's nearest known hash, mirrored or not. `skips_self` is for a set and itself."""
    known_sums, known_differences = (each.astype(np.float32).T for each in _sums_and_differences(known))
    nearest = np.empty(len(queries), np.intp)
    distance = np.empty(len(queries))
    reference = np.full(len(queries), _DEFAULT_REFERENCE)
    step = max(1, _BLOCK_VALUES // len(known))
    for start in range(0, len(queries), step):
        block = queries[start : start + step]
        sums, differences = (each.astype(np.float32) for each in _sums_and_differences(block))
        rows = np.arange(len(block))
        indices = start + rows
        # A mirror swaps the halves, which keeps their sum and negates their difference.
        similarity = differences @ known_differences
        np.maximum(similarity, -_MIRROR_COST * BITS - similarity, out=similarity)
        similarity += sums @ known_sums
        if skips_self:
            similarity[rows, indices] = -BITS
        nearest[indices] = similarity.argmax(axis=1)
        distance[indices] = _as_distance(similarity[rows, nearest[indices]])
        if len(known) > _REFERENCE_RANK:
            is_close = distance[indices] <= _POOR_COPY_DISTANCE  # no other query can be a copy
            ranked = np.partition(similarity[is_close], -_REFERENCE_RANK, axis=1)
            reference[indices[is_close]] = _as_distance(ranked[:, -_REFERENCE_RANK])
    return _Neighbours(nearest, distance, reference)


def _sums_and_differences(hashes: Hashes) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Return half the sum and half the difference of each hash's two halves, with bits taken as -1 and 1."""
    bits = np.unpackbits(hashes, axis=1).view(np.int8)
    first, second = np.hsplit(bits, 2)
    return first + second - np.int8(1), first - second


def _as_distance(similarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the share of the bits that differ."""
    return np.asarray(0.5 - similarity / BITS, np.float32)


@cache
def _projections() -> NDArray[np.float32]:
    """Return the (pixels, BITS) projection matrix: a random orthogonal basis, and then its mirror image."""
    random = np.random.RandomState(0)  # NumPy promises never to change this stream
    basis, triangle = np.linalg.qr(random.standard_normal((SIDE * SIDE, BITS // 2)))
    first = (basis * np.sign(triangle.diagonal())).astype(np.float32)  # the signs make it unique
    mirrored = first.reshape(SIDE, SIDE, -1)[:, ::-1].reshape(first.shape)
    return np.hstack([first, mirrored])
