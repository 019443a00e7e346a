"""Finding resized or re-saved copies when the originals are at hand, which is surer than a hash."""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.splits.thumbnails import band_passed, by_class, mirrored, neighbourhoods, thumbnails

_NEIGHBOURHOOD = 6400  # images that are all compared with each other
_RANK = 6  # of the neighbour that shows how near unrelated images get
_COPY_RESIDUE, _COPY_RATIO = 0.11, 0.45  # the most that a copy differs; and beside that neighbour
_EDIT_DISTANCE, _EDIT_RATIO = 0.35, 0.33  # the same for an edited one
_MIRROR_DISTANCE = 0.05  # the most that a plain mirror image differs
_MANY_EDITS = 0.05  # of a set. Chance gives about a tenth as many.


def are_copies(
    images: NDArray[np.uint8],
    labels: NDArray[np.integer],
    originals: NDArray[np.uint8],
    their_labels: NDArray[np.integer],
) -> NDArray[np.bool_]:
    """Tell whether each image is one of the originals of its class, resized, mirrored or saved again.

    Edited ones count only if there are many, since a few unrelated images are as alike as that.
    """
    count = len(images)
    is_copy, is_edited = np.zeros((2, count), bool)
    both = np.concatenate([labels, their_labels])
    for indices in by_class(both, np.arange(len(both))):
        own, theirs = indices[indices < count], indices[indices >= count] - count
        if not (len(own) and len(theirs)):
            continue
        rows = np.concatenate([thumbnails(images, own), thumbnails(originals, theirs)])
        for block in neighbourhoods(rows, np.arange(len(rows)), _NEIGHBOURHOOD):
            asked, known = block[block < len(own)], block[block >= len(own)]
            if not (len(asked) and len(known)):
                continue
            neighbours, near, far = _neighbours(rows[asked], rows[known])
            _, mirror_near, mirror_far = _neighbours(mirrored(rows[asked]), rows[known])
            is_edited[own[asked]] = _is_edited(near, far) | _is_edited(
                mirror_near, np.minimum(far, mirror_far)
            )

            likely = near < 2 * _EDIT_DISTANCE
            candidates = own[asked[likely]]
            nearest, further = theirs[known[neighbours[likely]] - len(own)].T
            residue = _residue(images, candidates, originals, nearest)
            usual = _residue(images, candidates, originals, further) if len(known) > 1 else 1
            is_copy[candidates] = residue < np.minimum(_COPY_RATIO * usual, _COPY_RESIDUE)
            is_copy[own[asked]] |= mirror_near < np.minimum(_EDIT_RATIO * mirror_far, _MIRROR_DISTANCE)
    are_many = (is_edited & ~is_copy).sum() > max(2, _MANY_EDITS * count)
    return np.asarray(is_copy | is_edited if are_many else is_copy)


def _neighbours(
    asked: NDArray[np.float32], known: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.float32], NDArray[np.float32]]:
    """Return the indices of each row's nearest and sixth neighbour, and the distances to those two."""
    similarities, rows = asked @ known.T, np.arange(len(asked))
    rank = min(_RANK, len(known) - 1)
    indices, values = [], []
    for _ in range(rank + 1):  # which is several times as quick as numpy.argpartition
        indices.append(similarities.argmax(axis=1))
        values.append(similarities[rows, indices[-1]])
        similarities[rows, indices[-1]] = -np.inf
    neighbours = np.column_stack([indices[0], indices[-1]])
    near, far = np.sqrt(np.maximum(2 - 2 * np.array([values[0], values[-1]]), 0))
    return neighbours, near, far if rank else np.ones_like(far)


def _is_edited(near: NDArray[np.float32], far: NDArray[np.float32]) -> NDArray[np.bool_]:
    return np.asarray(near < np.minimum(_EDIT_RATIO * far, _EDIT_DISTANCE))


def _residue(
    images: NDArray[np.uint8],
    indices: NDArray[np.intp],
    originals: NDArray[np.uint8],
    their_indices: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Return the share of each image that no blurring or sharpening of its original explains."""
    target = band_passed(images, indices, 0.5)
    bases = band_passed(originals, their_indices, 0.3, 0.5, 0.7).astype(np.float64)
    gram = bases @ bases.transpose(0, 2, 1) + 1e-3 * np.eye(3)
    weights = np.linalg.solve(gram, bases @ target.transpose(0, 2, 1))
    unexplained = np.square(target[:, 0] - (weights * bases).sum(axis=1)).sum(axis=1)
    whole = np.square(target).sum(axis=(1, 2))
    return np.asarray(np.sqrt((unexplained + 1) / (whole + 1)))
