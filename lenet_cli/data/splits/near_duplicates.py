"""Finding resized or re-saved copies when the originals are at hand, which is surer than a hash."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import band_passed, by_class, mirrored, neighbourhoods, thumbnails

_NEIGHBOURHOOD = 6400  # the most images that are all compared with each other
# The original that lies so many behind the nearest is the *reference*. It shows how near unrelated ones get.
_REFERENCE_RANK = 6
# A copy's residue is below this limit, and below this share of the residue that the reference leaves.
_COPY_RESIDUE = 0.11
_COPY_RATIO = 0.45
# An edited copy's distance is below this limit, and below this share of the distance to the reference.
_EDIT_DISTANCE = 0.35
_EDIT_RATIO = 0.33
_MIRROR_DISTANCE = 0.05  # the limit for a mirror image with no other edit
_MANY_EDITS = 0.05  # edited copies count above this share of a set. Chance gives about a tenth as many.


class _Selection(NamedTuple):
    """Some images of a set, with their thumbnails."""

    images: NDArray[np.uint8]  # the whole set
    indices: NDArray[np.intp]
    rows: NDArray[np.float32]  # a thumbnail for each index


class _Neighbours(NamedTuple):
    """For each image, the indices of its nearest original and of its reference, and the distances to them."""

    nearest: NDArray[np.intp]
    reference: NDArray[np.intp]
    distance: NDArray[np.float32]
    reference_distance: NDArray[np.float32]


def are_copies(
    images: NDArray[np.uint8],
    labels: NDArray[np.integer],
    originals: NDArray[np.uint8],
    original_labels: NDArray[np.integer],
) -> NDArray[np.bool_]:
    """Tell whether each image is one of the originals of its class, resized, mirrored or saved again.

    Edited ones count only if there are many, since a few unrelated images are as alike as that.
    """
    count = len(images)
    is_copy = np.zeros(count, bool)
    is_edited = np.zeros(count, bool)
    all_labels = np.concatenate([labels, original_labels])
    for indices in by_class(all_labels, np.arange(len(all_labels))):
        image_indices = indices[indices < count]
        original_indices = indices[indices >= count] - count
        for queries, known in _similar_blocks(images, image_indices, originals, original_indices):
            is_copy[queries.indices], is_edited[queries.indices] = _compare(queries, known)
    has_many_edits = (is_edited & ~is_copy).sum() > max(2, _MANY_EDITS * count)
    return is_copy | is_edited if has_many_edits else is_copy


def _similar_blocks(
    images: NDArray[np.uint8],
    indices: NDArray[np.intp],
    originals: NDArray[np.uint8],
    original_indices: NDArray[np.intp],
) -> Iterator[tuple[_Selection, _Selection]]:
    """Yield blocks of the images, each with the originals that are similar enough to be compared with it."""
    count = len(indices)
    if not count or not len(original_indices):
        return
    rows = np.concatenate([thumbnails(images, indices), thumbnails(originals, original_indices)])
    for block in neighbourhoods(rows, np.arange(len(rows)), _NEIGHBOURHOOD):
        queries = block[block < count]
        known = block[block >= count]
        if len(queries) and len(known):
            yield (
                _Selection(images, indices[queries], rows[queries]),
                _Selection(originals, original_indices[known - count], rows[known]),
            )


def _compare(queries: _Selection, known: _Selection) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell which of the queries are plain copies of known images, and which may be edited copies."""
    direct = _find_neighbours(queries.rows, known.rows)
    mirror = _find_neighbours(mirrored(queries.rows), known.rows)
    closer_reference = np.minimum(direct.reference_distance, mirror.reference_distance)
    is_edited = _is_edited(direct.distance, direct.reference_distance)
    is_edited |= _is_edited(mirror.distance, closer_reference)

    is_likely = direct.distance < 2 * _EDIT_DISTANCE  # only these are worth the cost of a residue
    likely = queries.indices[is_likely]
    nearest = known.indices[direct.nearest[is_likely]]
    reference = known.indices[direct.reference[is_likely]]
    residue = _residue(queries.images, likely, known.images, nearest)
    has_reference = len(known.indices) > 1
    usual_residue = _residue(queries.images, likely, known.images, reference) if has_reference else 1
    is_copy = mirror.distance < np.minimum(_EDIT_RATIO * mirror.reference_distance, _MIRROR_DISTANCE)
    is_copy[is_likely] |= residue < np.minimum(_COPY_RATIO * usual_residue, _COPY_RESIDUE)
    return is_copy, is_edited


def _find_neighbours(queries: NDArray[np.float32], known: NDArray[np.float32]) -> _Neighbours:
    """Find the nearest known thumbnail and the reference for each query."""
    similarities = queries @ known.T
    rows = np.arange(len(queries))
    rank = min(_REFERENCE_RANK, len(known) - 1)
    indices, values = [], []
    for _ in range(rank + 1):  # this loop is several times as quick as numpy.argpartition
        best = similarities.argmax(axis=1)
        indices.append(best)
        values.append(similarities[rows, best])
        similarities[rows, best] = -np.inf
    distance = _as_distance(values[0])
    reference_distance = _as_distance(values[-1]) if rank else np.ones_like(distance)
    return _Neighbours(indices[0], indices[-1], distance, reference_distance)


def _as_distance(similarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the Euclidean distance between unit vectors that have this dot product."""
    return np.asarray(np.sqrt(np.maximum(2 - 2 * similarity, 0)))


def _is_edited(distance: NDArray[np.float32], reference_distance: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray(distance < np.minimum(_EDIT_RATIO * reference_distance, _EDIT_DISTANCE))


def _residue(
    images: NDArray[np.uint8],
    indices: NDArray[np.intp],
    originals: NDArray[np.uint8],
    original_indices: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Return the share of each image that no blurring or sharpening of its original explains."""
    target = band_passed(images, indices, 0.5)
    bases = band_passed(originals, original_indices, 0.3, 0.5, 0.7).astype(np.float64)
    # Fit the image as a weighted sum of three blurs of the original, by ridge regression.
    gram = bases @ bases.transpose(0, 2, 1) + 1e-3 * np.eye(3)
    weights = np.linalg.solve(gram, bases @ target.transpose(0, 2, 1))
    fitted = (weights * bases).sum(axis=1)
    unexplained = np.square(target[:, 0] - fitted).sum(axis=1)
    whole = np.square(target).sum(axis=(1, 2))
    return np.asarray(np.sqrt((unexplained + 1) / (whole + 1)))
