"""Telling whether training may mirror the images, which it may not if one class then turns into another.

If "left" is the mirror image of "right", the mean of the one equals the mirrored mean of the other. So each
pair of classes must be shown to differ in a mirror. Where there are too few images to show that, the answer
is no, since a wrong mirror costs far more than a missed one.
"""

import numpy as np
from numpy.typing import NDArray

from lenet_cli.data.order import stratified_sample

_SIDE = 8  # of a thumbnail
_MOST_CHANNELS = 4
_SAMPLE_VALUES = 1 << 25  # pixel values in the sample of images, unless that is fewer than 2,000 images
_FEWEST_IMAGES = 8  # of a class
_MOST_CLASSES = 2000
_STANDARD_ERRORS = 3  # by which a class must differ from another's mirror image
_LEAST_SHARE = 0.5  # of the gap between two classes, that must remain if one of them is mirrored
_MOST_ASYMMETRY = 0.3  # a class's gap to its own mirror image, over the usual gap between classes
_SHRINKAGE = 0.1  # of the mean variance, which is added to all before whitening


def may_mirror(images: NDArray[np.uint8], labels: NDArray[np.int32]) -> bool:
    """Tell whether every class clearly differs from every other's mirror image, and is much like its own."""
    sample_size = max(2000, _SAMPLE_VALUES // images[0].size)
    sample = np.sort(stratified_sample(labels, sample_size))
    _, classes, counts = np.unique(labels[sample], return_inverse=True, return_counts=True)
    if counts.min() < _FEWEST_IMAGES or not 1 < len(counts) <= _MOST_CLASSES:
        return False
    plain, mirrored = _whitened(_thumbnails(images, sample))
    members = [np.flatnonzero(classes == each) for each in range(len(counts))]
    plain_gaps, _ = _gaps(plain, plain, members)
    mirrored_gaps, errors = _gaps(plain, mirrored, members)
    differ = mirrored_gaps > np.maximum(_STANDARD_ERRORS * errors, _LEAST_SHARE * plain_gaps)
    np.fill_diagonal(differ, val=True)
    # Mirrored writing may be no other class, but it is still nothing that the network will meet.
    usual_gap = plain_gaps[~np.eye(len(counts), dtype=bool)].mean()
    is_symmetric = mirrored_gaps.diagonal().mean() < _MOST_ASYMMETRY * usual_gap
    return bool(differ.all() and is_symmetric)


def _gaps(
    features: NDArray[np.float32], others: NDArray[np.float32], members: list[NDArray[np.intp]]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Estimate the squared distance from each class's mean in `features` to each class's mean in `others`.

    Half of the images give the direction, and the other half are measured along it, so noise adds nothing.
    Return the distances and their standard errors. `others` are the same features, or their mirror images.
    """
    other_means = np.array([others[indices[::2]].mean(axis=0) for indices in members])
    means, variances = [], []
    for indices in members:
        directions = features[indices[::2]].mean(axis=0) - other_means
        along = features[indices[1::2]] @ directions.T
        means.append(along.mean(axis=0))
        variances.append(along.var(axis=0, ddof=1) / len(along))
    half_gaps, half_variances = np.array(means), np.array(variances)
    return half_gaps + half_gaps.T, np.sqrt(half_variances + half_variances.T)


def _thumbnails(images: NDArray[np.uint8], sample: NDArray[np.intp]) -> NDArray[np.float32]:
    """Shrink the images at the indices `sample` to at most `_SIDE` pixels a side."""
    down, across = (_averaging(side) for side in images.shape[2:])
    block = max(1, (1 << 22) // images[0].size)
    parts = []
    for start in range(0, len(sample), block):
        some = images[sample[start : start + block]]
        parts.append(down @ some[:, :_MOST_CHANNELS] @ across.T)
    return np.asarray(np.concatenate(parts), np.float32)


def _averaging(side: int) -> NDArray[np.float32]:
    """Return the matrix that shrinks one side of an image. It treats both ends alike, as a mirror needs."""
    cells = min(side, _SIDE)
    centres = (np.arange(side) + 0.5) * cells / side - 0.5
    weights = np.maximum(1 - np.abs(centres - np.arange(cells)[:, None]), 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _whitened(thumbnails: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the thumbnails and their mirror images as rows, in which lighting no longer outweighs shape."""
    both = np.concatenate([thumbnails, thumbnails[..., ::-1]]).reshape(2 * len(thumbnails), -1)
    both -= both.mean(axis=0)
    variances, axes = np.linalg.eigh(both.T @ both / len(both))
    floor = _SHRINKAGE * variances.mean() + 1e-6
    plain, mirrored = np.split(both @ (axes / np.sqrt(variances + floor)), 2)
    return plain, mirrored
